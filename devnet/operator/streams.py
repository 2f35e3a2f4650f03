"""Server-sent event streams: who listens, to which topics, and when a listener is forgotten."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from arknode.devnet.operator.fields import Json
from arknode.devnet.wire import Stream

HEARTBEAT_SECONDS = 60
BACKLOG = 100


def _frame(name: str, body: Json) -> bytes:
    return b"data: " + json.dumps({name: body}, separators=(",", ":")).encode() + b"\n\n"


_END = b"event: EOS\ndata: \n\n"


def _tidy(topics: Iterable[str]) -> list[str]:
    return [topic.strip().lower() for topic in topics]


@dataclass(eq=False, slots=True)
class Listener:
    id: str
    active_at: float
    grace: float  # How long the id outlives its stream.
    topics: dict[str, None] = field(default_factory=dict)  # A set that keeps its order.
    stream: Stream | None = None
    backlog: deque[bytes] = field(default_factory=deque)

    def add(self, topics: Iterable[str]) -> None:
        self.topics.update(dict.fromkeys(_tidy(topics)))

    def remove(self, topics: Iterable[str]) -> None:
        for topic in _tidy(topics):
            self.topics.pop(topic, None)


class Hub:
    """The listeners of one kind of stream. While `muted`, its events are lost."""

    def __init__(self, now: Callable[[], float], muted: Callable[[], bool] = bool) -> None:
        self._now = now
        self._muted = muted
        self._listeners: dict[str, Listener] = {}

    def create(self, listener_id: str, topics: Iterable[str] = (), grace: float = 0) -> Listener:
        listener = self._listeners[listener_id] = Listener(listener_id, self._now(), grace)
        listener.add(topics)
        return listener

    def attach(self, listener: Listener) -> Stream:
        """Open the listener's stream, displacing an earlier reader."""
        self._end_stream(listener)
        stream = listener.stream = Stream()
        listener.active_at = self._now()
        while listener.backlog:
            stream.send(listener.backlog.popleft())
        return stream

    def get(self, listener_id: str) -> Listener | None:
        listener = self._listeners.get(listener_id)
        return listener if listener is not None and self._keep(listener) else None

    def listeners(self) -> list[Listener]:
        return [each for each in list(self._listeners.values()) if self._keep(each)]

    def _keep(self, listener: Listener) -> bool:
        if listener.stream is not None and listener.stream.closed:
            listener.stream, listener.active_at = None, self._now()
        if listener.stream is None and self._now() >= listener.active_at + listener.grace:
            del self._listeners[listener.id]
            return False
        return True

    def send(self, listeners: Sequence[Listener], name: str, body: Json) -> None:
        frame = _frame(name, body) if listeners and not self._muted() else None
        for listener in listeners:
            if listener.stream is not None:
                listener.active_at = self._now()
                if frame:
                    listener.stream.send(frame)
            elif frame and len(listener.backlog) < BACKLOG:
                listener.backlog.append(frame)

    def publish(self, name: str, body: Json, topics: Sequence[str] = ()) -> None:
        """Send to whoever holds one of the topics, or to everybody if there are none."""
        audience = [
            listener
            for listener in self.listeners()
            if not topics or any(topic in listener.topics for topic in topics)
        ]
        self.send(audience, name, body)

    def beat(self) -> None:
        """Send one heartbeat on each idle stream, however long it has been idle."""
        since = self._now() - HEARTBEAT_SECONDS
        idle = [each for each in self.listeners() if each.stream and each.active_at <= since]
        self.send(idle, "heartbeat", {})

    def next_beat(self) -> float | None:
        if not self._listeners:
            return None
        times = [each.active_at for each in self.listeners() if each.stream]
        return min(times) + HEARTBEAT_SECONDS if times else None

    def drop(self, listener: Listener) -> None:
        self._end_stream(listener)
        self._listeners.pop(listener.id, None)

    def _end_stream(self, listener: Listener) -> None:
        if listener.stream is not None:
            listener.stream.send(_END)
            listener.stream.close()

    def forget(self) -> None:
        """Lose every listener, and cut its stream without a goodbye."""
        listeners, self._listeners = self._listeners, {}
        for listener in listeners.values():
            if listener.stream is not None:
                listener.stream.close()
