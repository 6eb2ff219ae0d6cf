"""The client, against servers that answer as a test tells them to."""

import asyncio
from contextlib import asynccontextmanager, closing

import pytest

from broker.client.client import KafkaClient, Security
from broker.client.connection import HungUp, Unreachable, Unsupported
from harness.processes import LOOPBACK
from protocol.api_keys import ApiKey
from protocol.codec import encode
from protocol.header import REQUEST_START
from protocol.messages.api_versions import ApiVersion, ApiVersionsResponse
from protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from protocol.messages.metadata import MetadataRequest, MetadataResponse


@asynccontextmanager
async def client_of(answer, answer_seconds=60):
    """`answer` gives the bytes to send for a request's API key, version and correlation id."""

    async def serve(reader, writer):
        with closing(writer):
            while size := await reader.read(4):
                frame = await reader.readexactly(int.from_bytes(size))
                writer.write(answer(*REQUEST_START.unpack_from(frame)))

    async with await asyncio.start_server(serve, LOOPBACK) as server:
        with closing(KafkaClient("test", Security(), 60, answer_seconds)) as client:
            yield client, server.sockets[0].getsockname()


def old_broker(key, version, correlation_id):
    """It serves Metadata up to version 4, and tells the version in place of the cluster's id."""
    if key == ApiKey.API_VERSIONS:
        response = ApiVersionsResponse(api_keys=[ApiVersion(ApiKey.METADATA, 0, 4)])
    else:
        response = MetadataResponse(cluster_id=str(version))
    payload = correlation_id.to_bytes(4) + encode(response, version)
    return len(payload).to_bytes(4) + payload


async def test_it_uses_the_newest_version_that_an_older_broker_serves():
    async with client_of(old_broker) as (client, address):
        calls = (
            client.call(address, MetadataRequest(), MetadataResponse, version=v) for v in (None, 2)
        )
        assert [each.cluster_id for each in await asyncio.gather(*calls)] == ["4", "2"]
        with pytest.raises(Unsupported):
            await client.call(address, ListGroupsRequest(), ListGroupsResponse)


@pytest.mark.parametrize("answer", [b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\x15\3\3\0\2\2\x46"])
async def test_another_protocols_answer_is_not_taken_for_a_size(answer):
    async with client_of(lambda *_: answer) as (client, address):
        with pytest.raises(HungUp, match="does not answer as a broker does"):
            await client.connect(address)


async def test_a_response_to_another_request_is_refused():
    async with client_of(lambda key, version, _: old_broker(key, version, 77)) as (client, address):
        with pytest.raises(Unreachable, match="another request"):
            await client.connect(address)


async def test_silence_ends_a_call():
    async with client_of(lambda *_: b"", answer_seconds=0.01) as (client, address):
        with pytest.raises(Unreachable, match="no answer in time"):
            await client.connect(address)
