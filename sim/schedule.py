"""A run as plain data: drawn from a seed, printable, and still meaningful with steps removed."""

from __future__ import annotations

import random
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Step:
    kind: str
    wallet: int
    seed: int
    """Decides its amounts and durations, so that it does the same whatever came before."""


@dataclass(frozen=True, slots=True)
class Schedule:
    seed: int
    """Decides the keys, the operator's terms, the ending and the order of concurrent work."""
    wallets: int
    steps: tuple[Step, ...]
    operations: int = 0
    """How many were drawn, which with the seed gives back the unshrunk schedule."""

    @classmethod
    def draw(
        cls, seed: int, operations: int, workload: Mapping[str, int], faults: Mapping[str, int]
    ) -> Self:
        """Each run leaves out some kinds of step, so that the rest are not drowned."""
        rng = random.Random(f"schedule {seed}")
        wallets, fault_rate = rng.randint(2, 3), rng.choice((0.05, 0.2, 0.35, 0.5))
        doing = {kind: weight for kind, weight in workload.items() if rng.random() < 0.8}
        breaking = {kind: weight for kind, weight in faults.items() if rng.random() < 0.5}
        steps, left = [], operations
        while left:
            is_fault = bool(breaking) and rng.random() < fault_rate
            table = breaking if is_fault else doing or workload
            (kind,) = rng.choices(list(table), list(table.values()))
            steps.append(Step(kind, rng.randrange(wallets), rng.getrandbits(32)))
            left -= not is_fault
        return cls(seed, wallets, tuple(steps), operations)

    def as_json(self) -> dict[str, Any]:
        steps = [[step.kind, step.wallet, step.seed] for step in self.steps]
        return {**asdict(self), "steps": steps}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        steps = tuple(Step(kind, int(wallet), int(seed)) for kind, wallet, seed in data["steps"])
        return cls(int(data["seed"]), int(data["wallets"]), steps, int(data.get("operations", 0)))
