"""Lookups by time, with neither a loop nor a thread."""

from storage.log import lookup


async def at_once(job):
    return job()


def find_time(log, timestamp, bound, on_thread=at_once):
    return _result_of(lookup.find_time(log, timestamp, bound, on_thread))


def find_max_timestamp(log, bound):
    return _result_of(lookup.find_max_timestamp(log, bound, at_once))


def _result_of(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("the lookup waited for something other than its jobs")
