"""What comes from outside the store: callers' requests and effects' reports."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

import pykka

from arknode.actors.runtime.delivery import Outcome
from arknode.actors.runtime.outbox import Report
from arknode.actors.runtime.turn import Batch
from arknode.messages.codec import CodecError, Record, decode
from arknode.messages.errors import ArknodeError, KeyConflict
from arknode.messages.runtime import ROOT, Mail, Post
from arknode.storage import runtime as tables

Future = pykka.Future[Any]


@dataclass(slots=True, eq=False)
class Request:
    """Mail from a caller."""

    to: str
    message: Record | None
    """None from another process, whose `body` is read as stored mail is."""
    body: bytes
    id: str
    future: Future
    wants_reply: bool
    urgent: bool
    fate: Mail | Outcome = None
    """The mail that it became or joined, else the outcome that its id already has."""
    conflict: KeyConflict | None = None

    def admit(self, batch: Batch) -> None:
        self.conflict = None
        if self.id:
            try:
                tables.bind_key(batch.txn, self.id)
            except KeyConflict as error:
                self.conflict = error
                return
        self.fate = mail = Mail(batch.next_seq(), self.to, self.body, id=self.id)
        if not self.id or tables.mark_seen(batch.txn, self.id, batch.now):
            batch.letters.append((mail, self.message))
            return
        try:
            if answer := tables.answer_to(batch.txn, self.id):
                self.fate = answer.problem.error() if answer.problem else answer.value
        except CodecError as error:
            self.fate = error


class Intake:
    """Holds arrivals until they are stored, and callers until they are answered."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reports: list[Report] = []
        self._urgent: list[Request] = []
        self._ordinary: deque[Request] = deque()
        self._waiters: dict[int | str, list[Future]] = {}
        self._closed: ArknodeError | None = None

    @property
    def requests(self) -> int:
        return len(self._urgent) + len(self._ordinary)

    @property
    def ready(self) -> bool:
        return bool(self._ordinary or self._urgent or self._reports)

    def add(self, item: Request | Report) -> None:
        with self._lock:
            if isinstance(item, Report):
                if self._closed is None:
                    self._reports.append(item)
            elif self._closed is not None:
                raise type(self._closed)(self._closed.message)
            else:
                (self._urgent if item.urgent else self._ordinary).append(item)

    def take(self, limit: int) -> tuple[list[Report], list[Request]]:
        """Everything pressing, and at most `limit` other requests."""
        with self._lock:
            reports, requests = self._reports, self._urgent
            self._reports, self._urgent = [], []
            for _ in range(min(limit, len(self._ordinary))):
                requests.append(self._ordinary.popleft())
        return reports, requests

    def put_back(self, reports: list[Report], requests: list[Request]) -> None:
        with self._lock:
            self._reports[:0] = reports
            self._urgent[:0] = [request for request in requests if request.urgent]
            self._ordinary.extendleft(item for item in reversed(requests) if not item.urgent)

    def answer(self, stored: list[Request], outcomes: list[tuple[Mail, Outcome]]) -> None:
        """Call after the sync."""
        for request in stored:
            fate = request.fate
            if request.conflict or not request.wants_reply:
                _resolve(request.future, request.conflict)
            elif isinstance(fate, Mail):
                self._waiters.setdefault(fate.id or fate.seq, []).append(request.future)
            else:
                _resolve(request.future, fate)
        for mail, outcome in outcomes:
            for future in self._waiters.pop(mail.id or mail.seq, ()):
                _resolve(future, outcome)

    def turn_away(self, error: ArknodeError) -> None:
        """Refuse every request that is not stored yet."""
        with self._lock:
            requests = [*self._urgent, *self._ordinary]
            self._urgent.clear()
            self._ordinary.clear()
        for request in requests:
            _resolve(request.future, error)

    def close(self, unstored: ArknodeError, stored: ArknodeError) -> None:
        with self._lock:
            self._closed = unstored
        self.turn_away(unstored)
        while self._waiters:
            for future in self._waiters.popitem()[1]:
                _resolve(future, stored)


def admit_posts(batch: Batch, limit: int) -> None:
    """Turn commands that the processes of 0.1.0 left in the store into mail."""
    for key, data in itertools.islice(tables.POSTS.raw(batch.txn), limit):
        tables.POSTS.delete(batch.txn, key)
        try:
            post = decode(data, Post)
            tables.check_id(post.id)
        except ArknodeError:
            post = Post("", ROOT, data)  # Becomes a dead letter.
        if not post.id or tables.mark_seen(batch.txn, post.id, batch.now):
            batch.letters.append((Mail(batch.next_seq(), post.to, post.body, id=post.id), None))


def _resolve(future: Future, outcome: Outcome) -> None:
    if isinstance(outcome, ArknodeError):
        future.set_exception((type(outcome), outcome, outcome.__traceback__))
    else:
        future.set(outcome)
