"""The schema registry on several brokers."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest

from harness.batches import batch
from harness.client import succeeded
from harness.waiting import wait_until
from tests.blackbox.registry.rest import Rest, framed, record, with_registry


@pytest.fixture
def cluster(start_cluster):
    cluster = start_cluster(size=0)
    for _ in range(3):
        cluster.add(with_registry())
    cluster.start()
    return cluster


def leader_of(cluster):
    return cluster.wait_for("_schemas", in_sync={1, 2, 3}).leader_id


def test_no_id_is_given_twice_while_every_broker_writes_and_the_leader_dies(cluster):
    rests = {node: Rest(broker) for node, broker in cluster.brokers.items()}
    for node, rest in rests.items():
        schema_id = rest.register(f"own-{node}", record(f"own{node}"))
        assert rests[node % 3 + 1]("GET", f"/subjects/own-{node}/versions/1")["id"] == schema_id
    leader, given, done = leader_of(cluster), [], []

    def write(node):
        for n in count():
            if done:
                return
            schema = record(f"f{node}_{n}")
            try:
                answer = rests[node].http.post(
                    f"/subjects/s{node}-{n}/versions", json={"schema": schema}
                )
            except httpx.TransportError:
                assert node == leader
                return
            assert answer.status_code in (200, 500), answer.text
            if answer.status_code == 200:
                given.append((answer.json()["id"], answer.json()["schema"], node))

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write, node) for node in rests]
        try:
            wait_until(lambda: len(given) > 20 and len({each[2] for each in given}) == 3, "writes")
            cluster.brokers[leader].kill()
            before = len(given)
            wait_until(lambda: len(given) > before + 20, "writes after the failover")
        finally:
            done.append(True)
    for each in writers:
        each.result()

    cluster.start()
    for rest in rests.values():
        held = {each["id"]: each["schema"] for each in rest("GET", "/schemas")}
        assert all(held[schema_id] == schema for schema_id, schema, _ in given)

    topic = cluster.create_topic([leader], config={"cordwood.value.schema.validation": True})
    client = cluster.brokers[leader].connect()
    assert client.try_produce(topic, batch(framed(1))).error_code
    schema_id = rests[leader % 3 + 1].register(f"{topic}-value", '"int"')
    succeeded(client.try_produce(topic, batch(framed(schema_id))))


def test_the_topic_gains_replicas_as_brokers_join(start_cluster):
    cluster = start_cluster(size=0)
    first = cluster.add(with_registry())
    cluster.start()
    Rest(first).register("first", '"int"')
    cluster.add()
    cluster.start()
    cluster.wait_for("_schemas", in_sync={1, 2})


@pytest.mark.long
def test_a_leader_that_is_cut_off_gives_no_id_and_no_stale_answer(cluster):
    first = Rest(cluster.brokers[1]).register("first", '"int"')
    leader = leader_of(cluster)
    deposed, other = (Rest(cluster.brokers[node]) for node in (leader, leader % 3 + 1))
    assert deposed("GET", "/subjects") == ["first"]
    cluster.isolate(leader)
    wait_until(
        lambda: cluster.partitions("_schemas", leader % 3 + 1)[0].leader_id not in (leader, -1)
    )
    second = other.register("second", '"string"')
    with ThreadPoolExecutor() as threads:
        stale = threads.submit(deposed.error, "GET", "/subjects/second/versions")
        lost = threads.submit(deposed.error, "POST", "/subjects/lost/versions", schema='"long"')
        assert deposed("GET", f"/schemas/ids/{first}")["schema"] == '"int"'
    assert stale.result() == lost.result() == 50001
    cluster.links.heal()
    cluster.wait_for_agreement("_schemas")
    assert deposed("GET", f"/schemas/ids/{second}")["schema"] == '"string"'
    assert deposed("GET", "/subjects") == ["first", "second"]
