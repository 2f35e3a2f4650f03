"""One soak: work and faults side by side in real time, then the simulator's endings and judge."""

from __future__ import annotations

import contextlib
import json
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from arknode.adapters.transport import Frame, Reply, Request
from arknode.engine import outside
from arknode.home import config, setup
from arknode.sim import ending
from arknode.sim.exodus import leave_to_the_nodes, leave_without_operator
from arknode.sim.faults import siege
from arknode.sim.judge import judge_always, judge_settled
from arknode.sim.passing import live_through
from arknode.sim.plays import Plays
from arknode.sim.run import Run, Tally, User
from arknode.sim.schedule import Ending, Schedule
from arknode.sim.secrets import Secrets
from arknode.sim.simulate import endow
from arknode.sim.soak.child import PROGRAM, Child, RealNode
from arknode.sim.soak.proxy import Proxy
from arknode.sim.soak.steps import (
    FAULTS,
    MISHAPS,
    SETBACKS,
    TABLES,
    WORK,
    RealUser,
    child_of,
    proxy_of,
)
from arknode.sim.soak.world import LiveWorld
from arknode.sim.storm import Weather
from arknode.sim.swap_plays import use_solver
from arknode.sim.transport import Delivery, Fault
from arknode.sim.violation import Violation

_POLLS = "chain_poll_seconds = 2\nindexer_poll_seconds = 5\n"
_BETWEEN_PLAYS, _BETWEEN_FAULTS, _BETWEEN_BLOCKS = 0.15, 1.5, 3
"""Mean seconds."""
_PATIENCE, _CALM_PATIENCE = 3, 600
"""Seconds that a user waits for a call, in the storm and outside it."""
_MISHAPS_A_BLOCK = 0.15
ENDINGS = (Ending.DESERTED, Ending.EXIT, Ending.FRAUD)


def soak(
    seed: int, seconds: float, directory: Path, program: Sequence[str] = PROGRAM
) -> tuple[Tally, Violation | None]:
    """The seed draws the keys, the terms and the steps. How threads interleave is up to chance."""
    run = Soak(seed, directory, program)
    with run.live, run.noticing():
        run.populate()
        run.storm(seconds)
        run.heal()
        run.outlive_coins()
        run.settle()
        run.judge(judge_settled, judge_always)
        run.leave(ENDINGS[seed % len(ENDINGS)])
        run.judge(judge_always)
    return run.tally, next(iter(run.violations), None)


class Soak(Run):
    """The devnet is served by this process, so that the judge can read its records."""

    def __init__(
        self, seed: int, directory: Path, program: Sequence[str] = PROGRAM, wallets: int = 0
    ) -> None:
        wallets = wallets or random.Random(f"wallets {seed}").choice((2, 3))
        super().__init__(Schedule(seed, wallets, ()), directory, TABLES, cast(Any, LiveWorld))
        self.live, self._program = cast(LiveWorld, self.world), program
        self.violations: list[Violation] = []
        self._steps = self.live.enter_context((directory / "steps.log").open("w", buffering=1))
        self._began = time.monotonic()

    @contextlib.contextmanager
    def noticing(self) -> Iterator[None]:
        """For any thread. The main one stops at its next `check`."""
        try:
            yield
        except Violation as violation:
            self.violations.append(violation)
        except Exception as error:
            self.violations.append(Violation.crash("a call failed", error))

    def check(self) -> None:
        if self.violations:
            raise self.violations[0]
        for user in self.users:
            child_of(user).check()

    def populate(self) -> None:
        self.live.operator.configure(session_seconds=10)
        self.users += [self._user(f"wallet-{number}") for number in range(self._wallets)]
        self.live.enter_context(self._meanwhile(lambda: self.live.keep_appointments(self.live.now)))
        self._start_nodes()
        for user in self.users:  # So that the solver, too, is behind their bad network.
            card = self.live.solver.card(f"{proxy_of(user).url}/solver")
            user.node.lightning.use(json.dumps(card))
            use_solver(self, user)
        endow(self)

    def storm(self, seconds: float) -> None:
        rng, end = random.Random(f"work {self._seed}"), time.monotonic() + seconds
        faults, miner = (random.Random(f"{name} {self._seed}") for name in ("faults", "blocks"))
        self._set_storm(True)
        with (
            self._meanwhile(partial(self._break_something, faults), faults, _BETWEEN_FAULTS),
            self._meanwhile(partial(self._mine, miner), miner, _BETWEEN_BLOCKS),
        ):
            while time.monotonic() < end:
                self.check()
                kind, user, luck = self._draw(WORK, rng)
                present = next((each for each in (user, *self.users) if child_of(each).alive), user)
                if self.take(WORK, kind, present, luck) is not None:
                    self.tally.operations[kind] += 1
                time.sleep(rng.expovariate(1 / _BETWEEN_PLAYS))
        self._set_storm(False)

    def take(self, table: Plays, kind: str, user: User, rng: random.Random) -> object:
        self.steps_taken += table is WORK
        self._note(f"{user.name} {kind}")
        return self.attempt(table[kind], self, user, rng)

    def heal(self) -> None:
        self._note("healing")
        ending.heal(self)
        for order in list(self.orders):  # As a host does that never heard the outcome.
            self.attempt(order.place)

    def outlive_coins(self) -> None:
        """One expiry passes with no help from the operator, and then a lifetime with it."""
        with self._mishaps("a siege"):
            self.live.run(1)
            siege(self, self.rng.choice(self.users), self.rng)
        with self._mishaps("a batch's lifetime"):
            live_through(self, self.profile.settings.batch_expiry)

    def settle(self) -> None:
        self._note("settling")
        ending.settle(self)

    def leave(self, how: Ending) -> None:
        """With new coins, since a siege can leave none, and some of them passed on."""
        self._start_nodes()
        endow(self)
        for user in self.users:
            self.take(WORK, "burst", user, self.rng)
        self.settle()
        self.live.operator.stop()
        if how is Ending.DESERTED:
            with self._mishaps("deserted"):
                leave_to_the_nodes(self)
        self._note(f"leaving: {how}")
        leave_without_operator(self, fraud=how is Ending.FRAUD, setbacks=SETBACKS)

    def judge(self, *judges: Callable[[Run], None]) -> None:
        """With the nodes stopped, so that nothing moves meanwhile."""
        self._note("judging")
        for user in self.users:
            child_of(user).stop()
            child_of(user).check_log()
            user.secrets.check(child_of(user).log.read_bytes(), "a log")
            for letter in user.node.dead_letters():
                raise Violation("crash", f"{user.name} has a dead letter for {letter.address}")
        for judge in judges:
            self.live.at_once(judge, self)

    def _user(self, name: str) -> User:
        luck = random.Random(self.rng.getrandbits(64))
        weather, directory = (
            Weather(luck, self.tally.faults, self.world),
            self.live.directory / name,
        )
        proxy = Proxy(self.live.server.url, partial(self._intercept, weather), luck.random)
        self.live.callback(proxy.close)
        settings = config.Config(proxy.url, f"{proxy.url}/esplora")
        with contextlib.closing(outside.connect(settings)) as servers:
            setup.create(directory, settings, replace(servers, randomness=self.rng.randbytes))
        with (directory / config.FILE).open("a") as file:
            file.write(_POLLS)
        child, seed = Child(directory, self._program), setup.read_seed(directory, None)
        node = self.live.enter_context(RealNode(child))
        self.live.nodes.append(node)
        self.live.callback(child.kill)
        user = RealUser(name, node, weather, Secrets(seed), seed, proxy=proxy)
        weather.watch = partial(self.wiretap.watch, user)
        return user

    def _intercept(
        self, weather: Weather, subject: Request | Delivery
    ) -> Fault | Reply | Frame | None:
        """The node waits for the reply while a request is judged, but its other work goes on."""
        with self.noticing():
            if isinstance(subject, Request) and subject.body:
                return self.live.at_once(weather.intercept, subject)
            return weather.intercept(subject)
        return Fault.CUT

    def _note(self, step: str) -> None:
        self._steps.write(f"{time.monotonic() - self._began:8.3f} {step}\n")

    def _draw(self, table: Plays, rng: random.Random) -> tuple[str, User, random.Random]:
        (kind,) = rng.choices(list(table.weights), list(table.weights.values()))
        return kind, rng.choice(self.users), random.Random(rng.getrandbits(32))

    @contextlib.contextmanager
    def _meanwhile(
        self, work: Callable[[], object], rng: random.Random | None = None, every: float = 0.05
    ) -> Iterator[None]:
        """Do it again and again on a thread. With `rng`, `every` is the mean."""
        over = threading.Event()

        def repeat() -> None:
            with self.noticing():
                while not over.wait(rng.expovariate(1 / every) if rng else every):
                    work()

        thread = threading.Thread(target=repeat)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _mine(self, rng: random.Random) -> None:
        self.live.chain.mine(rng.choice((1, 1, 2, 6)))

    def _break_something(self, rng: random.Random) -> None:
        self._inflict(*self._draw(FAULTS, rng))

    def _inflict(self, kind: str, user: User, rng: random.Random) -> None:
        self.tally.faults[kind] += 1
        self.live.at_once(self.take, FAULTS, kind, user, rng)

    @contextlib.contextmanager
    def _mishaps(self, stretch: str) -> Iterator[None]:
        rng = random.Random(f"{stretch} {self._seed}")

        def maybe_one() -> None:
            self.check()
            if rng.random() < _MISHAPS_A_BLOCK:
                self._inflict(rng.choice(MISHAPS).__name__, rng.choice(self.users), rng)

        self._note(stretch)
        calm, self.live.mishap = self.live.mishap, maybe_one
        yield
        self.live.mishap = calm
        ending.heal(self)

    def _set_storm(self, is_on: bool) -> None:
        self.live.is_stormy = is_on
        for child in map(child_of, self.users):
            child.timeout, child.awaits_node = _PATIENCE if is_on else _CALM_PATIENCE, not is_on

    def _start_nodes(self) -> None:
        self._set_storm(False)
        for child in map(child_of, self.users):
            child.start()
        for child in map(child_of, self.users):
            child.await_start()
