"""The one consumer of every mailbox: many turns to a transaction, nothing out before the sync."""

from __future__ import annotations

import logging
import random
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pykka

from arknode.actors.runtime import retry
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.delivery import Delivery, Outcome
from arknode.actors.runtime.mailboxes import Mailboxes
from arknode.actors.runtime.outbox import Executor, Handler, Outbox, Report
from arknode.actors.runtime.supervision import Root
from arknode.actors.runtime.turn import Batch, Turn
from arknode.messages.codec import CodecError, Record, decode, encode
from arknode.messages.errors import ArknodeError, NotFound, NotRunning, Overloaded, StoreError
from arknode.messages.runtime import (
    DeadLetter,
    Effect,
    Job,
    Mail,
    Post,
    Started,
    Timer,
)
from arknode.storage import runtime as tables
from arknode.storage.migrations import META
from arknode.storage.store import MapGrown, Store
from arknode.storage.txn import Txn, ordinal

if TYPE_CHECKING:
    from pykka._envelope import Envelope

log = logging.getLogger("arknode.runtime")

Future = pykka.Future[Any]


@dataclass(slots=True, eq=False)
class _Request:
    """Mail from a caller in this process."""

    to: str
    message: Record
    body: bytes
    id: str
    future: Future
    wants_reply: bool


class Dispatcher:
    """`step` does the work. A thread calls it in a node; the simulator calls it by hand."""

    def __init__(
        self,
        store: Store,
        actors: Iterable[DurableActor],
        handlers: Mapping[type[Effect], Handler],
        executor: Executor,
        clock: Callable[[], float],
        rng: random.Random,
        batch_size: int = 256,
        max_mail: int = 100_000,
    ) -> None:
        self.store, self.clock = store, clock
        self.actors = {actor.kind: actor for actor in (Root(), *actors)}
        self.outbox = Outbox(handlers, executor, self._arrive)
        self.commits = 0
        self.problem: StoreError | None = None
        """Why the last commit failed, until one succeeds."""
        self.on_arrival: Callable[[], None] = lambda: None
        self.on_commit: Callable[[], None] = lambda: None
        self.wait: Callable[[Future], Any] = lambda future: future.get()
        """How a `tell` waits for its commit; the simulator steps instead of blocking."""
        self._rng, self._batch_size, self._max_mail = rng, batch_size, max_mail
        self._arrivals: deque[_Request | Report] = deque()
        self._waiters: dict[int | str, list[Future]] = {}
        self._mailboxes = Mailboxes(())
        self._stale = True
        self._boot = 0
        self._next_timer: float | None = None
        self._has_posts = False
        self._failures, self._resume_at = 0, 0.0
        self._closed = False
        self._local = threading.local()

    def start(self) -> None:
        """Take over the mailboxes, and let each singleton recover before any mail is handled."""
        for actor in self.actors.values():
            actor._start_actor_loop()
        while not self._boot:
            try:
                self._commit([], starting=True)
            except MapGrown:
                continue

    def close(self) -> None:
        """Call once nothing steps any more. Stored mail stays for the next start."""
        self._closed = True
        self._turn_away(NotRunning("the node closed before the request was stored"))
        for future in (future for futures in self._waiters.values() for future in futures):
            _resolve(future, NotRunning("the node closed; the request is stored and will resume"))
        self._waiters.clear()
        for actor in self.actors.values():
            actor._stop()

    def ref(self, address: str) -> pykka.ActorRef[Any]:
        actor = self.actors.get(address.partition("/")[0])
        if actor is None:
            raise NotFound(f"no actor answers at {address}")
        return actor.ref_at(address, self._post_envelope)

    def submit(
        self,
        to: str,
        message: Record,
        id: str = "",
        wants_reply: bool = True,
        future: Future | None = None,
    ) -> Future:
        """Queue outside mail. The future gives the reply, or just confirms that it is stored."""
        if self._closed:
            raise NotRunning("the node is closed")
        if len(self._arrivals) + len(self._mailboxes) >= self._max_mail:
            raise Overloaded(f"{self._max_mail} messages are already waiting; try again later")
        future = future or pykka.ThreadingFuture()
        self._arrive(_Request(to, message, encode(message), id, future, wants_reply))
        if self._closed:
            self._turn_away(NotRunning("the node is closed"))
        return future

    def check_posts(self) -> None:
        """Look for commands that other processes have left in the store."""
        with self.store.read() as view:
            self._has_posts = not tables.POSTS.is_empty(view)

    def next_deadline(self) -> float | None:
        """When `step` will next have work, if nothing arrives meanwhile."""
        if self._failures:
            return self._resume_at
        if self._stale or self._arrivals or self._has_posts or self._mailboxes.ready:
            return 0.0
        times = (self._next_timer, self._mailboxes.next_retry, self.outbox.next_retry)
        return min((time for time in times if time is not None), default=None)

    def step(self) -> bool:
        """Commit one batch of whatever is ready; false if nothing was."""
        now = self.clock()
        if self._failures and self._resume_at > now:
            if not any(isinstance(item, _Request) for item in list(self._arrivals)):
                return False
        elif not self._failures:
            launched = self.outbox.launch_due(now)
            deadline = self.next_deadline()
            if deadline is None or deadline > now:
                return launched
        arrivals = [self._arrivals.popleft() for _ in range(len(self._arrivals))]
        try:
            self._commit(arrivals)
        except StoreError as error:
            self._arrivals.extendleft(reversed(arrivals))
            if not isinstance(error, MapGrown):
                self._back_off(error)
        return True

    def _commit(self, arrivals: list[_Request | Report], starting: bool = False) -> None:
        stale, self._stale = self._stale, True  # Memory is trusted again only after the sync.
        with self.store.write() as txn:
            boot = META.add(txn, "boot") if starting else META.get(txn, "boot")
            if boot != self._boot and not starting:
                raise NotRunning("another node has taken over this store")
            batch = Batch(txn, self.clock(), boot, self.actors, self._rng)
            if stale:
                self._load_mail(txn, batch.now)
            delivery = Delivery(batch, self._mailboxes)
            self._local.batch = batch
            try:
                if starting:
                    self._recover(delivery)
                admitted = [self._admit(batch, item) for item in arrivals]
                if not starting:
                    self._work(delivery)
            finally:
                self._local.batch = None
            delivery.close()
            earliest = tables.next_timer(txn)
        self._stale, self._boot = False, boot
        self._next_timer = earliest[0] if earliest else None
        self._failures, self.problem = 0, None
        self.commits += 1
        self._release(delivery, arrivals, admitted)

    def _recover(self, delivery: Delivery) -> None:
        batch = delivery.batch
        for key, data in tables.OUTBOX.raw(batch.txn):
            try:
                batch.jobs.append(replace(decode(data, Job), not_before=0.0))
            except CodecError as error:
                log.error("effect %s stays in the outbox: %s", key, error)
        for actor in self.actors.values():
            if actor.singleton:
                mail = Mail(batch.next_seq(), actor.kind, encode(Started()), sender="start")
                delivery.handle((mail, None))

    def _work(self, delivery: Delivery) -> None:
        batch, mailboxes = delivery.batch, self._mailboxes
        if self._has_posts:
            self._admit_posts(batch)
        mailboxes.release_due(batch.now)
        if self._next_timer is not None and self._next_timer <= batch.now:
            self._fire_timers(batch)
        delivery.collect()
        for _ in range(self._batch_size):
            letter = mailboxes.take()
            if letter is None:
                break
            delivery.handle(letter)

    def _admit(self, batch: Batch, item: _Request | Report) -> Mail | Outcome:
        """The mail that a request became or joins, else the outcome that it already has."""
        if isinstance(item, Report):
            self.outbox.settle(batch, item)
            return None
        mail = Mail(batch.next_seq(), item.to, item.body, id=item.id)
        if item.id:
            if seen := tables.SEEN.get(batch.txn, item.id):
                if seen.answer is None:
                    return mail
                return seen.answer.problem.error() if seen.answer.problem else seen.answer.value
            tables.mark_seen(batch.txn, item.id, batch.now)
        batch.letters.append((mail, item.message))
        return mail

    def _admit_posts(self, batch: Batch) -> None:
        for key, data in tables.POSTS.raw(batch.txn):
            tables.POSTS.delete(batch.txn, key)
            try:
                post = decode(data, Post)
            except CodecError:
                post = Post(key, "root", data)  # Becomes a dead letter.
            if not tables.SEEN.has(batch.txn, post.id):
                tables.mark_seen(batch.txn, post.id, batch.now)
                batch.letters.append((Mail(batch.next_seq(), post.to, post.body, id=post.id), None))
        self._has_posts = False

    def _fire_timers(self, batch: Batch) -> None:
        for _ in range(self._batch_size):
            earliest = tables.next_timer(batch.txn)
            if earliest is None or earliest[0] > batch.now:
                return
            tables.DUE.delete(batch.txn, earliest[1])
            _, address, name = earliest[1].split(" ", 2)
            key = f"{address} {name}"
            data = batch.txn.get(tables.TIMERS.prefix + key.encode()) or b""
            try:
                timer = decode(data, Timer)
            except CodecError:
                tables.TIMERS.delete(batch.txn, key)
                batch.letters.append((Mail(batch.next_seq(), address, data, sender="timer"), None))
                continue
            # The firing carries the timer's own number, which is how a stale one is told.
            timer = replace(timer, seq=batch.next_seq())
            tables.TIMERS.put(batch.txn, key, timer)
            mail = Mail(timer.seq, address, encode(timer.message), timer.cause, "timer", timer=name)
            batch.letters.append((mail, timer.message))

    def _load_mail(self, txn: Txn, now: float) -> None:
        self._mailboxes = Mailboxes(kind for kind, actor in self.actors.items() if actor.urgent)
        self._has_posts = not tables.POSTS.is_empty(txn)
        for key, data in tables.MAIL.raw(txn):
            try:
                self._mailboxes.add((decode(data, Mail), None))
            except CodecError as error:
                tables.MAIL.delete(txn, key)
                wreck = Mail(int(key, 16), "root", data)
                tables.DEAD.put(txn, ordinal(wreck.seq), DeadLetter(wreck, error.message, now))

    def _release(
        self, delivery: Delivery, arrivals: list[_Request | Report], admitted: list[Mail | Outcome]
    ) -> None:
        for item, fate in zip(arrivals, admitted, strict=True):
            if isinstance(item, Report):
                if item.final:
                    self.outbox.running.pop(item.job.seq, None)
            elif not item.wants_reply:
                _resolve(item.future, None)
            elif isinstance(fate, Mail):
                self._waiters.setdefault(fate.id or fate.seq, []).append(item.future)
            else:
                _resolve(item.future, fate)
        for job in delivery.batch.jobs:
            self.outbox.schedule(job)
        self.outbox.launch_due(delivery.batch.now)
        for mail, outcome in delivery.outcomes:
            for future in self._waiters.pop(mail.id or mail.seq, ()):
                _resolve(future, outcome)
        self.on_commit()

    def _back_off(self, error: StoreError) -> None:
        """Callers are refused; results of effects are kept until the disk takes writes again."""
        log.error("commit failed: %s", error)
        self.problem = error
        self._failures += 1
        self._resume_at = self.clock() + retry.FAILED_COMMIT.delay(self._failures)
        self._turn_away(error)
        self.on_commit()

    def _turn_away(self, error: ArknodeError) -> None:
        for item in list(self._arrivals):
            if isinstance(item, _Request):
                try:
                    self._arrivals.remove(item)
                except ValueError:
                    continue  # Another thread turned it away first.
                _resolve(item.future, error)

    def _arrive(self, item: _Request | Report) -> None:
        self._arrivals.append(item)
        self.on_arrival()

    def _post_envelope(self, address: str, envelope: Envelope[Any]) -> None:
        batch: Batch | None = getattr(self._local, "batch", None)
        turn: Turn | None = batch.current if batch else None
        if turn and envelope.reply_to:
            raise RuntimeError("a blocking ask inside a turn would deadlock: use turn.ask or call")
        if turn:
            turn.tell(address, envelope.message)  # Joins the turn, and is undone with it.
        elif envelope.reply_to:
            self.submit(address, envelope.message, future=envelope.reply_to)
        else:
            self.wait(self.submit(address, envelope.message, wants_reply=False))


def _resolve(future: Future, outcome: Outcome) -> None:
    if isinstance(outcome, ArknodeError):
        future.set_exception((type(outcome), outcome, outcome.__traceback__))
    else:
        future.set(outcome)
