"""Listeners, connections and the bounds on requests."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import INT_MAX, MIB, MINUTE_MS, Int, ListOf, Long, Pattern, Text
from broker.config.listeners import PROTOCOL_MAP, PROTOCOLS, Listener, Listeners


class NetworkSettings:
    listeners: Annotated[
        tuple[Listener, ...],
        Is(
            ListOf(Listeners()),
            "Where to listen. No host means every interface; port 0 picks a free port.",
        ),
    ] = (Listener("PLAINTEXT", "localhost", 9092),)
    advertised_listeners: Annotated[
        tuple[Listener, ...] | None,
        Is(
            ListOf(Listeners()),
            "What clients are told. If not set, each is told an address that works for it.",
        ),
    ] = None
    listener_security_protocol_map: Annotated[
        str,
        Is(
            Pattern(PROTOCOL_MAP, "a list of NAME:PROTOCOL with commas"),
            "The protocol of each listener that is not named after one.",
        ),
    ] = ",".join(f"{protocol}:{protocol}" for protocol in PROTOCOLS)
    controller_listener_names: Annotated[
        tuple[str, ...],
        Is(ListOf(Text("a name")), "Listeners to leave unopened: there is no controller protocol."),
    ] = ()
    socket_request_max_bytes: Annotated[int, Is(Int(1), "The largest request.")] = 100 * MIB
    socket_send_buffer_bytes: Annotated[
        int, Is(Int(-1), "SO_SNDBUF; -1 lets the system tune it.")
    ] = -1
    socket_receive_buffer_bytes: Annotated[
        int, Is(Int(-1), "SO_RCVBUF; -1 lets the system tune it.")
    ] = -1
    socket_listen_backlog_size: Annotated[
        int, Is(Int(1), "Connections that may wait to be accepted.")
    ] = 1024
    max_connections: Annotated[int, Is(Int(0), "The most connections in all.", live=True)] = INT_MAX
    max_connections_per_ip: Annotated[
        int, Is(Int(0), "The most connections from one address.", live=True)
    ] = INT_MAX
    connections_max_idle_ms: Annotated[
        int, Is(Long(), "How long a connection may be silent; negative for no limit.")
    ] = 10 * MINUTE_MS
    queued_max_request_bytes: Annotated[
        int, Is(Long(), "The most bytes buffered across all connections; -1 for no limit.")
    ] = 256 * MIB
    fetch_max_bytes: Annotated[int, Is(Int(1024), "The most record bytes in one Fetch reply.")] = (
        55 * MIB
    )
    max_incremental_fetch_session_cache_slots: Annotated[
        int, Is(Int(0), "The most fetch sessions.")
    ] = 1000
