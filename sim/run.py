"""One run: a few users and an operator living through a schedule."""

from __future__ import annotations

import hashlib
import json
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec

from arknode.actors.effects.environment import Signer
from arknode.actors.flow import Flow
from arknode.actors.policy import Policy
from arknode.actors.scripts import scripts_for
from arknode.adapters.keyfile import Seed
from arknode.adapters.signer import SeedSigner
from arknode.api.operation import Operation
from arknode.audit import audit
from arknode.devnet.chain import Reorg
from arknode.devnet.operator import Settings
from arknode.devnet.profile import Profile
from arknode.engine.wiring import Extensions
from arknode.home import setup
from arknode.messages.codec import Record, encode
from arknode.messages.coins import Purpose
from arknode.messages.errors import ActorFailed, ArknodeError
from arknode.messages.operator import Terms
from arknode.protocol.delay import DAY as DAY
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.sim.cold_hosts import ColdHost
from arknode.sim.coverage import Transition, count_moves, inspect_mail
from arknode.sim.schedule import Schedule
from arknode.sim.secrets import Secrets
from arknode.sim.storm import StormyWorld, Weather
from arknode.sim.violation import Violation
from arknode.sim.wallet import SimNode
from arknode.sim.wiretap import Wiretap
from arknode.storage.wallet import TERMS

P = ParamSpec("P")

HOUR = 3600
BOARDING_DELAY = 96 * HOUR  # Short, so that deposits pass their timelock within a run.
FEES = (
    FeePrograms(),
    FeePrograms("100.0", "200.0", "20.0", "300.0"),
    FeePrograms(offchain_input="amount * 0.002", onchain_output="150.0"),
)
# Polls are rarer than a live node's only so that simulated minutes cost fewer requests.
POLICY = Policy(chain_poll_seconds=120, indexer_poll_seconds=300)


@dataclass(slots=True)
class Watch:
    """What the promise about expiry has come to for one coin."""

    excuse: str = "late"
    """The condition that was last found unmet; empty while the coin is owed."""
    critical: bool = False
    """It has been counted as owed in its last hours."""
    alarmed: bool | None = None
    """Whether `health` has been critical in those hours; None if nobody looked then."""
    ended: bool = False
    """It was paid on, or has passed its deadline."""

    @property
    def owed(self) -> bool:
        return not self.excuse


@dataclass(slots=True, eq=False)
class User:
    name: str
    node: SimNode
    weather: Weather
    secrets: Secrets
    seed: Seed
    cold: ColdHost | None = None
    package: bytes = b""
    """The last export of their VTXOs."""
    backup: str = ""
    """The name of the last copy of their wallet."""
    restores: int = 0
    keeps_keys: bool = False
    """Payments wait for their mirror, so a restore forgets none."""
    watches: dict[Outpoint, Watch] = field(default_factory=dict)
    assets: dict[str, int] = field(default_factory=dict)
    """What strangers gave them, by asset id."""
    earlier_scripts: dict[Purpose, list[bytes]] = field(default_factory=dict)
    """Those of the disk that they lost."""
    paper_coins: dict[Outpoint, int] = field(default_factory=dict)
    """Under keys that they tried to import."""
    exit_rates: dict[str, float] = field(default_factory=dict)
    """The highest fee rate that they named for an exit, by its id."""

    @property
    def signer(self) -> Signer:
        """The user's own hands on the seed, wherever it is kept."""
        if self.cold:
            return SeedSigner(self.seed, Network.REGTEST, bytes)
        return self.node.process.env.signer

    def heal(self) -> None:
        """Call off what was to befall their machine."""
        self.weather.clear()
        if self.cold:
            self.cold.stormy = False
        self.node.process.crash_after(None)
        self.node.process.dispatcher.batch_size = self.node.process.batch_size

    def terms(self) -> Terms:
        with self.node.process.store.read() as view:
            return TERMS.need(view)

    def scripts(self, *purposes: Purpose) -> list[bytes]:
        with self.node.process.store.read() as view:
            lists = [(*scripts_for(view, p), *self.earlier_scripts.get(p, ())) for p in purposes]
        return list(dict.fromkeys(script for scripts in lists for script in scripts))


@dataclass(frozen=True, slots=True)
class Order:
    """A keyed request to pay scripts that nothing else pays."""

    user: User
    key: str
    payments: Mapping[bytes, int | None]
    """The amount is None where it pays whole coins."""
    place: Callable[[], Operation]
    onchain: bool
    restores: int
    """The user's count when it was placed, since a restore can forget every key."""
    by_row: bool = False
    """Its payments succeed or fail apart, so its plays judge its outcome."""
    named_sats: int = 0
    """What the coins that it names are worth, if it pays them whole: each may leave by itself."""
    max_fee: int | None = None
    """The cap that its user named, which takes the place of the policy's."""

    @property
    def forgotten(self) -> bool:
        return self.restores != self.user.restores and not self.user.keeps_keys


@dataclass(frozen=True, slots=True)
class Channel:
    id: str
    outpoint: Outpoint
    amount: int
    users: tuple[User, User]
    """The funder first."""
    payouts: dict[str, int] = field(default_factory=dict)
    """Of its cooperative close, once that has been tried."""


@dataclass(slots=True)
class Tally:
    operations: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    transitions: Counter[Transition] = field(default_factory=Counter)
    deadlines: Counter[str] = field(default_factory=Counter)
    """Coins that turned critical while they were owed, and by excuse those that expired."""

    def add(self, other: Tally) -> None:
        self.operations += other.operations
        self.refusals += other.refusals
        self.faults += other.faults
        self.deadlines += other.deadlines
        self.transitions += other.transitions


Play = Callable[["Run", User, random.Random], object]
"""Returns None if it found nothing to do, so that it is not counted."""


class Stake(NamedTuple):
    outpoint: Outpoint
    amount: int
    funder: User
    """Who bears the fee, if it is spent on chain with one."""


class Plays(dict[str, Play]):
    """What users do with one flow, and what the simulator must know to judge it."""

    def __init__(
        self,
        flow: Flow | None = None,
        finish: Callable[[Run], object] = lambda run: None,
        stakes: Callable[[Run], Iterable[Stake]] = lambda run: (),
        judge: Callable[[Run], None] = lambda run: None,
        traded: Callable[[Run], int] = lambda run: 0,
        fees: Callable[[Run, User], int] = lambda run, user: 0,
    ) -> None:
        self.weights: dict[str, float] = {}
        self.flow = flow
        """A host's flow, which every wallet of the run is given."""
        self.finish = finish
        """Does what users still owe it, once the faults have healed. It is called repeatedly."""
        self.stakes = stakes
        """Every coin that it has made outside the wallets' balances, spent or not."""
        self.judge = judge
        """Raises `Violation` if it has gone wrong, once all has settled."""
        self.traded = traded
        """The sats that other parties have put into its coins, less those that they took out."""
        self.fees = fees
        """What a user has paid those parties for it."""

    def weight(self, weight: float) -> Callable[[Play], Play]:
        def enrol(play: Play) -> Play:
            self[play.__name__], self.weights[play.__name__] = play, weight
            return play

        return enrol


class Run:
    def __init__(
        self,
        schedule: Schedule,
        directory: Path,
        plays: Sequence[Plays],
        world: type[StormyWorld] = StormyWorld,
    ) -> None:
        self.plays = plays
        self.rng = rng = random.Random(f"run {schedule.seed}")
        settings = Settings(
            boarding_delay=BOARDING_DELAY,
            fees=rng.choice(FEES),
            min_intents=rng.choice((1, 1, 2)),
            gather_seconds=1,
            offboard=rng.random() < 0.7,
        )
        auto_mine = rng.random() < 0.5
        if schedule.like:
            settings = replace(Profile.of(schedule.like).settings, gather_seconds=1)
            auto_mine = False
        self.world = world(directory, schedule.seed, settings, auto_mine, like=schedule.like)
        self.profile = self.world.devnet.profile
        """What the network goes back to when a fault passes."""
        self.tally, self.digest = Tally(), hashlib.sha256()
        self.world.on_dispatcher = partial(count_moves, self.tally.transitions)
        self.steps_taken = 0
        self.looked_at = self.world.now
        """When the promise about expiry was last judged."""
        self.verified: set[bytes] = set()
        self.orders: list[Order] = []
        self.channels: list[Channel] = []
        self.funding: dict[str, int] = {}
        """Each outpoint that the faucet or the operator gave a user, and its amount."""
        self.once_mined: set[str] = set()
        """The transactions of the blocks that reorgs removed."""
        self.users: list[User] = []
        self.wiretap = Wiretap(self.world, self.digest.update, self.verified)
        self._wallets, self._seed = schedule.wallets, schedule.seed
        self._signers = schedule.signers
        self.world.chain.on_reorg(self._reorged)

    def populate(self) -> None:
        # A new signer's keys are searched before any fault, to the same end in every run.
        scan = self._seed % 16 < 4
        for number in range(self._wallets):
            name = f"wallet-{number}"
            batch_size = self.rng.choices((1, 4, 256), (1, 1, 22))[0]
            mirror, waits = self._mirror(number)
            is_hot = self._signers and number % 2 == 0
            cold = ColdHost(self.world, name, self._seed, self.tally.faults) if is_hot else None
            node = self.wallet(
                name, cold, batch_size=batch_size, mirror=mirror, mirror_wait=waits, scan=scan
            )
            seed = setup.read_seed(cold.signer.directory, None) if cold else node.process.seed
            luck = random.Random(self.rng.getrandbits(64))
            weather = Weather(luck, self.tally.faults, self.world)
            user = User(name, node, weather, Secrets(seed), seed, cold, keeps_keys=waits)
            if cold:
                cold.current_terms, cold.stormy = user.terms, True
            weather.watch = partial(self.wiretap.watch, user)
            self.users.append(user)
            self.adopt(user)

    def _mirror(self, number: int) -> tuple[Path | str, bool]:
        """One wallet in three has one, and most of those make their payments wait for it."""
        turn = self._seed + number
        if turn % 3 != 2:
            return "", False
        return self.world.directory / f"mirror-{number}", turn % 4 != 0

    def wallet(self, name: str, cold: ColdHost | None = None, **options: Any) -> SimNode:
        if cold:
            options |= {"watch": cold.signer.descriptor, "signer": cold.signer.connect()}
        extensions = Extensions(flows=[plays.flow for plays in self.plays if plays.flow])
        return self.world.wallet(name, policy=POLICY, extensions=extensions, **options)

    def adopt(self, user: User) -> None:
        """Put the user's present node under their weather and our watch."""
        user.weather.attach(user.node.process)
        user.node.process.on_start = partial(self._started, user)
        self._observe(user)

    def attempt(self, call: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> object:
        """A clear refusal is as good an answer as any, and is returned. A crash is not."""
        try:
            return call(*args, **kwargs)
        except ActorFailed as error:
            raise Violation("crash", error.message) from None
        except ArknodeError as error:
            self.tally.refusals[error.code] += 1
            self.digest.update(error.code.encode())
            return error

    def audit(self, user: User) -> None:
        with user.node.process.store.read() as view:
            report = audit(view, self.verified, user.node.process.flows)
        for finding in (*report.unowned, *report.problems):
            raise Violation("audit", f"{user.name}: {finding.subject}: {finding.message}")

    def check_dump(self, user: User) -> None:
        user.secrets.check(json.dumps(user.node.dump().as_json()).encode(), "a dump")

    def _started(self, user: User) -> None:
        self.tally.faults["restart"] += 1
        self._observe(user)
        self.audit(user)

    def _observe(self, user: User) -> None:
        def inspect(message: Record) -> None:
            user.secrets.check(encode(message), f"the message {type(message).__name__}")

        inspect_mail(user.node.process.dispatcher, inspect)

    def _reorged(self, reorg: Reorg) -> None:
        self.once_mined.update(tx.txid for block in reorg.removed for tx in block.txs)
