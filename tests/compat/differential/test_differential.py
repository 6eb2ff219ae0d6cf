"""DIFFERENTIAL_SEEDS=100-200 runs other episodes than the usual ones."""

import itertools
import os
import re
from contextlib import suppress

import pytest

from harness.brokers import Cordwood, Kafka
from harness.client import new_topic
from harness.processes import REPOSITORY
from protocol.api_keys import ApiKey
from protocol.messages.create_topics import CreateTopicsRequest
from protocol.messages.init_producer_id import InitProducerIdRequest
from tests.compat.clients.toolchains import require
from tests.compat.differential.generators import GENERATORS, LONG_MS, generate
from tests.compat.differential.known import LACKED_APIS
from tests.compat.differential.pair import Diverged, Pair
from tests.compat.differential.world import World

pytestmark = pytest.mark.cordwood_only("runs both brokers whatever --broker says")

SEEDS = range(*map(int, os.environ.get("DIFFERENTIAL_SEEDS", "0-8").split("-")))
STEPS = 100  # in an episode
SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "group.share.max.delivery.count.limit": 25,
    "group.share.record.lock.duration.ms": 60_000,
    "log.retention.check.interval.ms": 10**9,
    "log.initial.task.delay.ms": 10**9,
}
KAFKA_SETTINGS = {
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": False,
    "group.share.assignment.interval.ms": 0,
    "group.share.assignor.offload.enable": False,
    "share.coordinator.append.linger.ms": 0,
}
# The APIs that an episode mixes, with their weights.
THEMES = {
    "records": """PRODUCE*8 FETCH*5 LIST_OFFSETS*3 DELETE_RECORDS OFFSET_FOR_LEADER_EPOCH
        INIT_PRODUCER_ID DESCRIBE_PRODUCERS INCREMENTAL_ALTER_CONFIGS""",
    "topics": """METADATA*3 CREATE_TOPICS*4 DELETE_TOPICS CREATE_PARTITIONS*2 DESCRIBE_CONFIGS*3
        ALTER_CONFIGS*2 INCREMENTAL_ALTER_CONFIGS*2 PRODUCE FETCH OFFSET_COMMIT OFFSET_FETCH""",
    "cluster": """API_VERSIONS DESCRIBE_CLUSTER FIND_COORDINATOR DESCRIBE_LOG_DIRS PRODUCE
        ELECT_LEADERS ALTER_PARTITION_REASSIGNMENTS LIST_PARTITION_REASSIGNMENTS UNREGISTER_BROKER
        DESCRIBE_TOPIC_PARTITIONS*3 LIST_CONFIG_RESOURCES DESCRIBE_QUORUM ALTER_REPLICA_LOG_DIRS""",
    "quotas": "ALTER_CLIENT_QUOTAS DESCRIBE_CLIENT_QUOTAS*4",
    "classic groups": """JOIN_GROUP*5 SYNC_GROUP*5 HEARTBEAT*2 LEAVE_GROUP OFFSET_COMMIT*3
        OFFSET_FETCH*2 OFFSET_DELETE DESCRIBE_GROUPS*2 LIST_GROUPS DELETE_GROUPS""",
    "consumer groups": """CONSUMER_GROUP_HEARTBEAT*10 CONSUMER_GROUP_DESCRIBE*3 OFFSET_COMMIT*2
        OFFSET_FETCH*2 OFFSET_DELETE DESCRIBE_GROUPS LIST_GROUPS DELETE_GROUPS""",
    "share groups": """SHARE_GROUP_HEARTBEAT*3 SHARE_GROUP_DESCRIBE SHARE_FETCH*5
        SHARE_ACKNOWLEDGE*6 DESCRIBE_SHARE_GROUP_OFFSETS ALTER_SHARE_GROUP_OFFSETS
        DELETE_SHARE_GROUP_OFFSETS""",
    "transactions": """INIT_PRODUCER_ID ADD_PARTITIONS_TO_TXN*5 PRODUCE*6 ADD_OFFSETS_TO_TXN*2
        TXN_OFFSET_COMMIT*3 END_TXN*3 FETCH*3 LIST_OFFSETS OFFSET_FETCH*2 WRITE_TXN_MARKERS
        DESCRIBE_PRODUCERS DESCRIBE_TRANSACTIONS LIST_TRANSACTIONS""",
    "security": """CREATE_ACLS DESCRIBE_ACLS DELETE_ACLS SASL_HANDSHAKE SASL_AUTHENTICATE
        DESCRIBE_USER_SCRAM_CREDENTIALS*2 ALTER_USER_SCRAM_CREDENTIALS*2""",
}
# Only brokers send these, and ours put the whole state into each write.
BETWEEN_BROKERS = {api for api in ApiKey if api.name.endswith("SHARE_GROUP_STATE")}
EPISODES = itertools.count()


def weights_of(theme):
    words = re.findall(r"(\w+)(?:\*(\d+))?", THEMES[theme])
    return {ApiKey[name]: int(weight or 1) for name, weight in words}


@pytest.fixture(scope="module")
def pair(broker_starter):
    require("java", "mvn")
    with broker_starter(Cordwood) as ours, broker_starter(Kafka) as kafka:
        yield Pair(ours(SETTINGS), kafka(SETTINGS | KAFKA_SETTINGS))


def test_every_advertised_api_has_a_generator_and_a_theme(pair):
    themed = {api for theme in THEMES for api in weights_of(theme)}
    assert [
        ApiKey(key).name for key in pair.ours.versions if key not in themed | BETWEEN_BROKERS
    ] == []
    assert themed == GENERATORS.keys()


def test_the_apis_that_we_lack_are_those_listed(pair):
    assert {ApiKey(key) for key in pair.kafka.versions.keys() - pair.ours.versions} == LACKED_APIS


def test_the_docs_list_what_is_advertised(pair):
    page = (REPOSITORY / "docs/compatibility.md").read_text()
    table = page.partition("## APIs")[2].split("\n\n")[1]
    listed = re.findall(r"(\w+) (\d+)(?:\N{EN DASH}(\d+))?", table)
    assert {name: range(int(low), int(high or low) + 1) for name, low, high in listed} == {
        ApiKey(key).name.title().replace("_", ""): versions
        for key, versions in pair.ours.versions.items()
    }


@pytest.mark.parametrize("theme", THEMES)
def test_the_replies_are_kafkas(pair, theme):
    weights = {api: n for api, n in weights_of(theme).items() if api in pair.ours.versions}
    if not weights:
        pytest.skip("none of these APIs is advertised")
    unsent = {(api, version) for api in weights for version in pair.ours.versions[api]}
    pair.mismatches.clear()

    def episode(seed, steps):
        world = World(f"{theme} {seed}", f"episode-{next(EPISODES)}-")
        pair.begin(world)
        known_before = len(pair.mismatches)
        with suppress(Diverged):
            pair.ask(CreateTopicsRequest([new_topic(name, 2) for name in world.topics]), 7)
            for name in (None, *world.transactions):
                pair.ask(InitProducerIdRequest(name, LONG_MS), 4)
            if ApiKey.SHARE_FETCH in weights:
                pair.begin_sharing()
            for api, version in steps(world.rng):
                unsent.discard((api, version))
                pair.ask(generate(api, version, world), version)
        if len(pair.mismatches) > known_before:
            print(f"The requests of seed {world.seed!r}:", *pair.history, sep="\n")
        pair.end()

    def at_random(rng):
        apis = rng.choices(list(weights), list(weights.values()), k=STEPS)
        return [(api, rng.choice(pair.ours.versions[api])) for api in apis]

    for seed in SEEDS:
        episode(seed, at_random)
    episode("rest", lambda _: sorted(unsent))
    if pair.mismatches:
        pytest.fail("\n".join(pair.mismatches.values()), pytrace=False)
    assert not unsent
