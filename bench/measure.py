"""Timing cases side by side, and the rows that compare them."""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Step = Callable[[], int]
"""Does some work, and returns how many operations it finished."""
Clock = Callable[[], float]


@dataclass(frozen=True)
class Row:
    """`ours` over `peer` must reach `target`, or with `at_most`, stay within it."""

    name: str
    ours: float
    peer: float
    target: float
    unit: str = "/s"
    at_most: bool = False

    @property
    def ratio(self) -> float:
        return self.ours / self.peer

    @property
    def met(self) -> bool:
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target


@dataclass
class Spent:
    """What some operations took: seconds of waiting, and of their own and the operator's CPU."""

    operations: int = 0
    seconds: float = 0
    cpu: float = 0
    operator_cpu: float = 0

    @property
    def rate(self) -> float:
        return self.operations / self.seconds


@contextlib.contextmanager
def spending(cpu: Clock, operator_cpu: Clock) -> Iterator[Spent]:
    """The block counts its `operations`."""
    spent = Spent()
    before, start = (operator_cpu(), cpu()), time.perf_counter()
    yield spent
    spent.seconds = time.perf_counter() - start
    spent.cpu, spent.operator_cpu = cpu() - before[1], operator_cpu() - before[0]


def note_cpu(work: str, cases: Mapping[str, Sequence[Spent]]) -> None:
    parts = []
    for name, spents in cases.items():
        scale = 1000 / sum(each.operations for each in spents)
        own, other = sum(each.cpu for each in spents), sum(each.operator_cpu for each in spents)
        parts.append(f"{name} {own * scale:.2f} (operator {other * scale:.2f})")
    note(f"ms of CPU for {work}: {', '.join(parts)}")


def note(text: str) -> None:
    """A figure that has no peer."""
    print(text, flush=True)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleave(
    cases: Mapping[str, Step], rounds: int = 11, seconds: float = 0.2
) -> dict[str, float]:
    """Each case's median rate a second. They take turns, so a busy machine slows all alike."""
    for step in cases.values():
        step()
    slices = [{name: _rate(step, seconds) for name, step in cases.items()} for _ in range(rounds)]
    return {name: statistics.median(rates[name] for rates in slices) for name in cases}


def _rate(step: Step, seconds: float) -> float:
    start, operations, elapsed = time.perf_counter(), 0, 0.0
    while elapsed < seconds:
        operations += step()
        elapsed = time.perf_counter() - start
    return operations / elapsed


def resident(pid: int | str = "self") -> float:
    """A process's megabytes, less the store's mapped pages. Only Linux tells; elsewhere zero."""
    status = Path(f"/proc/{pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e6
