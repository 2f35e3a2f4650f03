"""The one consumer of every mailbox: many turns to a transaction, nothing out before the sync."""

from __future__ import annotations

import contextlib
import logging
import math
import random
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pykka

from arknode.actors.runtime import absent, retry, shapes, timers
from arknode.actors.runtime.actor import DurableActor, unwrap
from arknode.actors.runtime.clock_steps import ClockWatch
from arknode.actors.runtime.delivery import Delivery
from arknode.actors.runtime.follower import Follower
from arknode.actors.runtime.intake import Future, Intake, Request, admit_posts
from arknode.actors.runtime.mailboxes import Mailboxes
from arknode.actors.runtime.outbox import Executor, Handler, Outbox, Report
from arknode.actors.runtime.reply import Reply
from arknode.actors.runtime.supervision import Root
from arknode.actors.runtime.turn import Batch, actor_at, is_address
from arknode.messages.codec import MAX_MESSAGE, RECORDS, Record, encode, forget_rows, is_ours
from arknode.messages.errors import NotFound, NotRunning, Overloaded, StoreError
from arknode.messages.runtime import Effect, Post
from arknode.storage import runtime as tables
from arknode.storage.meta import META
from arknode.storage.store import MapGrown, Store
from arknode.storage.txn import Txn

if TYPE_CHECKING:
    from pykka._envelope import Envelope

log = logging.getLogger("arknode.runtime")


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
        steady: Callable[[], float] | None = None,
        follower: Follower | None = None,
    ) -> None:
        self.store, self.clock, self._watch = store, clock, ClockWatch(clock, steady)
        self.actors = {actor.kind: actor for actor in (Root(), *actors)}
        self.outbox = Outbox(handlers, executor, self._arrive)
        self._follower = follower
        if follower:
            follower.attach(self.outbox, lambda: self.on_arrival())
        self.commits = 0
        self.problem: StoreError | None = None
        """Why the last commit failed, until one succeeds."""
        self.on_arrival: Callable[[], None] = lambda: None
        self.on_commit: Callable[[], None] = lambda: None
        self.wait: Callable[[Future, float | None], Any] | None = None
        """Where no thread steps, how a ref's caller gets a future's value within a timeout."""
        self.closed_because = ""
        self._closed = threading.Event()
        self._has_guests = not all(is_ours(type(actor)) for actor in self.actors.values())
        self._shapes_published = 0
        self.batch_size = batch_size
        self._rng, self._max_mail = rng, max_mail
        self._urgent_kinds = frozenset(kind for kind, actor in self.actors.items() if actor.urgent)
        self._intake = Intake()
        self._mailboxes = Mailboxes(self._urgent_kinds)
        self._stale = True
        self._boot = self._seq = 0
        self._next_timer: float | None = None
        self._has_posts = False
        self._failures, self._resume_at = 0, 0.0
        self._at_work: tuple[int, Batch] | None = None
        """The thread that is taking turns, and its batch."""

    def start(self) -> None:
        """Take over the mailboxes, and let each singleton recover before any mail is handled."""
        forget_rows()  # So that a restart within one process reads what a new process would.
        self.store.migrate()
        for actor in self.actors.values():
            actor._start_actor_loop()
        while not self._boot:
            with contextlib.suppress(MapGrown):
                self._release(self._commit([], [], starting=True), [], [])

    def close(self, why: str = "the node closed") -> None:
        """Call once nothing steps any more. Stored mail stays for the next start."""
        self.closed_because = self.closed_because or why
        self._closed.set()
        self._intake.close(
            NotRunning(f"{why}; the request was not stored"),
            NotRunning(f"{why}; the request is stored and will resume"),
        )
        for actor in self.actors.values():
            if not actor.actor_stopped.is_set():
                actor._stop()

    def ref(self, address: str) -> pykka.ActorRef[Any]:
        ref = actor_at(self.actors, address).ref_at(address, self._post_envelope)
        ref.actor_stopped = self._closed  # A host may give one actor object to several nodes.
        return ref

    def submit(
        self,
        to: str,
        message: Record,
        id: str = "",
        wants_reply: bool = True,
        future: Future | None = None,
    ) -> Future:
        """Queue outside mail. The future gives the reply, or just confirms that it is stored."""
        self.store.need_own_process()
        if self._batch_here():
            raise RuntimeError("an ask inside a turn would deadlock: use turn.ask or turn.call")
        urgent = actor_at(self.actors, to).urgent
        future = future or Reply()
        body = encode(message, MAX_MESSAGE)
        return self._take_in(Request(to, message, body, id, future, wants_reply, urgent))

    def post(self, post: Post) -> Future:
        """Queue another process's mail. The future confirms that it is stored, now or earlier."""
        if not is_address(post.to):
            raise NotFound("no actor answers at that address")
        urgent = post.to.partition("/")[0] in self._urgent_kinds
        return self._take_in(Request(post.to, None, post.body, post.id, Reply(), False, urgent))

    def tend_store(self) -> None:
        """Damage stops the node's work at once, wherever it lies and whoever found it."""
        try:
            self.store.tend()
        except StoreError as error:
            if error.code == "store_damaged" and not self.problem:
                self._back_off(error)
            raise

    def next_deadline(self) -> float | None:
        """When `step` will next have work, if nothing arrives meanwhile."""
        if self._failures:
            return self._resume_at
        if self._intake.ready or self._mailboxes.ready or self._stale or self._room_for_posts():
            return 0.0
        if self._watch.is_set_back:
            return 0.0
        soonest = self._follower.next_deadline() if self._follower else None
        for time in (self._next_timer, self._mailboxes.next_retry, self.outbox.next_retry):
            if time is not None and (soonest is None or time < soonest):
                soonest = time
        return soonest

    def step(self) -> bool:
        """Commit one batch of whatever is ready; false if nothing was."""
        now = self._watch.read()
        if self._failures and self._watch.is_set_back:
            self._resume_at = min(self._resume_at, now + retry.FAILED_COMMIT.delay(self._failures))
        launched = not self._failures and self.outbox.launch_due(now)
        if self._follower:
            launched |= self._follower.poll(now)
        if not self._intake.requests:  # A caller is worth a try even while the disk is failing.
            deadline = self.next_deadline()
            if deadline is None or deadline > now:
                return launched
        reports, requests = self._intake.take(self.batch_size)
        try:
            delivery = self._commit(reports, requests)
        except BaseException as error:
            self._intake.put_back(reports, requests)
            if not isinstance(error, StoreError):
                raise
            if not isinstance(error, MapGrown):
                self._back_off(error)
        else:
            self._release(delivery, reports, requests)
        return True

    def _commit(
        self, reports: list[Report], requests: list[Request], starting: bool = False
    ) -> Delivery:
        stale, self._stale = self._stale, True  # Memory is trusted again only after the sync.
        with self.store.write() as txn:
            batch = self._open_batch(txn, starting)
            if starting:
                absent.put_back(txn)
            if stale:
                self._mailboxes = Mailboxes(self._urgent_kinds)
                self._mailboxes.load(txn, batch.now)
                self._has_posts = not tables.POSTS.is_empty(txn)
            self._watch.account(batch, starting)
            if self._watch.is_set_back:
                self._mailboxes.release_due(math.inf)
            delivery = Delivery(batch, self._mailboxes, notes_keys=bool(self._follower))
            self._at_work = (threading.get_ident(), batch)
            try:
                if starting:
                    self.outbox.recover(batch)
                    delivery.announce_start()
                else:
                    self._admit(batch, reports, requests)
                    delivery.run(self.batch_size)
            finally:
                self._at_work = None
            delivery.close()
            self.store.mend(txn, batch.now)
            declared = len(RECORDS)  # A host may import more of its records at any time.
            if self._has_guests and declared != self._shapes_published:
                shapes.publish(txn)
            if self._follower:
                self._follower.before_commit(batch, delivery.changed_keys(), starting)
            next_timer = tables.next_timer(txn)
        self._stale, self._boot, self._seq = False, batch.boot, batch.seq
        self._shapes_published = declared
        self._next_timer = next_timer[0] if next_timer else None
        self._failures, self.problem = 0, None
        self.commits += 1
        return delivery

    def _open_batch(self, txn: Txn, starting: bool) -> Batch:
        boot = META.add(txn, "boot") if starting else META.get(txn, "boot")
        batch = Batch(txn, self._watch.read(), boot, self.actors, self._rng, self.outbox.handlers)
        if not starting and boot != self._boot:
            raise NotRunning("another node has taken over this store")
        if not starting and batch.seq > self._seq:
            # Its replies and effects were never let out, and only a start finds them again.
            raise NotRunning("a write reported as failed did reach the disk: restart the node")
        return batch

    def _admit(self, batch: Batch, reports: list[Report], requests: list[Request]) -> None:
        for report in reports:
            self.outbox.settle(batch, report)
        for request in requests:
            request.admit(batch)
        if self._has_posts and (room := self._room_for_posts()):
            admit_posts(batch, min(room, self.batch_size))
            self._has_posts = not tables.POSTS.is_empty(batch.txn)
        if self._next_timer is not None and self._next_timer <= batch.now:
            timers.fire(batch, urgent=True, limit=self.batch_size)
            timers.fire(batch, urgent=False, limit=self.batch_size - self._mailboxes.timers_waiting)

    def _room_for_posts(self) -> int:
        return max(0, self._max_mail - self._mailboxes.backlog) if self._has_posts else 0

    def _release(self, delivery: Delivery, reports: list[Report], requests: list[Request]) -> None:
        try:
            if self._follower:
                self._follower.after_commit(delivery.batch)
            self.outbox.release(delivery.batch, reports)
            if self._watch.is_set_back:
                self.outbox.launch_due(math.inf)
        finally:
            self._watch.settled()
            self._intake.answer(requests, delivery.outcomes)
        self.on_commit()

    def _back_off(self, error: StoreError) -> None:
        """Callers are refused; results of effects are kept until the disk takes writes again."""
        log.error("commit failed: %s", error)
        self.problem = error
        self._failures += 1
        self._resume_at = self.clock() + retry.FAILED_COMMIT.delay(self._failures)
        self._intake.turn_away(error)
        self.on_commit()

    def _take_in(self, request: Request) -> Future:
        if request.id:
            tables.check_id(request.id)
        if not request.urgent and self._intake.requests + self._mailboxes.backlog >= self._max_mail:
            raise Overloaded(f"{self._max_mail} messages are already waiting; try again later")
        self._arrive(request)
        return request.future

    def _arrive(self, item: Request | Report) -> None:
        self._intake.add(item)
        self.on_arrival()

    def _batch_here(self) -> Batch | None:
        at_work = self._at_work
        return at_work[1] if at_work and at_work[0] == threading.get_ident() else None

    def _post_envelope(self, address: str, envelope: Envelope[Any]) -> None:
        message, key = unwrap(envelope)
        id = "" if key is None else tables.keyed_id(key, address, encode(message, MAX_MESSAGE))
        reply_to, wait = envelope.reply_to, self.wait
        if reply_to and wait:
            reply_to.set_get_hook(partial(wait, self.submit(address, message, id)))
        elif reply_to:
            self.submit(address, message, id, future=reply_to)
        elif (batch := self._batch_here()) and batch.current and not id:
            batch.current.tell(address, message)  # Joins the turn, and is undone with it.
        else:
            stored = self.submit(address, message, id, wants_reply=False)
            if wait:
                wait(stored, None)
            stored.get()
