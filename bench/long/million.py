"""A wallet of 1,000,000 VTXOs. A hundred share a leaf, or the operator would need 13 GB."""

from __future__ import annotations

from pathlib import Path

from bench import sizes
from bench.measure import Row, note


def run(scratch: Path) -> list[Row]:
    # The heap limit is for 100,000.
    *times, heap = sizes.compare(scratch, 1_000_000, per_leaf=100)
    note(f"{heap.name}: {heap.ours:.0f} MB")
    return times
