"""Putting a new file in place so that a crash leaves it whole or absent."""

from __future__ import annotations

import os
from pathlib import Path


def sync_directory(path: Path) -> None:
    """A new name survives a power cut only once its directory is synced."""
    if os.name != "posix":  # Windows cannot open a directory.
        return
    directory = os.open(path, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def own_like(path: Path, model: Path) -> None:
    """What root makes in a wallet must be the wallet's user's, or its node could not read it."""
    owner = model.stat()
    if path.stat().st_uid != owner.st_uid:
        os.chown(path, owner.st_uid, owner.st_gid)
