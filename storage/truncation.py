"""Telling a store that was cut short from a sound one whose last free pages were never written."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

from arknode.messages.errors import StoreError

_DAMAGED = 3
_WALK = f"""import lmdb, os, sys
try:
    env = lmdb.open(sys.argv[1], readonly=True, lib_version=0, map_size=int(sys.argv[2]))
    with env.begin() as txn: [len(value) for _, value in txn.cursor()]
    with open(os.devnull, "wb") as nowhere: env.copyfd(nowhere.fileno(), compact=True)
except (lmdb.CorruptedError, lmdb.InvalidError, lmdb.PageNotFoundError): sys.exit({_DAMAGED})
print("sound")"""


def check_length(file: Path, page_size: int, pages: int, map_size: int) -> None:
    size = file.stat().st_size
    if size < pages * page_size and (size % page_size or not _is_sound(file.parent, map_size)):
        raise truncated(file)


def truncated(file: Path) -> StoreError:
    return StoreError(
        f"{file} is truncated: put back a backup, or restore from the mnemonic in a new directory",
        "store_damaged",
    )


def _is_sound(path: Path, map_size: int) -> bool:
    """A cut file kills its reader, so another process reads it."""
    import subprocess

    trouble = b""
    with contextlib.suppress(OSError):
        command = [sys.executable or "", "-c", _WALK, str(path), str(map_size)]
        walk = subprocess.run(command, capture_output=True, check=False)
        if walk.stdout.startswith(b"sound"):
            return True
        if walk.returncode not in (0, 1):  # 1 is any other exception.
            return False
        trouble = walk.stderr.strip().rpartition(b"\n")[2]
    why = trouble.decode(errors="replace")[:200] or "it runs no Python"
    raise StoreError(f"cannot check the store at {path} with {sys.executable!r}: {why}")
