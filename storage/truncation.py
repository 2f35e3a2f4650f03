"""Telling a store that was cut short from a sound one whose last free pages were never written."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from arknode.messages.errors import StoreError

_WALK = """import lmdb, os, sys
print("reading", flush=True)
env = lmdb.open(sys.argv[1], readonly=True, lib_version=0)
with env.begin() as txn: [len(value) for _, value in txn.cursor()]
with open(os.devnull, "wb") as nowhere: env.copyfd(nowhere.fileno(), compact=True)"""


def check_length(file: Path, page_size: int, pages: int) -> None:
    size, claimed = file.stat().st_size, pages * page_size
    if size >= claimed:
        return
    if size % page_size or not _survives_reading(file.parent):
        raise truncated(file)
    if hasattr(os, "posix_fallocate"):  # It overwrites nothing, so it is safe beside a writer.
        with contextlib.suppress(OSError), file.open("r+b") as opened:
            os.posix_fallocate(opened.fileno(), 0, claimed)


def truncated(file: Path) -> StoreError:
    return StoreError(
        f"{file} is truncated: put back a backup, or restore from the mnemonic in a new directory",
        "store_damaged",
    )


def _survives_reading(path: Path) -> bool:
    """A cut file kills its reader, so another process reads it."""
    import subprocess

    with contextlib.suppress(OSError):
        command = [sys.executable or "", "-c", _WALK, str(path)]
        walk = subprocess.run(command, capture_output=True, check=False)
        if walk.stdout.startswith(b"reading"):
            return walk.returncode == 0
    raise StoreError(
        f"the store at {path} needs a check in another Python process, which {sys.executable!r} "
        "does not give: run `arknode balance` on this wallet once"
    )
