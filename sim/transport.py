"""The transport over a devnet in this process: no socket, no thread, and faults on request."""

from __future__ import annotations

import enum
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from arknode.adapters.sse import FrameParser
from arknode.adapters.transport import Frame, Reader, Reply, Request, TransportError
from arknode.devnet import wire


class Fault(enum.Enum):
    LOSE = enum.auto()
    """A request never arrives; a frame is dropped, and its stream goes on."""
    LOSE_REPLY = enum.auto()
    """A request takes effect, but its caller hears nothing."""
    REPEAT = enum.auto()
    """A request arrives twice and the second reply comes back; a frame is delivered twice."""
    DELAY = enum.auto()
    """A frame, or a stream's opening request, waits and is offered again at the next pump."""
    CUT = enum.auto()
    """The connection breaks, in place of this request or frame."""
    REORDER = enum.auto()
    """A frame is overtaken by the next. With none behind it yet, it is delayed."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """A frame on its way to the reader of the stream at `path`."""

    path: str
    frame: Frame


Intercept = Callable[[Request | Delivery], Fault | Reply | Frame | None]
"""None lets it pass. A `Reply` answers a request in the server's place; a `Frame` replaces one."""


class Server(Protocol):
    def handle(self, request: wire.Request) -> wire.Response | wire.Stream: ...


@dataclass(eq=False, slots=True)
class _Stream:
    reader: Reader
    request: Request | None = None
    source: wire.Stream | None = None
    parser: FrameParser = field(default_factory=FrameParser)
    frames: deque[Frame] = field(default_factory=deque)
    closed: bool = False

    @property
    def is_quiet(self) -> bool:
        """Open, with nothing on its way."""
        source = self.source
        return not (source is None or source.frames or source.closed or self.frames or self.closed)

    def close(self) -> None:
        self.closed = True
        if self.source is not None:
            self.source.close()

    def end(self, cause: Reply | TransportError) -> None:
        if not self.closed:
            self.close()
            self.reader.on_end(cause)


class SimTransport:
    """Requests are answered at once. Streams open, and their frames arrive, only in `pump`.

    Its owner ticks the devnet. `requests` counts what was asked, by path without the prefix.
    The devnet's rate limits count against `client`.
    """

    def __init__(
        self,
        devnet: Server,
        prefix: str = "",
        intercept: Intercept | None = None,
        clock: Callable[[], float] = lambda: 0.0,
        client: str = "",
    ) -> None:
        self.now = clock
        self.intercept = intercept
        self.requests: Counter[str] = Counter()
        self._devnet, self._client = devnet, client
        self._prefix = prefix.rstrip("/")
        self._streams: list[_Stream] = []
        self._closed = False

    def request(self, request: Request) -> Reply:
        if self._closed:
            raise TransportError("the connection was closed on our side")
        answer = self._exchange(request, self._verdict(request))
        if isinstance(answer, wire.Stream):
            answer.close()
            raise TransportError("the reply is a stream")
        if len(answer.body) > request.limit:
            raise TransportError(f"the reply is longer than {request.limit} bytes")
        return answer

    def stream(self, reader: Reader) -> _Stream:
        stream = _Stream(reader, closed=self._closed)
        self._streams.append(stream)
        return stream

    def pause(self, seconds: float) -> None:
        """Only the simulator moves time."""

    def close(self) -> None:
        """Drop every stream without a word to its reader, as the death of the process would."""
        self._closed = True
        for stream in self._streams:
            stream.close()

    def cut_streams(self) -> None:
        """Break every stream now, frames on their way included. The readers are told."""
        for stream in list(self._streams):
            stream.end(TransportError("the connection was cut"))

    def pump(self) -> bool:
        """Open new streams and deliver what waits. False if nothing moved."""
        busy = (stream for stream in list(self._streams) if not stream.is_quiet)
        if not (moved := [self._pump(stream) for stream in busy]):
            return False
        self._streams = [stream for stream in self._streams if not stream.closed]
        return any(moved)

    def _pump(self, stream: _Stream) -> bool:
        if stream.closed:
            return False
        try:
            moved = stream.source is None and self._open(stream)
            return self._deliver(stream) or moved
        except TransportError as error:
            stream.end(error)
            return True

    def _open(self, stream: _Stream) -> bool:
        is_new = stream.request is None
        request = stream.request = stream.request or stream.reader.prepare()
        if request is None or stream.closed:
            stream.close()
            return True
        verdict = self._verdict(request)
        if verdict is Fault.DELAY:
            return is_new
        answer = self._exchange(request, verdict)
        if isinstance(answer, wire.Stream):
            stream.source = answer
        else:
            stream.end(answer)
        return True

    def _deliver(self, stream: _Stream) -> bool:
        source, request, moved = stream.source, stream.request, False
        while source is not None and request is not None and not stream.closed:
            if not stream.frames and source.frames:
                stream.frames.extend(stream.parser.feed(source.frames.popleft()))
                continue
            if not stream.frames:
                if source.closed:
                    raise TransportError("the server ended the stream")
                break
            verdict = self._verdict(Delivery(request.path, stream.frames[0]))
            if verdict is Fault.DELAY:
                break
            if verdict is Fault.REORDER:
                if len(stream.frames) == 1 and source.frames:
                    stream.frames.extend(stream.parser.feed(source.frames.popleft()))
                if len(stream.frames) == 1:
                    break
                stream.frames.insert(1, stream.frames.popleft())
                verdict = self._verdict(Delivery(request.path, stream.frames[0]))
                verdict = None if verdict in (Fault.DELAY, Fault.REORDER) else verdict
            moved = True
            for frame in _arriving(stream.frames.popleft(), verdict):
                if not stream.closed:
                    stream.reader.on_frame(frame)
        return moved

    def _verdict(self, subject: Request | Delivery) -> Fault | Reply | Frame | None:
        return self.intercept(subject) if self.intercept else None

    def _exchange(
        self, request: Request, verdict: Fault | Reply | Frame | None
    ) -> Reply | wire.Stream:
        self.requests[request.path] += 1
        if isinstance(verdict, Reply):
            return verdict
        if verdict in (Fault.LOSE, Fault.CUT):
            raise TransportError("the request was lost")
        if verdict in (Fault.REPEAT, Fault.LOSE_REPLY):
            if isinstance(unheard := self._handle(request), wire.Stream):
                unheard.close()
            if verdict is Fault.LOSE_REPLY:
                raise TransportError("the reply was lost")
        elif verdict is not None:
            raise ValueError(f"{verdict} cannot befall the request for {request.path}")
        return self._handle(request)

    def _handle(self, request: Request) -> Reply | wire.Stream:
        path = request.path if request.from_root else self._prefix + request.path
        headers = {name.lower(): value for name, value in request.headers.items()}
        answer = self._devnet.handle(
            wire.Request(request.method, path, request.query, headers, request.body, self._client)
        )
        if isinstance(answer, wire.Stream):
            return answer
        return Reply(answer.status, answer.body, answer.retry_after, self.now())


def _arriving(frame: Frame, verdict: Fault | Reply | Frame | None) -> tuple[Frame, ...]:
    match verdict:
        case None:
            return (frame,)
        case Frame():
            return (verdict,)
        case Fault.REPEAT:
            return (frame, frame)
        case Fault.LOSE:
            return ()
        case Fault.CUT:
            raise TransportError("the connection was cut")
    raise ValueError(f"{verdict} cannot befall a frame")
