"""One soak: work and faults side by side in real time, then healing, then the simulator's judge."""

from __future__ import annotations

import contextlib
import math
import random
import signal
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
from arknode.node import Node
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from arknode.sim import ending
from arknode.sim.judge import judge_always, judge_settled
from arknode.sim.plays import Plays, fund
from arknode.sim.run import HOUR, Run, Tally, User
from arknode.sim.schedule import Schedule
from arknode.sim.secrets import Secrets
from arknode.sim.soak.child import PROGRAM, Child
from arknode.sim.soak.proxy import Proxy
from arknode.sim.soak.steps import FAULTS, TABLES, WORK, RealUser, child_of, proxy_of
from arknode.sim.soak.world import LiveWorld
from arknode.sim.storm import Weather
from arknode.sim.transport import Delivery, Fault
from arknode.sim.violation import Violation
from arknode.storage.reading import Overtaken

_POLLS = "chain_poll_seconds = 2\nindexer_poll_seconds = 5\n"
_BETWEEN_PLAYS, _BETWEEN_FAULTS, _BETWEEN_BLOCKS = 0.15, 1.5, 3
"""Mean seconds."""
_CALM_PATIENCE = 120
_MOST_PASSES = 60


def soak(
    seed: int, seconds: float, directory: Path, program: Sequence[str] = PROGRAM
) -> tuple[Tally, Violation | None]:
    """The seed draws the keys, the terms and the steps. How threads interleave is up to chance."""
    run = Soak(seed, directory, program)
    with run.live, run.noticing():
        run.populate()
        run.storm(seconds)
        run.heal()
        run.settle()
        run.judge()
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
        self._wake()
        for user in self.users:
            script = ArkAddress.decode(user.node.address()).script
            outputs = [TxOut(self.rng.randint(20_000, 400_000), script) for _ in range(4)]
            fund(self, user, 200_000, onchain=True)
            self.funding |= {v.outpoint: v.amount for v in self.live.operator.grant(outputs)}
        self._drive()

    def storm(self, seconds: float) -> None:
        for user in self.users:
            child_of(user).timeout = Child.timeout
        calm, end = threading.Event(), time.monotonic() + seconds
        faults = threading.Thread(target=self._break_things, args=(calm,))
        faults.start()
        try:
            rng = random.Random(f"work {self._seed}")
            while time.monotonic() < end:
                self.check()
                kind, user, luck = self._draw(WORK, rng)
                present = next((each for each in (user, *self.users) if child_of(each).alive), user)
                if self.take(WORK, kind, present, luck) is not None:
                    self.tally.operations[kind] += 1
                time.sleep(rng.expovariate(1 / _BETWEEN_PLAYS))
        finally:
            calm.set()
            faults.join()

    def take(self, table: Plays, kind: str, user: User, rng: random.Random) -> object:
        self.steps_taken += table is WORK
        self._steps.write(f"{time.monotonic() - self._began:8.3f} {user.name} {kind}\n")
        return self.attempt(table[kind], self, user, rng)

    def heal(self) -> None:
        for user in self.users:
            user.weather.clear()
            proxy_of(user).slowness, proxy_of(user).ambush = 0.0, None
        self._wake()
        self._under_lock(partial(ending.heal_servers, self))
        for order in list(self.orders):  # As a host does that never heard the outcome.
            self.attempt(order.place)

    def settle(self) -> None:
        """Within two lifetimes of a batch, as in the simulator."""
        for pause in (*ending.SHORT_PAUSES, *[self.profile.settings.batch_expiry / 8] * 16):
            self._wake()  # An ambush may have struck just as it was called off.
            for user in self.users:
                ending.do_own_part(self, user)
            self._drive()
            if all(map(ending.is_at_rest, self.users)):
                return
            for _ in range(leaps := math.ceil(pause / (7 * HOUR))):
                self.live.advance(pause / leaps)
                self.live.chain.mine()
                self._drive()
        raise ending.unsettled(self)

    def judge(self) -> None:
        """With the nodes stopped, so that nothing moves meanwhile."""
        for user in self.users:
            child_of(user).stop()
            child_of(user).check_log()
            user.secrets.check(child_of(user).log.read_bytes(), "a log")
            for letter in user.node.dead_letters():
                raise Violation("crash", f"{user.name} has a dead letter for {letter.address}")
        self._under_lock(partial(judge_settled, self))
        self._under_lock(partial(judge_always, self))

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
        node: Any = self.live.enter_context(Node(child))
        node.process = child
        self.live.callback(child.kill)
        user = RealUser(name, node, weather, Secrets(seed), seed, proxy=proxy)
        weather.watch = partial(self._watch, user, threading.Lock())
        return user

    def _intercept(
        self, weather: Weather, subject: Request | Delivery
    ) -> Fault | Reply | Frame | None:
        with self.noticing():
            return weather.intercept(subject)
        return Fault.CUT

    def _watch(self, user: User, in_turn: threading.Lock, request: Request) -> None:
        """The node waits for the reply meanwhile, but its other work goes on."""
        with in_turn if request.body else contextlib.nullcontext():
            while True:
                with contextlib.suppress(Overtaken):
                    return self.wiretap.watch(user, request)

    def _draw(self, table: Plays, rng: random.Random) -> tuple[str, User, random.Random]:
        (kind,) = rng.choices(list(table.weights), list(table.weights.values()))
        return kind, rng.choice(self.users), random.Random(rng.getrandbits(32))

    def _break_things(self, calm: threading.Event) -> None:
        rng, miner = random.Random(f"faults {self._seed}"), random.Random(f"blocks {self._seed}")
        next_fault = next_block = time.monotonic()
        with self.noticing():
            while not calm.wait(0.05):
                self.live.keep_appointments(now := time.monotonic())
                if now > next_fault:
                    next_fault = now + rng.expovariate(1 / _BETWEEN_FAULTS)
                    kind, user, luck = self._draw(FAULTS, rng)
                    self.tally.faults[kind] += 1
                    self._under_lock(partial(self.take, FAULTS, kind, user, luck))
                if now > next_block:
                    next_block = now + miner.expovariate(1 / _BETWEEN_BLOCKS)
                    self.live.chain.mine(miner.choice((1, 1, 2, 6)))

    def _under_lock(self, work: Callable[[], object]) -> None:
        self.live.server.call(lambda _: work())

    def _wake(self) -> None:
        self.live.keep_appointments(math.inf)
        for child in map(child_of, self.users):
            child.timeout = _CALM_PATIENCE
            child.start()
            child.signal(signal.SIGCONT)
        for child in map(child_of, self.users):
            child.await_start()

    def _drive(self) -> None:
        """Sync every wallet until that makes nothing new."""
        for _ in range(_MOST_PASSES):
            before = ending.news(self)
            for user in self.users:
                self.check()
                self.attempt(user.node.sync, timeout=_CALM_PATIENCE)
            if ending.news(self) == before:
                return
        raise Violation("liveness", "the wallets never stop making transactions")
