"""A wallet of 100,000 VTXOs, ten to a leaf of a real batch."""

from __future__ import annotations

from pathlib import Path

from bench import sizes
from bench.measure import Row


def run(scratch: Path) -> list[Row]:
    return sizes.compare(scratch, 100_000, per_leaf=10)
