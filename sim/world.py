"""Wallets and a development network in one process, on one thread and simulated time."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from arknode.actors.effects.environment import Signer
from arknode.actors.flow import Flow
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import ExitResolver
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.outbox import Handler
from arknode.devnet.clock import START, ManualClock
from arknode.devnet.network import Devnet
from arknode.devnet.operator import Settings
from arknode.dump.model import DeadLetterInfo
from arknode.engine.mirroring import MirrorSettings
from arknode.engine.wiring import Extensions
from arknode.home import setup
from arknode.home.config import Config
from arknode.home.layout import Directory, open_store
from arknode.messages.runtime import Effect
from arknode.sim.process import SteppedProcess
from arknode.sim.signer import SimSigner
from arknode.sim.system import SimSystem, SystemProcess
from arknode.sim.transport import Server
from arknode.sim.wallet import Process, SimNode, plug_in
from arknode.storage.balance import SCAN

if TYPE_CHECKING:
    from arknode.devnet.lightning.network import Lightning
    from arknode.devnet.lightning.solver import Solver
    from arknode.sim.delegate import SimDelegate

MAX_STEPS = 1_000_000
_LEAST_WAIT = 0.001
_NOWHERE = Config("http://127.0.0.1:9", "http://127.0.0.1:9/esplora")


class World:
    """The same seed and the same calls give the same bytes. Stores and signatures are real."""

    def __init__(
        self,
        directory: Path,
        seed: int = 0,
        settings: Settings | None = None,
        auto_mine: bool | None = None,
        *,
        start: float = START,
        keep_devnet: bool = False,
        like: str | None = None,
        **traits: Any,
    ) -> None:
        """With `keep_devnet`, a later world can go on in the same directory, under a new seed.

        `like` and `traits` are those of `Devnet`. Each wallet has rate limits of its own.
        """
        self.directory, self.rng, self.clock = directory, random.Random(seed), ManualClock(start)
        rng = random.Random(self.rng.getrandbits(128))
        home_of_devnet = directory / "devnet" if keep_devnet else None
        self.devnet = Devnet(
            home_of_devnet, self.clock, rng, settings, auto_mine=auto_mine, like=like, **traits
        )
        self.chain, self.operator = self.devnet.chain, self.devnet.operator
        self.processes: list[Process] = []
        self.systems: list[SystemProcess] = []
        self.signers: list[SimSigner] = []
        self.servers: dict[str, Server] = {}
        """Those beside the devnet, by origin."""
        self.noted_dead_letters: dict[Path, list[DeadLetterInfo]] = {}
        self.on_dispatcher: Callable[[Dispatcher], None] = lambda dispatcher: None
        """Sees that of each process at each start, before its first turn."""
        self._expected_dead: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for process in self._everyone():
            process.close()
        for signer in self.signers:
            signer.kill()
        self.devnet.close()

    @property
    def now(self) -> float:
        return self.clock.now()

    @property
    def solver(self) -> Solver:
        """Its card is at `devnet.url` + "/solver". `devnet.site.solver(name)` makes another."""
        return self.devnet.solver

    @property
    def lightning(self) -> Lightning:
        return self.devnet.lightning

    def wallet(
        self,
        name: str,
        *,
        mnemonic: str | None = None,
        bip39_passphrase: str = "",
        passphrase: str | None = None,
        automatic: bool | None = None,
        policy: Policy | None = None,
        actors: Iterable[DurableActor] = (),
        handlers: Mapping[type[Effect], Handler] | None = None,
        exit_resolvers: Iterable[ExitResolver] = (),
        flows: Iterable[Flow] = (),
        batch_size: int = 256,
        extensions: Extensions | None = None,
        mirror: Directory = "",
        mirror_wait: bool = False,
        watch: str | None = None,
        signer: Signer | None = None,
        delegates: Iterable[str] = (),
        scan: bool = True,
    ) -> SimNode:
        """Open the wallet of that name as `Node.open` would. It is made first if it is new.

        Without `scan`, the keys that it is given are taken for unused, as new words are.
        """
        directory, more = self.directory / name, extensions or Extensions()
        if not directory.exists():
            outside, _ = plug_in(self, client=name)
            secrets = mnemonic, bip39_passphrase, passphrase
            setup.create(directory, _NOWHERE, outside, *secrets, watch=watch, delegates=delegates)
            if not scan:
                with closing(open_store(directory)) as store, store.write() as txn:
                    SCAN.delete(txn, "")
        policy = policy or Policy()
        policy = policy if automatic is None else replace(policy, automatic=automatic)
        extensions = Extensions(
            (*more.actors, *actors),
            {**more.handlers, **(handlers or {})},
            (*more.exit_resolvers, *exit_resolvers),
            (*more.flows, *flows),
        )
        copy = MirrorSettings.of(directory, mirror, mirror_wait)
        process = Process(self, directory, policy, batch_size, extensions, passphrase, copy, signer)
        self.processes.append(process)
        self.settle()
        return SimNode(process)

    def signer(self, name: str, *, mnemonic: str | None = None, **limits: object) -> SimSigner:
        """A validating signer with a seed of its own, and these limits in its signer.toml.

        Its node is `wallet(other_name, watch=signer.descriptor, signer=signer.connect())`.
        """
        directory = self.directory / name
        if not directory.exists():
            setup.create(directory, _NOWHERE, plug_in(self, client=name)[0], mnemonic)
        self.signers.append(signer := SimSigner(self, directory))
        signer.set_limits(**limits)
        return signer

    def delegate(
        self,
        name: str = "delegate",
        *,
        url: str | None = None,
        batch_size: int = 256,
        **settings: int,
    ) -> SimDelegate:
        """A real delegate with a wallet of its own, and these `DelegateSettings`.

        With another's `url`, it answers there in that one's place.
        """
        from arknode.messages.delegate_server import DelegateSettings
        from arknode.sim.delegate import SimDelegate

        url = url or f"http://127.0.0.1:{7002 + len(self.servers)}"
        node = self.wallet(name, batch_size=batch_size)
        self.servers[url] = delegate = SimDelegate(node, url, DelegateSettings(**settings))
        return delegate

    def system(
        self,
        name: str,
        *,
        actors: Iterable[DurableActor],
        handlers: Mapping[type[Effect], Handler] | None = None,
        batch_size: int = 256,
    ) -> SimSystem:
        """Open a host's actors alone, as `host.System.open` would."""
        directory = self.directory / name
        process = SystemProcess(self, directory, tuple(actors), handlers or {}, batch_size)
        self.systems.append(process)
        self.settle()
        return SimSystem(process)

    def expect_dead_letters(self, address: str) -> None:
        """Those to this address, in which `*` stands for any text, do not fail the test."""
        self._expected_dead.append(address)

    def unexpected_dead_letters(self) -> list[DeadLetterInfo]:
        """Of every wallet and system, open or closed. The pytest plugin fails a test for these."""
        for process in self._everyone():
            process.note_dead_letters()
        return [
            letter
            for letters in self.noted_dead_letters.values()
            for letter in letters
            if not any(fnmatchcase(letter.address, wanted) for wanted in self._expected_dead)
        ]

    def forget(self, process: SteppedProcess) -> None:
        self.processes = [each for each in self.processes if each is not process]
        self.systems = [each for each in self.systems if each is not process]

    def _everyone(self) -> list[SteppedProcess]:
        return [*self.processes, *self.systems]

    def step(self) -> bool:
        """Give everything one small turn, with time standing still. False if nothing moved."""
        moved = False
        for process in self._everyone():
            moved |= process.commit()
            moved |= process.work()
            moved |= process.listen()
        return self.tick() or moved

    def tick(self) -> bool:
        """Let the operator and the miner do what is due."""
        deadline = self.devnet.next_deadline()
        if deadline is None or deadline > self.now:
            return False
        self.devnet.tick()
        return True

    def next_deadline(self) -> float | None:
        deadlines = [self.devnet.next_deadline(), *(p.next_deadline() for p in self._everyone())]
        return min((at for at in deadlines if at is not None), default=None)

    def settle(self) -> None:
        """Run until only the passing of time could move anything."""
        self.run_until(lambda: False, 0)

    def run(self, seconds: float) -> None:
        """Live through that much time, timer by timer."""
        self.run_until(lambda: False, seconds)

    def run_until(self, done: Callable[[], bool], timeout: float = 600) -> bool:
        end, steps = self.now + timeout, 0
        while not done():
            if self.step():
                if (steps := steps + 1) > MAX_STEPS:
                    raise RuntimeError(f"the world is still busy after {MAX_STEPS} steps")
                continue
            if self.now >= end:
                return False
            deadline = self.next_deadline()
            soonest = end if deadline is None else min(end, deadline)
            self.clock.advance(max(soonest - self.now, _LEAST_WAIT))
        return True

    def advance(self, seconds: float) -> None:
        """Skip idle time in a few blocks, then run what has become due."""
        self.devnet.advance(seconds)
        self.settle()
