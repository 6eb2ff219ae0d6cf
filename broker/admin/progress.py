"""Answers a long command, with its progress as lines of JSON if the caller accepts them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from aiohttp import web

from broker.admin.exchange import Refusal, part, reply
from broker.cleanup.outcomes import Progress
from broker.runtime.workers import Workers
from protocol.errors import KafkaError

STREAM = "application/x-ndjson"
PROGRESS_SECONDS = 0.2


async def reply_with_progress(
    request: web.Request, report: Callable[[Progress | None], Awaitable[object]]
) -> web.StreamResponse:
    if STREAM not in request.headers.get("Accept", ""):
        return reply(await report(None))

    latest = {"done": 0, "total": 0}

    async def last_line() -> object:
        try:
            return {"report": await report(lambda done, of: latest.update(done=done, total=of))}
        except KafkaError as error:
            return Refusal.of(error).body

    job = part(request, Workers).spawn(last_line())
    response = web.StreamResponse(headers={"Content-Type": STREAM})
    with suppress(ConnectionError):  # the work goes on without an onlooker
        await response.prepare(request)
        while not job.done():
            await asyncio.wait([job], timeout=PROGRESS_SECONDS)
            await response.write(msgspec.json.encode({"progress": latest}) + b"\n")
        if not job.cancelled() and not job.exception():
            await response.write(msgspec.json.encode(job.result()) + b"\n")
    return response
