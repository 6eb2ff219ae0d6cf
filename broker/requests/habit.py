"""What a request's header says, worked out once, and how its replies are framed."""

from time import monotonic

from msgspec import Struct

from broker.network.conversation import Hangup, Reply
from broker.node import Node
from broker.requests.context import Call
from broker.requests.registry import Route, route_for
from broker.runtime.traffic import ApiTraffic
from protocol.codec import Response
from protocol.header import REQUEST_START, read_request_header


class Habit(Struct):
    """A request header. A client mostly repeats its last one, with a new correlation id."""

    header: bytes
    route: Route
    version: int
    client_id: str
    traffic: ApiTraffic
    response_tags: bytes  # what follows the correlation id in a response's header

    def reply(
        self, correlation_id: bytes, response: Response | None, call: Call, size: int
    ) -> Reply:
        """`size` is the request's."""
        reply: Reply = b""
        if response is not None:
            reply = self.route.frame(correlation_id + self.response_tags, response)
        self.count(reply, call, size)
        return reply

    def count(self, reply: Reply, call: Call, size: int) -> None:
        reply_size = len(reply) if isinstance(reply, bytes) else sum(map(len, reply))
        self.traffic.record(monotonic() - call.began, size, reply_size)


def read_habit(frame: memoryview, node: Node) -> Habit:
    if len(frame) < REQUEST_START.size:
        raise Hangup(f"it sent a frame of {len(frame)} bytes, too short for a request")
    key, version, _ = REQUEST_START.unpack_from(frame)
    route = route_for(key, version)
    header, size = read_request_header(frame, 0, route.flexible_request)
    client_id, traffic = header.client_id or "", node.traffic[route.api]
    tags = b"\0" if route.flexible_response else b""
    return Habit(bytes(frame[:size]), route, version, client_id, traffic, tags)
