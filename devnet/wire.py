"""Requests, replies and event streams as plain values.

The operator and Esplora answer these without touching a socket, so the HTTP server and the
simulator drive the same code.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    query: tuple[tuple[str, str], ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)  # Names in lower case.
    body: bytes = b""
    client: str = ""  # Whose rate limit it counts against.

    def at(self, path: str) -> Request:
        return Request(self.method, path, self.query, self.headers, self.body, self.client)


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes
    content_type: str = "application/json"
    retry_after: int | None = None

    @classmethod
    def json(cls, value: object, status: int = 200) -> Response:
        return cls(status, _compact(value).encode())

    @classmethod
    def text(cls, value: str, status: int = 200) -> Response:
        return cls(status, value.encode(), "text/plain")


class Stream:
    """An open server-sent event response: whole frames, waiting for their one reader."""

    def __init__(self) -> None:
        self.frames: deque[bytes] = deque()
        self.closed = False
        self.on_change: Callable[[], None] = lambda: None

    def send(self, frame: bytes) -> None:
        if not self.closed:
            self.frames.append(frame)
            self.on_change()

    def close(self) -> None:
        """End the stream, from either side. Frames already sent can still be read."""
        self.closed = True
        self.on_change()
