"""The threads of a live node: one for the dispatcher, and a few pykka workers for each lane."""

from __future__ import annotations

import contextlib
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import pykka

from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.messages.errors import StoreError
from arknode.messages.runtime import Lane

log = logging.getLogger("arknode.runtime")

WORKERS_PER_LANE = 4
OPERATOR_WORKERS = 32
"""A payment holds a worker for a whole round trip, so this many can be on their way at once."""
POLL_SECONDS = 0.1
"""How soon an idle node notices a jump of its clock, or damage that another process has found."""
_UNWOKEN = contextlib.suppress(queue.Empty)

Work = Callable[[], None]


class _Worker(pykka.ThreadingActor):
    use_daemon_thread = True

    def __init__(self, next_work: Callable[[pykka.ActorRef[Any]], Work | None]) -> None:
        super().__init__()
        self._next_work = next_work

    @staticmethod
    def _create_actor_inbox() -> Any:
        return queue.SimpleQueue()  # pykka's own is written in Python, around a `Condition`.

    def on_receive(self, message: Work | None) -> None:
        while message:
            try:
                message()
            except Exception:  # pykka would stop the worker for good.
                log.exception("a worker crashed")
            message = self._next_work(self.actor_ref)


class _Pool:
    """Workers start on demand, and stay out of pykka's registry, which belongs to the host."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._lock = threading.Lock()
        self._backlog: deque[Work] = deque()
        self._idle: list[pykka.ActorRef[Any]] = []
        self._all: list[pykka.ActorRef[Any]] = []
        self._stopped = False

    def submit(self, work: Work) -> None:
        with self._lock:
            if self._stopped:
                return
            if not self._idle and len(self._all) < self._width:
                worker = _Worker(self._next_work)
                worker._start_actor_loop()
                self._all.append(worker.actor_ref)
                self._idle.append(worker.actor_ref)
            if self._idle:
                self._idle.pop().tell(work)
            else:
                self._backlog.append(work)

    def stop(self) -> list[pykka.Future[bool]]:
        with self._lock:
            self._stopped = True
            self._backlog.clear()
            return [worker.stop(block=False) for worker in self._all]

    def _next_work(self, worker: pykka.ActorRef[Any]) -> Work | None:
        with self._lock:
            if self._backlog:
                return self._backlog.popleft()
            self._idle.append(worker)
            return None


class Workers:
    def __init__(self) -> None:
        self._pools = {lane: _Pool(WORKERS_PER_LANE) for lane in Lane}
        self._pools[Lane.OPERATOR] = _Pool(OPERATOR_WORKERS)

    def __call__(self, lane: Lane, work: Work) -> None:
        self._pools[lane].submit(work)

    def stop(self, patience: float = 1.0) -> None:
        """A call that outlasts our patience is abandoned; a stored effect runs again next time."""
        deadline = time.monotonic() + patience
        for stopping in [future for pool in self._pools.values() for future in pool.stop()]:
            try:
                stopping.get(timeout=max(0.0, deadline - time.monotonic()))
            except pykka.Timeout:
                log.info("left a worker waiting on the network")


class DispatcherThread:
    def __init__(self, dispatcher: Dispatcher, on_poll: Callable[[], None] = lambda: None) -> None:
        """`on_poll` is called between steps, so it stops when they do."""
        self._dispatcher, self._on_poll = dispatcher, on_poll
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="arknode-dispatcher", daemon=True)
        self.failure: Exception | None = None
        dispatcher.on_arrival = self._rouse

    def start(self) -> None:
        try:
            self._dispatcher.start()
        except BaseException:
            self._dispatcher.close("the node could not start")
            raise
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._rouse()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    def _rouse(self) -> None:
        if self._wake.empty():
            self._wake.put(None)

    def _run(self) -> None:
        why = "the node closed"
        try:
            self._loop()
        except Exception as error:
            log.critical("the dispatcher stopped", exc_info=True)
            self.failure, why = error, f"the node stopped ({error})"
        finally:
            self._dispatcher.close(why)
            self._dispatcher.on_commit()

    def _loop(self) -> None:
        dispatcher, next_poll = self._dispatcher, 0.0
        while not self._stopping:
            if time.monotonic() >= next_poll:
                next_poll = time.monotonic() + POLL_SECONDS
                self._poll()
            dispatcher.step()
            deadline = dispatcher.next_deadline()
            left = POLL_SECONDS if deadline is None else deadline - dispatcher.clock()
            if left > 0:
                with _UNWOKEN:
                    self._wake.get(timeout=min(left, POLL_SECONDS))

    def _poll(self) -> None:
        self._on_poll()
        try:
            self._dispatcher.tend_store()
        except StoreError as error:
            log.debug("cannot tend the store: %s", error)
