"""A real dispatcher with no threads: the world steps it, and can kill it between any two steps."""

from __future__ import annotations

import abc
import contextlib
import random
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import pykka

from arknode.actors.policy import Policy
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.outbox import Executor
from arknode.devnet.clock import ManualClock
from arknode.devnet.network import Devnet
from arknode.dump import queues
from arknode.dump.model import DeadLetterInfo
from arknode.dump.records import Rows
from arknode.engine.link import Link, Predicate
from arknode.messages.errors import ArknodeError, NotRunning, Timeout
from arknode.sim.transport import Server
from arknode.storage.store import Store
from arknode.storage.txn import View

FOREVER = 3600.0
"""Simulated seconds that a wait without a timeout lasts, so that a stuck test ends."""


class Surroundings(Protocol):
    """What a process needs of its `World`."""

    clock: ManualClock
    devnet: Devnet
    rng: random.Random
    servers: dict[str, Server]
    noted_dead_letters: dict[Path, list[DeadLetterInfo]]
    on_dispatcher: Callable[[Dispatcher], None]

    @property
    def now(self) -> float: ...

    def settle(self) -> None: ...

    def run_until(self, done: Callable[[], bool], timeout: float) -> bool: ...

    def forget(self, process: SteppedProcess) -> None: ...


class SteppedProcess(Link, abc.ABC):
    """One process, through any number of deaths."""

    runs_node = True
    store: Store

    def __init__(
        self, world: Surroundings, directory: Path, store: Store, policy: Policy, batch_size: int
    ) -> None:
        super().__init__(directory, store)
        self.world, self.policy, self.batch_size = world, policy, batch_size
        self.effects: deque[Callable[[], None]] = deque()
        """Launched, and waiting for a worker."""
        self.commits = 0
        self.restarts = 0
        self.alive = False
        self.skew = 0.0
        """Seconds by which its clock is wrong."""
        self.on_start: Callable[[], None] = lambda: None
        self._crash: tuple[int, bool] | None = None
        try:
            store.skip_syncs()
            self.start()
        except BaseException:
            store.close()
            raise

    @abc.abstractmethod
    def _assemble(self, executor: Executor) -> Dispatcher:
        """All that a new process makes afresh."""

    def start(self) -> None:
        self.dispatcher = self._assemble(lambda _, work: self.effects.append(work))
        self.dispatcher.wait = self._get
        self.world.on_dispatcher(self.dispatcher)
        self.dispatcher.start()
        self.alive = True
        self.on_start()

    def kill(self) -> None:
        """Everything that is not on disk is lost."""
        if self.alive:
            self.alive = False
            self.effects.clear()
            self.dispatcher.close("the node was killed")

    def restart(self) -> None:
        self.kill()
        self.restarts += 1
        self.start()

    def crash_after(self, commits: int | None, *, effects_run: bool = False) -> None:
        """Restart after that many more commits: at once, or once their effects have gone out."""
        self._crash = None if commits is None else (self.commits + commits, effects_run)

    def commit(self) -> bool:
        if not self.alive:
            return False
        before = self.dispatcher.commits
        worked = self.dispatcher.step()
        self.commits += self.dispatcher.commits - before
        if self._crash and self.commits >= self._crash[0]:
            effects_run, self._crash = self._crash[1], None
            while effects_run and self.work():
                pass
            self.restart()
        return worked

    def work(self) -> bool:
        """Run the effect that has waited longest."""
        if not self.effects:
            return False
        self.effects.popleft()()
        return True

    def listen(self) -> bool:
        """Take in what its streams have brought."""
        return False

    def next_deadline(self) -> float | None:
        """By the world's clock."""
        deadline = self.dispatcher.next_deadline() if self.alive else None
        return None if deadline is None else deadline - self.now() + self.world.now

    def now(self, view: View | None = None) -> float:
        return self.world.now + self.skew

    def is_running(self) -> bool:
        return self.alive

    def inside(self) -> tuple[Dispatcher, Policy]:
        return self.dispatcher, self.policy

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        done = self.world.run_until(
            lambda: self.holds(predicate), FOREVER if timeout is None else timeout
        )
        if not done and timeout is None:
            raise Timeout(f"still waiting after {FOREVER:g} simulated seconds")
        return done

    def note_dead_letters(self) -> None:
        """For the world to judge, even once this process is closed."""
        with contextlib.suppress(ArknodeError), self.store.read() as view:
            self.world.noted_dead_letters[self.directory] = list(queues.dead_letters(Rows(view)))

    def close(self) -> None:
        self.world.forget(self)
        self.kill()
        self.note_dead_letters()
        super().close()

    def _get(self, future: pykka.Future[Any], timeout: float | None) -> Any:
        """Only this node steps, so that a test decides when the rest of the world does."""
        deadline = None if timeout is None else self.world.now + timeout
        while True:
            try:
                return future.get(timeout=0)
            except pykka.Timeout:
                left = FOREVER if deadline is None else deadline - self.world.now
                if self.commit() or self.world.run_until(self.commit, left):
                    continue
                if deadline is None:
                    raise NotRunning("the node never answered") from None
                raise
