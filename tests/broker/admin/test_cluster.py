"""Replicas, transactions, traffic, users and ACLs over HTTP."""

from harness.transactions import Transactor
from tests.broker.admin.api import Api
from tests.broker.cli.running import Commands


def test_only_open_transactions_are_listed(api, client, topic):
    def listed():
        found = api.get("transactions")["transactions"]
        return [
            (each["state"], each["partitions"]) for each in found if each["id"] == producer.name
        ]

    producer = Transactor(client).init()
    assert listed() == []
    producer.send(topic, b"open")
    assert listed() == [("Ongoing", {topic: [0]})]
    producer.commit().wait_for("CompleteCommit")
    assert listed() == []


def test_what_a_new_broker_holds(start_broker):
    broker = start_broker()
    api, client = Api(broker), broker.connect()
    client.produce(client.create_topic(3), bytes(1000))
    Commands(broker)("users", "add", "ann", stdin="secret")
    assert api.send("GET", "group?id=none").status == 404  # and it makes no topic
    assert api.get("transactions") == {"transactions": [], "complete": True}
    counts = {"node_id": 1, "leads": 3, "replicas": 3, "out_of_sync": 0}
    assert api.get("replicas") == {"brokers": [counts], "under_replicated": []}
    (produce,) = (e for e in api.get("broker")["traffic"]["apis"] if e["api"] == "Produce")
    assert produce["requests"] == 1 and produce["request_bytes"] > 1000
    (user,) = api.get("users")["users"]
    assert (user.keys(), user["name"]) == ({"name", "mechanisms"}, "ann")
    assert api.get("acls") == {"acls": [], "enforced": False}
