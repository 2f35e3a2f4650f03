"""A host's actors alone, on simulated time."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.outbox import Executor, Handler
from arknode.api.system import System
from arknode.engine import standalone
from arknode.messages.runtime import Effect
from arknode.sim.process import SteppedProcess, Surroundings


class SystemProcess(SteppedProcess):
    def __init__(
        self,
        world: Surroundings,
        directory: Path,
        actors: Sequence[DurableActor],
        handlers: Mapping[type[Effect], Handler],
        batch_size: int,
    ) -> None:
        self._actors, self._handlers = actors, handlers
        standalone.prepare(directory, actors, handlers)
        store = standalone.open_marked(directory, world.clock.now, world.rng)
        super().__init__(world, directory, store, Policy(), batch_size)

    def _assemble(self, executor: Executor) -> Dispatcher:
        rng = random.Random(self.world.rng.getrandbits(128))
        parts = (self.store, self._actors, self._handlers, executor, self.now, rng)
        return Dispatcher(*parts, self.batch_size, steady=self.world.clock.now)


class SimSystem(System):
    """The whole of `System`, where waiting runs the world."""

    def __init__(self, process: SystemProcess) -> None:
        super().__init__(process)
        self.process = process
