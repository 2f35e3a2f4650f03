"""The operator's two event streams. Neither can resume, so any doubt ends the stream."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Self, TypeVar

from arknode.actors.ports import Stream
from arknode.adapters.arkade import errors, parse
from arknode.adapters.arkade.session import Session, is_stale_digest
from arknode.adapters.fields import Value, load
from arknode.adapters.throttle import BUSY
from arknode.adapters.transport import Frame, Query, Reply, Request, TransportError
from arknode.messages.errors import ArknodeError
from arknode.messages.operator import (
    BatchEvent,
    ScriptActivity,
    ScriptEvent,
    StreamEnded,
    StreamOpened,
)
from arknode.messages.runtime import Problem
from arknode.protocol.errors import ProtocolError

E = TypeVar("E")

_SCRIPTS_PER_REQUEST = 5_000
_NOT_STREAMED = "one reply came in place of an event stream; a proxy on the way may not carry them"


class _Feed(ABC, Generic[E]):
    """Reports at most one `StreamOpened`, then events, then one `StreamEnded` unless closed."""

    def __init__(self, session: Session, listener: Callable[[E | StreamEnded], None]) -> None:
        self._session = session
        self._listener = listener
        self._lock = threading.Lock()
        self._stream: Stream | None = None
        self._closed = False

    def open(self) -> Self:
        with self._lock:
            if self._stream is not None:
                self._stream.close()
            if not self._closed:
                self._stream = self._session.transport.stream(self)
        return self

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._stream is not None:
                self._stream.close()

    def prepare(self) -> Request | None:
        with self._ending_on_error():
            if self._session.throttle.is_holding:
                raise self._session.throttle.refusal()
            path, query = self._subscribe()
            return Request("GET", path, query, self._session.headers("text/event-stream"))
        return None

    def on_frame(self, frame: Frame) -> None:
        with self._ending_on_error():
            if frame.event == "failure":
                raise errors.from_body(frame.data, "it reported a failure")
            if frame.event == "EOS":
                raise errors.unreachable("it ended the stream")
            if frame.data:
                self._read(load(frame.data))

    def on_end(self, cause: Reply | TransportError) -> None:
        if isinstance(cause, TransportError):
            self._end(errors.unreachable(str(cause)))
        elif cause.status == BUSY:
            self._session.throttle.note(cause)
            self._end(self._session.throttle.refusal())
        elif cause.status == 200:
            self._end(errors.from_body(cause.body, _NOT_STREAMED))
        else:
            self._end(errors.from_reply(cause))

    @abstractmethod
    def _subscribe(self) -> tuple[str, Query]: ...

    @abstractmethod
    def _read(self, frame: Value) -> None: ...

    def _emit(self, event: E) -> None:
        if not self._closed:
            self._listener(event)

    def _end(self, error: ArknodeError) -> None:
        if not self._closed:
            self.close()
            self._listener(StreamEnded(error.message, Problem.of(error).retry_after))

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except ArknodeError as error:
            self._end(error)
        except ProtocolError as error:
            self._end(errors.unreachable(f"it sent a malformed event: {error}"))


class BatchFeed(_Feed[BatchEvent]):
    def __init__(
        self, session: Session, topics: Sequence[str], listener: Callable[[BatchEvent], None]
    ) -> None:
        super().__init__(session, listener)
        self._topics = tuple(dict.fromkeys(topics))
        self._topics_in_url = sum(len(f"&topics={t}") for t in self._topics) <= session.url_budget
        self._digest_was_stale = False
        self._opened = False

    def _subscribe(self) -> tuple[str, Query]:
        if self._digest_was_stale:
            self._session.refresh_digest()
        topics = self._topics if self._topics_in_url else ()
        return "/v1/batch/events", tuple(("topics", topic) for topic in topics)

    def _read(self, frame: Value) -> None:
        if self._opened:
            if event := parse.batch_event(frame):
                self._emit(event)
        elif stream_id := parse.stream_id(frame):
            if not self._topics_in_url:
                body = {"streamId": stream_id, "overwrite": {"topics": self._topics}}
                self._session.post("/v1/batch/updateTopics", body, Value.mapping)
            self._opened = True
            self._emit(StreamOpened())

    def _end(self, error: ArknodeError) -> None:
        """Before it has opened, a stream gets one more try for each fault that we can mend."""
        if not self._opened and is_stale_digest(error) and not self._digest_was_stale:
            self._digest_was_stale = True
            self.open()
        elif not self._opened and isinstance(error, errors.UrlTooLong) and self._topics_in_url:
            self._topics_in_url = False
            self.open()
        else:
            super()._end(error)


class ScriptFeed(_Feed[ScriptEvent]):
    def __init__(
        self, session: Session, scripts: Sequence[bytes], listener: Callable[[ScriptEvent], None]
    ) -> None:
        super().__init__(session, listener)
        self._scripts = dict.fromkeys(scripts)
        self._subscribing = threading.Lock()
        self._subscription = ""

    def add(self, scripts: Sequence[bytes]) -> None:
        with self._subscribing:
            self._scripts.update(dict.fromkeys(scripts))
            if self._subscription and not self._closed:
                self._post(scripts)

    def _post(self, scripts: Sequence[bytes]) -> None:
        for start in range(0, len(scripts) or 1, _SCRIPTS_PER_REQUEST):
            chunk = [script.hex() for script in scripts[start : start + _SCRIPTS_PER_REQUEST]]
            body = {"scripts": chunk, "subscriptionId": self._subscription}
            self._subscription = self._session.post(
                "/v1/indexer/script/subscribe", body, parse.subscription_id
            )

    def _subscribe(self) -> tuple[str, Query]:
        with self._subscribing:
            self._post(list(self._scripts))
        # arkd queues events from this moment. The stream itself may show nothing for a minute,
        # not even headers, and if it cannot attach it ends.
        self._emit(StreamOpened())
        return f"/v1/indexer/script/subscription/{self._subscription}", ()

    def _read(self, frame: Value) -> None:
        ours = tuple(vtxo for vtxo in parse.script_activity(frame) if vtxo.script in self._scripts)
        if ours:
            self._emit(ScriptActivity(ours))
