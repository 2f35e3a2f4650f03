"""A real wallet's node on simulated time, plugged into the world's operator and chain."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from arknode.actors.effects.environment import Signer
from arknode.actors.policy import Policy
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.outbox import Executor
from arknode.actors.scripts import current_lock
from arknode.adapters.arkade import ArkadeClient
from arknode.adapters.esplora import EsploraChain
from arknode.adapters.keyfile import Seed
from arknode.adapters.services import Services
from arknode.adapters.url import BaseUrl
from arknode.devnet import wire
from arknode.engine import wiring
from arknode.engine.mirroring import Mirroring, MirrorSettings
from arknode.engine.outside import Outside
from arknode.engine.wiring import Extensions
from arknode.home import setup
from arknode.home.layout import open_store
from arknode.messages.coins import Purpose
from arknode.messages.scanner import SCANNER, LookNow
from arknode.node import Node
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from arknode.sim.process import SteppedProcess, Surroundings
from arknode.sim.transport import Intercept, SimTransport
from arknode.storage.txn import View


class Process(SteppedProcess):
    """One wallet's process."""

    def __init__(
        self,
        world: Surroundings,
        directory: Path,
        policy: Policy,
        batch_size: int,
        extensions: Extensions,
        passphrase: str | None = None,
        mirror: MirrorSettings | None = None,
        signer: Signer | None = None,
    ) -> None:
        self._signer = signer
        self.mirror = mirror
        """As its next start will have it."""
        self.mirror_hangs = False
        """While this is set, the mirror's worker does not return."""
        self.extensions, self.flows = extensions, extensions.all_flows()
        self.intercept: Intercept | None = None
        """Sees each request and frame, to any server, and can spoil it."""
        self.keys = setup.read_keys(directory, passphrase)
        super().__init__(world, directory, open_store(directory), policy, batch_size)

    @property
    def seed(self) -> Seed:
        assert isinstance(self.keys, Seed), "a watch-only wallet has none"
        return self.keys

    def _assemble(self, executor: Executor) -> Dispatcher:
        outside, self.transports = plug_in(
            self.world, lambda x: self.intercept and self.intercept(x), self.directory.name
        )
        self._outside = outside = replace(outside, time=lambda: self.world.now + self.skew)
        signer = setup.unlock(self.keys, self.store, outside, self._signer)
        self.env = wiring.environment(self.store, outside, signer, self.policy)
        passes: deque[Callable[[], None]] = deque()
        self._mirror_passes = passes
        self.mirroring: Mirroring | None = None
        if self.mirror:
            self.mirroring = Mirroring(
                self.directory, self.store, self.mirror, self.flows, lambda _, w: passes.append(w)
            )
        return wiring.assemble(
            self.env, outside, executor, self.extensions, self.batch_size, self.mirroring
        )

    def work(self) -> bool:
        """Effects go before the mirror, so only waiting keeps one behind it."""
        return super().work() or self.work_on_mirror()

    def work_on_mirror(self) -> bool:
        if self.mirror_hangs or not (self.alive and self._mirror_passes):
            return False
        self._mirror_passes.popleft()()
        return True

    def close(self) -> None:
        if self.alive and self.mirroring:
            self.mirroring.finish(self.work_on_mirror)
        super().close()

    def kill(self) -> None:
        if self.alive:
            self._outside.close()
        super().kill()

    def poll_chain(self) -> None:
        """As its timer would."""
        self.dispatcher.submit(SCANNER, LookNow(), wants_reply=False)

    def listen(self) -> bool:
        return self.alive and self.transports[0].pump()

    def now(self, view: View | None = None) -> float:
        return self.env.clock()

    def inside(self) -> tuple[Dispatcher, Policy]:
        return self.dispatcher, self.env.policy


class SimNode(Node):
    """The whole public API, where waiting runs the world; and shortcuts for setting a scene."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.process = process

    def deposit(self, sats: int, *, onchain: bool = False) -> Outpoint:
        """Have the faucet pay the boarding address, or the on-chain wallet."""
        script = self.script(boarding=not onchain, onchain=onchain)
        outpoint = self.process.world.devnet.chain.fund(script, sats)
        self.process.world.settle()
        self.sync()
        return outpoint

    def grant(self, *amounts: int) -> list[Outpoint]:
        """Have the operator give it these VTXOs, in one real batch."""
        script = self.script()
        made = self.process.world.devnet.operator.grant(
            [TxOut(amount, script) for amount in amounts]
        )
        self.sync()
        return [vtxo.outpoint for vtxo in made]

    def script(self, *, boarding: bool = False, onchain: bool = False) -> bytes:
        """The output script of `address`."""
        purpose = Purpose.BOARDING if boarding else Purpose.ONCHAIN if onchain else Purpose.VTXO
        with self.process.store.read() as view:
            return current_lock(view, purpose).script


class _Chain(EsploraChain):
    def clock(self) -> None:
        """The simulated time is the system's here, and adopting it would undo any skew."""


class _Host:
    """The world's server at that origin. For any other host, the devnet answers."""

    def __init__(self, world: Surroundings, url: BaseUrl) -> None:
        self._world, self._origin = world, str(url.origin).rstrip("/")

    def handle(self, request: wire.Request) -> wire.Response | wire.Stream:
        return self._world.servers.get(self._origin, self._world.devnet).handle(request)


def plug_in(
    world: Surroundings, intercept: Intercept | None = None, client: str = ""
) -> tuple[Outside, tuple[SimTransport, SimTransport]]:
    """Fresh connections and fresh randomness, as a new process would have."""
    to_operator = SimTransport(world.devnet, "", intercept, world.clock.now, client)
    to_chain = SimTransport(world.devnet, "/esplora", intercept, world.clock.now, client)
    rng = random.Random(world.rng.getrandbits(128))

    def connect(url: str) -> SimTransport:
        base = BaseUrl.parse(url)
        return SimTransport(_Host(world, base), base.prefix, intercept, world.clock.now, client)

    services = Services(connect, simulated=True)

    def close() -> None:
        services.close()
        to_operator.close()
        to_chain.close()

    operator, chain = ArkadeClient(to_operator), _Chain(to_chain)
    now = world.clock.now
    outside = Outside(operator, chain, close, now, rng, rng.randbytes, now, services)
    return outside, (to_operator, to_chain)
