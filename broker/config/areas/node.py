"""Who this broker is, where it keeps data, and how it is run."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.initial_topics import InitialTopic, InitialTopics
from broker.config.kinds import (
    MAX_PARTITIONS,
    Boolean,
    Choice,
    Int,
    ListOf,
    Long,
    Pattern,
    Secret,
    Text,
)
from broker.config.listeners import HostAndPort


class NodeSettings:
    node_id: Annotated[int, Is(Int(0), "This broker's id.")] = 1
    broker_id: Annotated[int, Is(Int(-1), "The older name of node.id.")] = -1
    broker_rack: Annotated[str | None, Is(Text(), "The rack or zone that this broker is in.")] = (
        None
    )
    log_dirs: Annotated[
        tuple[str, ...] | None, Is(ListOf(Text("a path")), "The data directories.")
    ] = None
    log_dir: Annotated[
        tuple[str, ...], Is(ListOf(Text("a path")), "The data directories, if log.dirs is not set.")
    ] = ("./cordwood-data",)
    num_recovery_threads_per_data_dir: Annotated[
        int, Is(Int(1), "Threads that check logs at start-up.", live=True)
    ] = 2
    auto_create_topics_enable: Annotated[
        bool, Is(Boolean(), "Whether asking for a topic creates it.")
    ] = True
    delete_topic_enable: Annotated[bool, Is(Boolean(), "Whether topics may be deleted.")] = True
    num_partitions: Annotated[
        int, Is(Int(1, MAX_PARTITIONS), "Partitions of a topic that is created without a count.")
    ] = 1
    default_replication_factor: Annotated[
        int, Is(Int(1), "Replicas of a topic that is created without a factor.")
    ] = 1

    cordwood_log_level: Annotated[
        str, Is(Choice("debug", "info", "warning", "error"), "The least level that is logged.")
    ] = "info"
    cordwood_replication_clamp: Annotated[
        bool,
        Is(Boolean(), "Lower a replication factor to the broker count instead of refusing it."),
    ] = False
    cordwood_disk_budget_bytes: Annotated[
        int,
        Is(
            Long(-1, but=0), "The most that all logs together may take; -1 for no limit.", live=True
        ),
    ] = -1
    cordwood_admin_listener: Annotated[
        str, Is(HostAndPort(), "Where the HTTP API listens; empty turns it off.")
    ] = "127.0.0.1:9644"
    cordwood_admin_token: Annotated[
        str | None, Is(Secret(), "The HTTP API's token that allows everything.")
    ] = None
    cordwood_admin_read_token: Annotated[
        str | None, Is(Secret(), "The token that allows reading only.")
    ] = None
    cordwood_admin_metrics_token: Annotated[
        str | None, Is(Secret(), "The token that allows only /metrics.")
    ] = None
    cordwood_admin_ssl_keystore_location: Annotated[
        str | None, Is(Text("a path"), "A key and its certificates, which turn HTTPS on.")
    ] = None
    cordwood_admin_ssl_keystore_password: Annotated[
        str | None, Is(Secret(), "The password of that file, or of its key.")
    ] = None
    cordwood_testing: Annotated[
        bool, Is(Boolean(), "Allow moving the clock and injecting faults.")
    ] = False
    cordwood_fsync: Annotated[
        bool, Is(Boolean(), "False never waits for the disk: only for data that may be lost.")
    ] = True
    cordwood_cluster_id: Annotated[
        str | None,
        Is(
            Pattern(r"[\w.=+/-]{1,255}", "an id without spaces"),
            "The id that a new data directory is given; random if not set.",
        ),
    ] = None
    cordwood_create_topics: Annotated[
        tuple[InitialTopic, ...],
        Is(InitialTopics(), "Topics to create at start-up, if they are missing."),
    ] = ()
