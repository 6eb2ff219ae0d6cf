"""Which address of ours works for a client, when the settings do not say."""

import socket
import sys
from ipaddress import IPv6Address, ip_address
from pathlib import Path

WILDCARDS = ("", "0.0.0.0", "::")


def plain_host(host: str) -> str:
    """An IPv4 address as such, even if it arrived on an IPv6 socket."""
    address = ip_address(host)
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return str(mapped) if mapped else host


def is_loopback(host: str) -> bool:
    return ip_address(plain_host(host)).is_loopback


def default_gateways() -> frozenset[str]:
    try:
        routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    except OSError:
        return frozenset()
    return frozenset(
        socket.inet_ntoa(int(gateway, 16).to_bytes(4, sys.byteorder))
        for _, destination, gateway, *_ in routes
        if int(destination, 16) == 0
    )


def host_for(peer: str, local: str, gateways: frozenset[str]) -> str:
    """A container's published port hands on the host's connections as the gateway's."""
    return "localhost" if peer in gateways or is_loopback(peer) else local
