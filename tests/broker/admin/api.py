"""A plain HTTP client for one broker's admin port."""

import json
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from harness.client import succeeded
from harness.transactions import committed_offset
from harness.waiting import DEADLINE
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)

NO_RETENTION_CHECK = dict.fromkeys(
    ("log.initial.task.delay.ms", "log.retention.check.interval.ms"), 10**7
)


class Answer(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]["code"]


class Api:
    def __init__(self, broker, tls=None):
        self._connection = partial(HTTPSConnection, context=tls) if tls else HTTPConnection
        self.port = int(broker.settings["cordwood.admin.listener"].rpartition(":")[2])
        self.address = (broker.host, self.port)
        self.url = f"http{'s' if tls else ''}://{broker.host}:{self.port}"

    def send(self, method, path, body=None, headers=None):
        """A path without a leading slash is under /api/v1."""
        path = path if path.startswith("/") else f"/api/v1/{path}"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(self._connection(*self.address, timeout=DEADLINE)) as connection:
            connection.request(method, path, data, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path):
        return self.call("GET", path)

    def metrics(self):
        """Values by a name without its prefix, followed by the labels' values in their order."""
        text = self.send("GET", "/metrics").body.decode()
        return {
            (each.name.removeprefix("cordwood_"), *each.labels.values()): each.value
            for family in text_string_to_metric_families(text)
            for each in family.samples
        }

    def post(self, path, **body):
        return self.call("POST", path, body)

    def call(self, method, path, body=None):
        answer = self.send(method, path, body)
        assert answer.status < 300, answer.body
        return answer.json


def commit(client, group, topic, offset, partition=0):
    committed_offset(client, group, topic)  # waits for the coordinator
    topics = [OffsetCommitRequestTopic(topic, [OffsetCommitRequestPartition(partition, offset)])]
    succeeded(client.call(OffsetCommitRequest(group, topics=topics), 8).topics[0].partitions[0])
