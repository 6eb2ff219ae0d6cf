"""The etcd client, against a server that answers as a test tells it to."""

import asyncio
import ssl
from contextlib import aclosing, asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from broker.cluster.etcd import Etcd, tls_context
from broker.cluster.etcd_errors import EtcdUnavailable
from broker.config.loading import load
from harness.certificates import Identity


def settings_with(**etcd):
    given = {f"cordwood.etcd.{key.replace('_', '.')}": text for key, text in etcd.items()}
    return load(None, given, {}).settings


@asynccontextmanager
async def etcd_at(answer, *paths):
    async with RawTestServer(answer) as server:
        endpoints = ",".join(str(server.make_url(path)) for path in paths)
        etcd = Etcd(settings_with(endpoints=endpoints))
        try:
            yield etcd
        finally:
            await etcd.close()


async def test_messages_are_whole_however_the_stream_is_cut():
    large = "x" * (8 << 20)
    stream = f'{{"result":{{"a":1}}}}\n{{"result":{{"a":"{large}"}}}}\n{{"result":{{"a":3}}}}\n'

    async def answer(request):
        await (response := web.StreamResponse()).prepare(request)
        for start in range(0, len(stream), 10_007):
            await response.write(stream[start : start + 10_007].encode())
            await asyncio.sleep(0)
        return response

    async with etcd_at(answer, "/") as etcd, aclosing(etcd.stream("watch", {}, 60)) as messages:
        assert [(await anext(messages))["a"] for _ in range(3)] == [1, large, 3]
        with pytest.raises(EtcdUnavailable, match="closed the stream"):
            await anext(messages)


@pytest.mark.parametrize(
    ("error", "repeatable", "goes_on"),
    [("no leader", False, True), ("request timed out", False, False), ("stopped", True, True)],
)
async def test_a_write_goes_to_another_member_only_if_it_cannot_have_been_made(
    error, repeatable, goes_on
):
    asked = []

    async def answer(request):
        asked.append(request.path.split("/")[1])
        return web.json_response({"error": f"etcdserver: {error}"}, status=503)

    async with etcd_at(answer, "/first", "/second") as etcd:
        with pytest.raises(EtcdUnavailable, match=error):
            await etcd.call("kv/txn", {}, repeatable=repeatable)
    assert asked == ["first", "second"][: 1 + goes_on]


async def test_an_authority_without_a_key_usage_is_trusted_where_python_is_strict(
    tmp_path, monkeypatch
):
    def strict_context(create=ssl.create_default_context, **options):  # as from Python 3.13 on
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    authority = Identity(tmp_path, "CN=authority", key_usage=False)
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(authority.issue("O=etcd").pem_file())
    greet = await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", ssl=served)
    async with greet:
        address = greet.sockets[0].getsockname()
        with pytest.raises(ssl.SSLCertVerificationError):
            await asyncio.open_connection(*address, ssl=strict_context(cafile=authority.chain_file))
        ours = tls_context(settings_with(ca_file=authority.chain_file))
        (await asyncio.open_connection(*address, ssl=ours))[1].close()
