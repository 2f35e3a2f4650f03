"""A real node with no threads: the world steps it, and can kill it between any two steps."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pykka

from arknode.actors.policy import Policy
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.scripts import current_lock
from arknode.adapters.arkade import ArkadeClient
from arknode.adapters.esplora import EsploraChain
from arknode.engine import wiring
from arknode.engine.link import Link, Predicate
from arknode.engine.outside import Outside
from arknode.engine.wiring import Extensions
from arknode.home import setup
from arknode.home.layout import open_store
from arknode.messages.codec import Record
from arknode.messages.coins import Purpose
from arknode.messages.errors import NotRunning, Timeout
from arknode.node import Node
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from arknode.sim.transport import Intercept, SimTransport
from arknode.storage.txn import View

if TYPE_CHECKING:
    from arknode.sim.world import World

FOREVER = 3600.0
"""Simulated seconds that a wait without a timeout lasts, so that a stuck test ends."""


class Process(Link):
    """One wallet's process, through any number of deaths."""

    runs_node = True

    def __init__(
        self, world: World, directory: Path, policy: Policy, batch_size: int, extensions: Extensions
    ) -> None:
        super().__init__(directory, open_store(directory))
        self.world, self.policy, self.batch_size = world, policy, batch_size
        self.extensions, self.flows = extensions, extensions.all_flows()
        self.intercept: Intercept | None = None
        """Sees each request and frame, to either server, and can spoil it."""
        self.effects: deque[Callable[[], None]] = deque()
        """Launched, and waiting for a worker."""
        self.commits = 0
        self.restarts = 0
        self.alive = False
        self.skew = 0.0
        """Seconds by which its clock is wrong."""
        self.on_start: Callable[[], None] = lambda: None
        self._crash: tuple[int, bool] | None = None
        self.seed = setup.read_seed(directory, None)
        self.start()

    def start(self) -> None:
        outside, self.transports = plug_in(
            self.world, lambda x: self.intercept and self.intercept(x), self.directory.name
        )
        self._outside = outside = replace(outside, time=lambda: self.world.now + self.skew)
        signer = setup.unlock(self.seed, self.store, outside)
        self.env = wiring.environment(self.store, outside, signer, self.policy)
        self.dispatcher = wiring.assemble(
            self.env,
            outside,
            lambda _, work: self.effects.append(work),
            self.extensions,
            self.batch_size,
        )
        self.dispatcher.wait = self._get
        self.dispatcher.start()
        self.alive = True
        self.on_start()

    def kill(self) -> None:
        """Everything that is not on disk is lost."""
        if self.alive:
            self.alive = False
            self.effects.clear()
            self._outside.close()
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
        return self.alive and self.transports[0].pump()

    def next_deadline(self) -> float | None:
        """By the world's clock."""
        deadline = self.dispatcher.next_deadline() if self.alive else None
        return None if deadline is None else deadline - self.now() + self.world.now

    def now(self, view: View | None = None) -> float:
        return self.env.clock()

    def is_running(self) -> bool:
        return self.alive

    def inside(self) -> tuple[Dispatcher, Policy]:
        return self.dispatcher, self.env.policy

    def ask(self, to: str, message: Record) -> Record | None:
        reply: Record | None = self._get(self.dispatcher.submit(to, message))
        return reply

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        done = self.world.run_until(
            lambda: self.holds(predicate), FOREVER if timeout is None else timeout
        )
        if not done and timeout is None:
            raise Timeout(f"still waiting after {FOREVER:g} simulated seconds")
        return done

    def close(self) -> None:
        self.kill()
        self.world.processes.remove(self)
        super().close()

    def _get(self, future: pykka.Future[Any]) -> Any:
        """Only this node steps, so that a test decides when the rest of the world does."""
        while True:
            try:
                return future.get(timeout=0)
            except pykka.Timeout:
                if not self.commit() and not self.world.run_until(self.commit, FOREVER):
                    raise NotRunning("the node never answered") from None


class SimNode(Node):
    """The whole public API, where waiting runs the world; and shortcuts for setting a scene."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.process = process

    def deposit(self, sats: int, *, onchain: bool = False) -> Outpoint:
        """Have the faucet pay the boarding address, or the on-chain wallet."""
        script = self.script(boarding=not onchain, onchain=onchain)
        outpoint = self.process.world.chain.fund(script, sats)
        self.process.world.settle()
        self.sync()
        return outpoint

    def grant(self, *amounts: int) -> list[Outpoint]:
        """Have the operator give it these VTXOs, in one real batch."""
        script = self.script()
        made = self.process.world.operator.grant([TxOut(amount, script) for amount in amounts])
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


def plug_in(
    world: World, intercept: Intercept | None = None, client: str = ""
) -> tuple[Outside, tuple[SimTransport, SimTransport]]:
    """Fresh connections and fresh randomness, as a new process would have."""
    to_operator = SimTransport(world.devnet, "", intercept, world.clock.now, client)
    to_chain = SimTransport(world.devnet, "/esplora", intercept, world.clock.now, client)
    rng = random.Random(world.rng.getrandbits(128))

    def close() -> None:
        to_operator.close()
        to_chain.close()

    operator, chain = ArkadeClient(to_operator), _Chain(to_chain)
    outside = Outside(operator, chain, close, world.clock.now, rng, rng.randbytes)
    return outside, (to_operator, to_chain)
