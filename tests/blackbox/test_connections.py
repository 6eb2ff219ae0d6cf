"""Framing, ApiVersions, the order of replies, and what a malformed frame costs."""

import struct

import pytest

from harness.batches import batch, read_batches
from harness.client import TIMEOUT_MS, fetch_request, produce_request, succeeded
from harness.wire import frame, request_header
from protocol.api_keys import ApiKey
from protocol.errors import ErrorCode
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.metadata import MetadataRequest

HELLO = ApiVersionsRequest(client_software_name="tests", client_software_version="1.0")
OFFERED = {
    ApiKey.PRODUCE: (0, 9),
    ApiKey.FETCH: (4, 12),
    ApiKey.LIST_OFFSETS: (1, 7),
    ApiKey.METADATA: (0, 12),
    ApiKey.FIND_COORDINATOR: (0, 4),
    ApiKey.API_VERSIONS: (0, 4),
    ApiKey.CREATE_TOPICS: (2, 7),
    ApiKey.DELETE_TOPICS: (1, 6),
    ApiKey.DELETE_RECORDS: (0, 2),
    ApiKey.INIT_PRODUCER_ID: (0, 4),
    ApiKey.OFFSET_FOR_LEADER_EPOCH: (2, 4),
    ApiKey.DESCRIBE_CONFIGS: (1, 4),
    ApiKey.ALTER_CONFIGS: (0, 2),
    ApiKey.DESCRIBE_LOG_DIRS: (1, 4),
    ApiKey.CREATE_PARTITIONS: (0, 3),
    ApiKey.INCREMENTAL_ALTER_CONFIGS: (0, 1),
    ApiKey.DESCRIBE_CLUSTER: (0, 1),
}


def header(api_key, version, *, flexible=False):
    return request_header(api_key, version, 7, "tests", flexible=flexible)


@pytest.mark.parametrize("version", range(5))
def test_api_versions_offers_the_ranges_that_clients_need(client, version):
    reply = succeeded(client.call(HELLO, version))
    offered = {api.api_key: range(api.min_version, api.max_version + 1) for api in reply.api_keys}
    assert [
        key for key, ends in OFFERED.items() if not set(ends) <= set(offered.get(key, ()))
    ] == []
    assert len(offered) == len(reply.api_keys)
    assert reply.throttle_time_ms == 0


def test_too_new_an_api_versions_request_is_told_the_range_in_the_oldest_layout(client):
    client.send_bytes(frame(header(ApiKey.API_VERSIONS, 99, flexible=True) + b"unknown layout"))
    *start, newest = struct.unpack(">ihihhh", client.receive_frame())
    assert start == [7, ErrorCode.UNSUPPORTED_VERSION, 1, ApiKey.API_VERSIONS, 0]
    assert newest >= 4
    succeeded(client.call(HELLO, 3))


def test_a_client_software_name_must_be_a_plain_word(client):
    request = ApiVersionsRequest(client_software_name="two words", client_software_version="1")
    assert client.call(request, 3).error_code == ErrorCode.INVALID_REQUEST


@pytest.mark.parametrize("client_id", [None, "", "клиент\n"])
@pytest.mark.parametrize("version", [1, 12])
def test_any_client_id_is_accepted(client, client_id, version):
    client.client_id = client_id
    assert client.metadata([], create=True, version=version).brokers


def test_bytes_after_a_request_body_are_ignored(client):
    client.send_bytes(frame(client.prepare(MetadataRequest(topics=[]), 9) + bytes(3)))
    assert client.receive().brokers


def test_unknown_tags_in_a_request_header_are_skipped(client):
    one_tag = b"\x01\x05\x02ab"
    client.send_bytes(frame(header(ApiKey.API_VERSIONS, 3) + one_tag + b"\x02a\x021\x00"))
    assert struct.unpack_from(">ih", client.receive_frame()) == (7, ErrorCode.NONE)


def test_a_request_may_arrive_a_byte_at_a_time(client, topic):
    for byte in frame(client.prepare(produce_request(topic, batch(b"slow")), 9)):
        client.send_bytes(bytes([byte]))
    succeeded(client.receive().responses[0].partition_responses[0])
    assert client.values(topic) == [b"slow"]


def test_pipelined_writes_are_applied_and_answered_in_order(client, topic):
    values = [b"%d" % n * (1 + n % 7 * 100) for n in range(300)]
    requests = [frame(client.prepare(produce_request(topic, batch(v)), 9)) for v in values]
    client.send_bytes(b"".join(requests))
    replies = [client.receive().responses[0].partition_responses[0] for _ in values]
    assert [reply.base_offset for reply in replies] == list(range(len(values)))
    assert client.values(topic) == values


def test_replies_keep_their_order_behind_a_parked_fetch(client, connect, topic, create_topic):
    other_topic = create_topic()
    client.send(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=TIMEOUT_MS), 12)
    client.send(HELLO, 3)
    client.send(produce_request(other_topic, batch(b"queued")), 9)
    client.send(fetch_request(other_topic, {0: 0}), 12)

    connect().produce(topic, b"wake")

    woken, hello, produced, fetched = (client.receive() for _ in range(4))
    assert read_batches(woken.responses[0].partitions[0].records)[0].records[0].value == b"wake"
    succeeded(hello)
    succeeded(produced.responses[0].partition_responses[0])
    assert fetched.responses[0].partitions[0].high_watermark == 1


def test_a_client_may_hang_up_on_a_parked_fetch(client, connect, topic):
    with connect() as impatient:
        impatient.send(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=TIMEOUT_MS), 12)
    client.produce(topic, b"unheard")
    assert client.values(topic) == [b"unheard"]


def test_half_a_request_writes_nothing(client, connect, topic):
    with connect() as interrupted:
        whole = frame(interrupted.prepare(produce_request(topic, batch(b"half")), 9))
        interrupted.send_bytes(whole[:-1])
    assert client.produce(topic, b"whole") == 0


MALFORMED = {
    "negative size": struct.pack(">i", -5),
    "size above the limit": struct.pack(">i", 2**31 - 1),
    "HTTP": b"GET / HTTP/1.1\r\n\r\n",
    "empty frame": frame(b""),
    "cut-off header": frame(b"\x00\x03\x00"),
    "cut-off client id": frame(struct.pack(">hhih", ApiKey.METADATA, 1, 7, 500) + b"short"),
    "unknown API": frame(header(9999, 0)),
    "negative API": frame(header(-1, 0)),
    "too new a version": frame(header(ApiKey.METADATA, 99, flexible=True) + bytes(8)),
    "too old a version": frame(header(ApiKey.FETCH, 3) + bytes(20)),
    "no body": frame(header(ApiKey.METADATA, 1)),
    "array longer than the frame": frame(header(ApiKey.METADATA, 1) + b"\x7f\xff\xff\xff"),
    "null topic name": frame(header(ApiKey.METADATA, 1) + struct.pack(">ih", 1, -1)),
    "endless varint": frame(header(ApiKey.METADATA, 9, flexible=True) + b"\xff" * 20),
}


@pytest.mark.parametrize("data", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_frame_costs_its_own_connection_and_nothing_else(client, connect, data):
    offender = connect()
    offender.send_bytes(data)
    assert offender.closed_by_broker()
    succeeded(client.call(HELLO, 3))
    succeeded(connect().call(HELLO, 3))


def test_requests_before_a_malformed_frame_are_still_served(client, connect, topic):
    good = frame(client.prepare(produce_request(topic, batch(b"kept")), 9))
    client.send_bytes(good + MALFORMED["unknown API"])
    succeeded(client.receive().responses[0].partition_responses[0])
    assert client.closed_by_broker()
    assert connect().values(topic) == [b"kept"]
