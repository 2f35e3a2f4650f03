"""The signers of a run: they die at random, and their owners approve what is held, in a while."""

from __future__ import annotations

import contextlib
import random
from collections import Counter
from collections.abc import Callable
from functools import partial

from arknode.adapters.transport import Reply, Request
from arknode.messages.codec import Record, decode
from arknode.messages.errors import NotFound
from arknode.messages.operator import Terms
from arknode.messages.runtime import Problem
from arknode.sim.signer import SimSigner
from arknode.sim.storm import StormyWorld

LIMITS = {"max_payment": 20_000, "max_per_day": 100_000, "seal_exports": True}
_DEATHS = 0.04


class ColdHost:
    def __init__(self, world: StormyWorld, name: str, seed: int, faults: Counter[str]) -> None:
        self._world, self._faults = world, faults
        self._rng = random.Random(f"signer {seed} {name}")
        self.signer: SimSigner = world.signer(f"{name}-signer", mnemonic=None, **LIMITS)
        self.stormy = False
        self.refusals: list[str] = []
        """An honest node should meet none."""
        self.current_terms: Callable[[], Terms | None] = lambda: None
        self._pinned: Terms | None = None
        self._noticed: set[str] = set()
        self._request = self.signer.request
        self.signer.request = self._serve  # type: ignore[method-assign]
        self.signer.after_answer = self._maybe_die

    def _serve(self, request: Request) -> Reply:
        self._maybe_die()
        if (terms := self.current_terms()) and terms != self._pinned:
            self.signer.pin(terms)
            self._pinned = terms
        reply = self._request(request)
        if isinstance(answer := decode(reply.body, Record), Problem):
            self.refusals += [] if answer.retry_after else [answer.message]
            for id in (held.id for held in self.signer.held() if held.id not in self._noticed):
                self._noticed.add(id)
                self._faults["signer_held"] += 1
                self._world.later(self._rng.choice((0, 1, 20)), partial(self._approve, id))
        return reply

    def _approve(self, id: str) -> None:
        self.signer.start()
        with contextlib.suppress(NotFound):
            self.signer.decide(id)

    def _maybe_die(self) -> None:
        if self.stormy and self.signer.home and self._rng.random() < _DEATHS:
            self._faults["signer_killed"] += 1
            self.signer.kill()
            self._world.later(self._rng.choice((0, 1, 5, 40, 200)), self.signer.start)
