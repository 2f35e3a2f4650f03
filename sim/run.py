"""One run: a few users and an operator living through a schedule."""

from __future__ import annotations

import hashlib
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from arknode.actors.policy import Policy
from arknode.audit import audit
from arknode.devnet.operator import Settings
from arknode.messages.errors import ActorFailed, ArknodeError
from arknode.operation import Operation
from arknode.protocol.fees import FeePrograms
from arknode.sim.coverage import Transition, observe
from arknode.sim.schedule import Schedule
from arknode.sim.secrets import Secrets
from arknode.sim.storm import StormyWorld, Weather
from arknode.sim.violation import Violation
from arknode.sim.wallet import SimNode
from arknode.sim.wiretap import Wiretap

FEES = (
    FeePrograms(),
    FeePrograms("100.0", "200.0", "20.0", "300.0"),
    FeePrograms(offchain_input="amount * 0.002", onchain_output="150.0"),
)
# Polls are rarer than a live node's only so that simulated minutes cost fewer requests.
POLICY = Policy(chain_poll_seconds=120, indexer_poll_seconds=300)


@dataclass(slots=True)
class User:
    name: str
    node: SimNode
    weather: Weather
    secrets: Secrets


@dataclass(frozen=True, slots=True)
class Order:
    """A keyed request to pay a script that nothing else pays."""

    user: User
    key: str
    script: bytes
    place: Callable[[], Operation]
    amount: int | None
    """None if it pays whole coins."""
    onchain: bool = False


@dataclass(slots=True)
class Tally:
    operations: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    transitions: Counter[Transition] = field(default_factory=Counter)

    def add(self, other: Tally) -> None:
        self.operations += other.operations
        self.refusals += other.refusals
        self.faults += other.faults
        self.transitions += other.transitions


class Run:
    def __init__(self, schedule: Schedule, directory: Path) -> None:
        self.rng = rng = random.Random(f"run {schedule.seed}")
        settings = Settings(
            fees=rng.choice(FEES), min_intents=rng.choice((1, 1, 2)), gather_seconds=1
        )
        self.world = StormyWorld(directory, schedule.seed, settings, auto_mine=rng.random() < 0.5)
        self.tally, self.digest = Tally(), hashlib.sha256()
        self.verified: set[bytes] = set()
        self.orders: list[Order] = []
        self.funding: dict[str, int] = {}
        """Each outpoint that the faucet or the operator gave a user, and its amount."""
        self.users: list[User] = []
        self._wiretap, self._wallets = Wiretap(self), schedule.wallets

    def populate(self) -> None:
        for number in range(self._wallets):
            name = f"wallet-{number}"
            batch_size = self.rng.choice((1, 4, 256))
            node = self.world.wallet(name, policy=POLICY, batch_size=batch_size)
            weather = Weather(random.Random(self.rng.getrandbits(64)), self.tally.faults)
            user = User(name, node, weather, Secrets(node.mnemonic()))
            weather.watch = partial(self._wiretap.watch, user)
            weather.attach(node.process)
            node.process.on_start = partial(self._started, user)
            observe(node.process.dispatcher, self.tally.transitions)
            self.users.append(user)

    def attempt(self, call: Callable[[], object]) -> bool:
        """A clear refusal is as good an answer as any; a crash is not."""
        try:
            call()
        except ActorFailed as error:
            raise Violation("crash", error.message) from None
        except ArknodeError as error:
            self.tally.refusals[error.code] += 1
            self.digest.update(error.code.encode())
            return False
        return True

    def audit(self, user: User) -> None:
        with user.node.process.store.read() as view:
            report = audit(view, self.verified)
        for finding in (*report.unowned, *report.problems):
            raise Violation("audit", f"{user.name}: {finding.subject}: {finding.message}")

    def _started(self, user: User) -> None:
        self.tally.faults["restart"] += 1
        observe(user.node.process.dispatcher, self.tally.transitions)
        self.audit(user)
