"""Replication, and the etcd that a cluster keeps its metadata in."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import MIB, Boolean, Int, ListOf, Long, Secret, Text


class ClusterSettings:
    min_insync_replicas: Annotated[
        int,
        Is(
            Int(1),
            "The fewest in-sync replicas with which acks=all is accepted.",
            live=True,
            topic="min.insync.replicas",
        ),
    ] = 1
    unclean_leader_election_enable: Annotated[
        bool,
        Is(
            Boolean(),
            "Whether a replica that is out of sync may lead, losing records.",
            live=True,
            topic="unclean.leader.election.enable",
        ),
    ] = False
    replica_lag_time_max_ms: Annotated[
        int, Is(Long(1), "How long a follower may lag and still count as in sync.")
    ] = 30_000
    replica_fetch_wait_max_ms: Annotated[
        int, Is(Int(0), "How long a follower's fetch waits for records.")
    ] = 500
    replica_fetch_max_bytes: Annotated[
        int, Is(Int(0), "What a follower asks of one partition at a time.")
    ] = MIB
    replica_fetch_response_max_bytes: Annotated[
        int, Is(Int(0), "What a follower asks of one leader at a time.")
    ] = 10 * MIB
    auto_leader_rebalance_enable: Annotated[
        bool, Is(Boolean(), "Whether leadership returns to preferred replicas.")
    ] = True
    leader_imbalance_check_interval_seconds: Annotated[
        int, Is(Long(1), "How often leadership is returned.")
    ] = 300
    broker_session_timeout_ms: Annotated[
        int, Is(Int(1), "How long a silent broker counts as alive.")
    ] = 3000

    cordwood_etcd_endpoints: Annotated[
        tuple[str, ...],
        Is(
            ListOf(Text("a URL")),
            "The etcd servers. Setting them makes this broker join a cluster.",
        ),
    ] = ()
    cordwood_etcd_prefix: Annotated[
        str, Is(Text(), "What the cluster's keys in etcd start with.")
    ] = "/cordwood/"
    cordwood_etcd_username: Annotated[str | None, Is(Text(), "The user for etcd.")] = None
    cordwood_etcd_password: Annotated[str | None, Is(Secret(), "That user's password.")] = None
    cordwood_etcd_ca_file: Annotated[
        str | None, Is(Text("a path"), "PEM certificates that vouch for etcd.")
    ] = None
    cordwood_etcd_cert_file: Annotated[
        str | None, Is(Text("a path"), "The PEM certificate to show to etcd.")
    ] = None
    cordwood_etcd_key_file: Annotated[
        str | None, Is(Text("a path"), "That certificate's PEM key.")
    ] = None
