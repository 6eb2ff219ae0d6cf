"""A copy of the broker's data. It is sent, and not written, so that no caller chooses a path."""

import asyncio
from collections.abc import Iterator
from contextlib import closing

import structlog
from aiohttp import web

from broker.admin.backup import Backup
from broker.admin.exchange import API, Nothing, Refusal, arguments, part
from broker.cleanup.cleanup import Cleanup
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.service import Metadata
from broker.metadata.store import StoreUnavailable
from broker.replicas.manager import Partitions
from broker.runtime.workers import Workers
from storage.clock import Clock

log = structlog.get_logger()

routes = web.RouteTableDef()

RUNNING = web.AppKey("backup", asyncio.Lock)
# A backup keeps deleted segments on the disk, so a reader that has stopped is not waited for.
STALL_SECONDS = 120


def attach(app: web.Application) -> None:
    app[RUNNING] = asyncio.Lock()


@routes.post(f"{API}/backup")
async def backup(request: web.Request) -> web.StreamResponse:
    await arguments(request, Nothing)
    if request.app[RUNNING].locked():
        raise Refusal("Another backup is under way.", 409, "BACKUP_IN_PROGRESS")
    async with request.app[RUNNING]:
        copy = Backup(
            part(request, BrokerIdentity),
            part(request, Metadata).image,
            part(request, Partitions),
            part(request, Cleanup).removals,
            part(request, Clock).real_ms(),
        )
        with closing(copy):
            return await _stream(request, copy)


async def _stream(request: web.Request, copy: Backup) -> web.StreamResponse:
    try:
        chunks = await copy.archive()
    except (OSError, StoreUnavailable) as error:
        message = f"The metadata could not be copied: {error}"
        raise Refusal(message, 500, "KAFKA_STORAGE_ERROR") from None
    response = web.StreamResponse(headers={"Content-Type": "application/x-tar"})
    try:
        await _send(request, response, chunks)
    except OSError as error:
        log.warning("backup not finished", cause=str(error) or "its reader stalled")
        if request.transport:  # the one way left to tell the reader
            request.transport.abort()
    else:
        log.info("backup sent", client=request.remote, bytes=response.body_length)
    return response


async def _send(
    request: web.Request, response: web.StreamResponse, chunks: Iterator[bytes]
) -> None:
    workers = part(request, Workers)
    await response.prepare(request)
    while (chunk := await workers.run(lambda: next(chunks, None))) is not None:
        async with asyncio.timeout(STALL_SECONDS):
            await response.write(chunk)
    await response.write_eof()
