"""What the clients need of HTTP, so that the simulator can stand in for the network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from arknode.actors.ports import Stream

MAX_REPLY = 32 * 1024 * 1024
Query = tuple[tuple[str, str], ...]


class TransportError(Exception):
    """No whole reply came. The text names the cause and holds no credentials."""


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    query: Query = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    limit: int = MAX_REPLY
    """The most bytes of reply to accept."""
    extra_seconds: float = 0
    """Time allowed on top of the transport's timeout, for work that is known to be slow."""
    from_root: bool = False
    """Whether `path` starts at the server's root, and not at the base URL."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes = b""
    retry_after: float | None = None
    date: float | None = field(default=None, compare=False)
    """The server's time, if it gave it."""
    location: str | None = None
    """Where a redirect points. No transport follows it."""


@dataclass(frozen=True, slots=True)
class Frame:
    """One server-sent event."""

    data: bytes
    event: str = ""


class Reader(Protocol):
    """One event stream's side of the conversation. Its methods are called one at a time."""

    def prepare(self) -> Request | None:
        """The request that opens the stream, or None to give up. It may make other requests."""

    def on_frame(self, frame: Frame) -> None: ...

    def on_end(self, cause: Reply | TransportError) -> None:
        """The server answered with something other than a stream, or the stream broke or ended."""


class Transport(Protocol):
    def request(self, request: Request) -> Reply:
        """The whole reply, whatever its status; else `TransportError`."""

    def stream(self, reader: Reader) -> Stream:
        """Open a stream in the background. The reader hears nothing more once it is closed."""

    def now(self) -> float:
        """Seconds on a clock that never steps, for timing a server's "slow down"."""

    def pause(self, seconds: float) -> None:
        """Wait before asking again."""

    def close(self) -> None:
        """End every stream, and fail every request from now on."""
