"""A clock that nobody can set."""

from __future__ import annotations

import time

# `time.monotonic` stands still while Linux or macOS is suspended. These do not.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))


def steady() -> float:
    """Seconds from some moment that is the same for every process of this machine."""
    return time.monotonic() if _CLOCK is None else time.clock_gettime(_CLOCK)
