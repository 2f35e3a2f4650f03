"""Which file holds a wallet's keys: the seed, or in a watch-only wallet the descriptor."""

from __future__ import annotations

import os
from pathlib import Path

from arknode.home.layout import SEED

DESCRIPTOR = "descriptor.txt"


def is_watch_only(directory: Path) -> bool:
    return os.path.exists(directory / DESCRIPTOR) and not os.path.exists(directory / SEED)


def key_file(directory: Path) -> str:
    """It is written last, and no node starts without it."""
    return DESCRIPTOR if is_watch_only(directory) else SEED
