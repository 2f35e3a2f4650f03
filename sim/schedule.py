"""A run as plain data: drawn from a seed, printable, and still meaningful with steps removed."""

from __future__ import annotations

import contextlib
import difflib
import enum
import random
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from arknode.devnet.profile import PROFILES

MAX_WALLETS = 8


class Ending(enum.StrEnum):
    SETTLE = "settle"
    """The faults heal, and everything must finish."""
    EXIT = "exit"
    """After that the operator disappears, and every wallet must exit."""
    FRAUD = "fraud"
    """Likewise, but first a former owner publishes a coin that they spent, and tries to take it."""
    SUDDEN_EXIT = "sudden_exit"
    """The operator disappears in the middle of whatever is going on."""
    DESERTED = "deserted"
    """Likewise, but the users do nothing until the last deadline has passed."""


_ENDINGS = {
    Ending.SETTLE: 76,
    Ending.EXIT: 3,
    Ending.FRAUD: 4,
    Ending.SUDDEN_EXIT: 5,
    Ending.DESERTED: 12,
}


@dataclass(frozen=True, slots=True)
class Step:
    kind: str
    wallet: int
    seed: int
    """Decides its amounts and durations, so that it does the same whatever came before."""


@dataclass(frozen=True, slots=True)
class Schedule:
    seed: int
    """Decides the keys, the operator's terms and the order of concurrent work."""
    wallets: int
    steps: tuple[Step, ...]
    ending: Ending = Ending.SETTLE
    operations: int = 0
    """How many were drawn, which with the seed gives back the unshrunk schedule."""
    like: str | None = None
    """The public network whose conditions hold throughout, under the faults."""
    signers: bool = False
    """Every other wallet is watch-only, with a validating signer that is killed at times."""

    @classmethod
    def draw(
        cls, seed: int, operations: int, workload: Mapping[str, float], faults: Mapping[str, float]
    ) -> Self:
        """Each run leaves out some kinds of step, so that the rest are not drowned."""
        rng = random.Random(f"schedule {seed}")
        wallets, fault_rate = rng.choice((2, 2, 3)), rng.choice((0.05, 0.2, 0.35, 0.5))
        (ending,) = rng.choices(list(_ENDINGS), list(_ENDINGS.values()))
        doing = {kind: weight for kind, weight in workload.items() if rng.random() < 0.65}
        breaking = {kind: weight for kind, weight in faults.items() if rng.random() < 0.5}
        steps, left = [], operations
        while left:
            is_fault = bool(breaking) and rng.random() < fault_rate
            table = breaking if is_fault else doing or workload
            (kind,) = rng.choices(list(table), list(table.values()))
            steps.append(Step(kind, rng.randrange(wallets), rng.getrandbits(32)))
            left -= not is_fault
        return cls(seed, wallets, tuple(steps), ending, operations, signers=seed % 4 == 3)

    def as_json(self) -> dict[str, Any]:
        steps = [[step.kind, step.wallet, step.seed] for step in self.steps]
        return {**asdict(self), "steps": steps, "ending": self.ending.value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        _check_keys(data, [each.name for each in fields(cls)])
        if not isinstance(data["steps"], list | tuple):
            raise ValueError("steps must be a list")
        steps = tuple(_step(number, step) for number, step in enumerate(data["steps"], 1))
        wallets, ending = _whole("wallets", data["wallets"]), data.get("ending", Ending.SETTLE)
        if not 1 <= wallets <= MAX_WALLETS:
            raise ValueError(f"a run has from 1 to {MAX_WALLETS} wallets")
        if ending not in list(Ending):
            raise ValueError(f"ending must be one of {', '.join(Ending)}, not {ending!r}")
        operations = _whole("operations", data.get("operations", 0))
        if (like := data.get("like")) not in (None, *PROFILES):
            raise ValueError(f"like must be one of {', '.join(PROFILES)}, not {like!r}")
        if not isinstance(signers := data.get("signers", False), bool):
            raise ValueError("signers must be true or false")
        seed = _whole("seed", data["seed"])
        return cls(seed, wallets, steps, Ending(ending), operations, like, signers)


def like_of(seed: int) -> str | None:
    """Mainnet for one of each two seeds; drawn, so as to be tied to nothing else that they pick."""
    return "mainnet" if random.Random(f"like {seed // 2}").getrandbits(1) == seed % 2 else None


def _check_keys(data: object, known: list[str]) -> None:
    """Other keys may hold notes, but a misspelt one would quietly play another run."""
    if not isinstance(data, Mapping):
        raise ValueError("it must be an object with seed, wallets and steps")
    absent = [name for name in known if name not in data]
    for key in (key for key in data if key not in known):
        for meant in difflib.get_close_matches(key.lower(), absent, cutoff=0.8):
            raise ValueError(f"unknown key {key!r}: did you mean {meant!r}?")
    if missing := [name for name in ("seed", "wallets", "steps") if name in absent]:
        raise ValueError(f"it lacks {' and '.join(missing)}")


def _step(number: int, step: object) -> Step:
    match step:
        case [kind, wallet, seed]:
            name = f"step {number}'s"
            return Step(str(kind), _whole(f"{name} wallet", wallet), _whole(f"{name} seed", seed))
    raise ValueError(f"step {number} must be [kind, wallet, seed], not {step!r}")


def _whole(name: str, value: Any) -> int:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str) or int(value) == value:
            return int(value)
    raise ValueError(f"{name} must be a whole number, not {value!r}")
