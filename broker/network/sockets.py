"""Binds a listener's sockets, and sets the options of those that it accepts."""

import errno
import socket
from contextlib import suppress
from typing import Any, NamedTuple

# The address family exists in name only on this machine.
_UNUSABLE = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.EPROTONOSUPPORT)
_ATTEMPTS_AT_A_FREE_PORT = 10


class SocketOptions(NamedTuple):
    backlog: int = 128
    send_buffer_bytes: int = -1  # -1 leaves it to the system
    receive_buffer_bytes: int = -1


def listen(host: str, port: int, options: SocketOptions) -> list[socket.socket]:
    """One socket for each address of the host, all on one port. Raises OSError.

    An empty host is every interface, and port 0 is any free port.
    """
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    addresses: list[tuple[socket.AddressFamily, Any]]
    addresses = list(dict.fromkeys((family, address) for family, _, _, _, address in found))
    for _ in range(0 if port else _ATTEMPTS_AT_A_FREE_PORT):
        try:
            return _listen_on_all(addresses, port, options)
        except OSError as error:
            # A port that is free for one address may be taken for the next.
            if error.errno != errno.EADDRINUSE:
                raise
    return _listen_on_all(addresses, port, options)


def stop_pacing(connection: socket.socket) -> None:
    """For loopback, which has no congestion to control.

    Where BBR is the default, it sends each 64 KB on a timer, and that halves a fetch's speed.
    """
    if option := getattr(socket, "TCP_CONGESTION", None):
        with suppress(OSError):  # a sandbox may refuse
            connection.setsockopt(socket.IPPROTO_TCP, option, b"reno")  # which every Linux has


def _listen_on_all(
    addresses: list[tuple[socket.AddressFamily, Any]], port: int, options: SocketOptions
) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    for number, (family, address) in enumerate(addresses, 1):
        try:
            sockets.append(_listen_on(family, (address[0], port, *address[2:]), options, addresses))
            port = sockets[0].getsockname()[1]
        except OSError as error:
            if error.errno in _UNUSABLE and (sockets or number < len(addresses)):
                continue
            for each in sockets:
                each.close()
            raise
    return sockets


def _listen_on(
    family: socket.AddressFamily, address: Any, options: SocketOptions, among: list[Any]
) -> socket.socket:
    listener = socket.socket(family)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            # Alone, "::" takes IPv4 as well, as it does in Java.
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, len(among) > 1)
        if options.send_buffer_bytes > 0:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, options.send_buffer_bytes)
        if options.receive_buffer_bytes > 0:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, options.receive_buffer_bytes)
        listener.bind(address)
        listener.listen(options.backlog)
    except OSError:
        listener.close()
        raise
    return listener
