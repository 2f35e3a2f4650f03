"""The CPU time and memory that a parser may spend on an input of a given length."""

import signal
import time
import tracemalloc
from contextlib import contextmanager
from dataclasses import dataclass

# Tracing allocations slows a parser several times over, and these allow for that.
BASE_SECONDS, SECONDS_PER_BYTE = 0.5, 40e-6
BASE_BYTES, BYTES_PER_BYTE = 4 << 20, 150


class _Overspent(BaseException):
    """Not an `Exception`, which a parser may catch."""


@dataclass
class Cost:
    seconds: float = 0
    peak: int = 0


@contextmanager
def bounded(length, worst, spare_bytes=0):
    """Fail if the block costs too much, and raise `worst` to what it did cost.

    It is watched as it runs, or a runaway parser would take the machine with it.
    """
    seconds = BASE_SECONDS + SECONDS_PER_BYTE * length
    peak = BASE_BYTES + spare_bytes + BYTES_PER_BYTE * length

    def spent():
        return Cost(time.process_time() - started, tracemalloc.get_traced_memory()[1])

    def check(*_):
        if (cost := spent()).seconds > seconds or cost.peak > peak:
            raise _Overspent(f"{cost} for {length} bytes")

    handler, started = signal.signal(signal.SIGPROF, check), time.process_time()
    tracemalloc.start()
    try:
        try:
            signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        check()
    except _Overspent as error:
        raise AssertionError(f"too costly: {error}") from error
    finally:
        cost = spent()
        tracemalloc.stop()
        signal.signal(signal.SIGPROF, handler)
        worst.seconds, worst.peak = max(worst.seconds, cost.seconds), max(worst.peak, cost.peak)
