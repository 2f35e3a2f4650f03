"""The sign of life that a node leaves for other processes. It is never synced."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from arknode.storage.steady import steady

FILE = "node.pulse"
BEAT_SECONDS = 2
FROZEN_SECONDS = 15
_SIZE = 4096
"""It is always overwritten whole and in place, which works on a full disk too."""


class Pulse(NamedTuple):
    silence: float = 0.0
    """Seconds since the node last showed that it works."""
    trouble: str = ""
    """Why it could not write to its store then."""
    pid: int = 0

    @property
    def is_frozen(self) -> bool:
        return self.silence > FROZEN_SECONDS

    @property
    def complaint(self) -> str:
        return (
            f"the node in process {self.pid} has done nothing for {self.silence:.0f} s: if it is "
            "suspended, resume it (`kill -CONT`); else kill it and start it again"
        )


class Heart:
    """For the holder of the directory's lock."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / FILE
        self._at, self._trouble = steady(), ""
        self._write()

    def beat(self, trouble: str = "") -> None:
        if steady() - self._at >= BEAT_SECONDS or trouble != self._trouble:
            self._at, self._trouble = steady(), trouble
            self._write()

    def pulse(self) -> Pulse:
        return Pulse(steady() - self._at, self._trouble, os.getpid())

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _write(self) -> None:
        text = json.dumps([self._at, time.time(), self._trouble[:300], os.getpid()])
        with contextlib.suppress(OSError):  # Others then call the node frozen, which errs safely.
            file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(file, text.encode().ljust(_SIZE))
            finally:
                os.close(file)


def read_pulse(directory: Path) -> Pulse:
    """Of the process that holds the lock. One of release 0.1.0 leaves none, and counts as well."""
    for _ in range(3):  # A read may meet a write half way.
        with contextlib.suppress(OSError, ValueError, TypeError):
            at, wall, trouble, pid = json.loads((directory / FILE).read_bytes())
            # A container may have a steady clock of its own, and the host's may have stepped.
            return Pulse(min(abs(steady() - at), abs(time.time() - wall)), trouble, pid)
    return Pulse()
