"""Counts of the requests that a broker has answered, by API."""

from collections import Counter, defaultdict

from broker.runtime.histogram import SECONDS, Histogram
from protocol.api_keys import ApiKey

# The error codes in responses. The codec counts them, and like it they belong to the process.
ERRORS = defaultdict[ApiKey, Counter[int]](Counter)


class ApiTraffic:
    __slots__ = ("bytes_in", "bytes_out", "seconds")

    def __init__(self) -> None:
        self.seconds = Histogram(SECONDS)
        self.bytes_in = 0
        self.bytes_out = 0


class Traffic(dict[ApiKey, ApiTraffic]):
    def __missing__(self, api: ApiKey) -> ApiTraffic:
        return self.setdefault(api, ApiTraffic())
