"""What the store makes of an etcd that changed while nobody watched."""

import asyncio
from contextlib import aclosing

import pytest

from broker.cluster.etcd import Etcd
from broker.cluster.store import EtcdStore
from harness import etcd as servers
from harness.waiting import DEADLINE, eventually
from tests.broker.cluster.test_etcd import settings_with

pytestmark = pytest.mark.cordwood_only("our store on etcd")


@pytest.fixture
def server(tmp_path):
    server = servers.Etcd(tmp_path).start()
    yield server
    server.kill()


@pytest.fixture
async def store(server):
    store = EtcdStore(Etcd(settings_with(endpoints=server.url)), "/cordwood")
    yield store
    await store.close()


def put(server, key):
    server.call("kv/put", key=servers.encoded(key), value=servers.encoded("1"))


async def test_a_lost_last_write_is_noticed_though_the_revision_has_passed_it(server, store):
    put(server, "/cordwood/old")
    server.save_snapshot()
    put(server, "/cordwood/new")
    seen = await store.list("")
    server.restore_snapshot()
    while server.revision() <= seen.revision:
        put(server, "/another-user")
    watching = asyncio.ensure_future(anext(store.watch(seen.revision)))
    await eventually(lambda: store.lost)
    assert watching.cancel()  # it has passed nothing on
    await asyncio.wait([watching])


@pytest.mark.parametrize("compacted", [False, True])
async def test_a_last_write_that_was_deleted_since_is_no_loss(server, store, compacted):
    put(server, "/cordwood/new")
    seen = await store.list("")
    server.call("kv/deleterange", key=servers.encoded("/cordwood/new"))
    put(server, "/another-user")
    if compacted:
        server.call("kv/compaction", revision=server.revision())
    async with aclosing(store.watch(seen.revision)) as updates, asyncio.timeout(DEADLINE):
        assert (await anext(updates)).changes == {"new": None}
    assert not store.lost
