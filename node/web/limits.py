"""What one client may take of the server."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    body_bytes: int = 4 * 2**20
    head_bytes: int = 16 * 2**10
    connections: int = 256
    """At the limit, a new one takes the place of the one that has been idle for longest."""
    open_requests: int = 64
    """For each token, streams included."""
    rate: float = 100
    """Requests a second, for each token; and for each address, of requests with no valid token."""
    burst: int = 500
    slow_seconds: float = 10
    """To send a request's head, or its body, or to make room for more of a response."""
    wait_seconds: float = 30
    """The longest `timeout` of a route that waits."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
