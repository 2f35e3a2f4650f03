"""Retry schedules. tenacity computes them from stored attempt counts, and nothing sleeps."""

from __future__ import annotations

from tenacity import RetryCallState, Retrying, stop_after_attempt, stop_never, wait_exponential
from tenacity.stop import stop_base
from tenacity.wait import WaitBaseT

from arknode.messages.runtime import Retry


class Policy:
    def __init__(self, wait: WaitBaseT, stop: stop_base = stop_never) -> None:
        self._retrying = Retrying(wait=wait, stop=stop)
        self._wait, self._stop = wait, stop

    def delay(self, attempts: int) -> float:
        """Seconds to wait once that many attempts have failed."""
        return self._wait(self._after(attempts))

    def gives_up(self, attempts: int) -> bool:
        return self._stop(self._after(attempts))

    def _after(self, attempts: int) -> RetryCallState:
        state = RetryCallState(self._retrying, None, (), {})
        state.attempt_number = attempts
        return state


def backoff(first: float, cap: float, attempts: int | None = None, factor: float = 2) -> Policy:
    """Waits that grow by `factor` from `first` up to `cap`."""
    stop = stop_after_attempt(attempts) if attempts else stop_never
    return Policy(wait_exponential(multiplier=first, max=cap, exp_base=factor), stop)


def quadratic(cap: float) -> Policy:
    """Waits of 1, 4, 9 seconds and so on, up to `cap`."""
    return Policy(lambda state: min(state.attempt_number**2, cap))


FAILED_MAIL = backoff(1, 60, attempts=5)
FAILED_COMMIT = backoff(0.5, 10)
EFFECTS = {
    Retry.ONCE: backoff(0, 0, attempts=1),
    Retry.WHEN_TOLD: backoff(0, 0, attempts=1),
    Retry.BRIEFLY: backoff(0.2, 1, attempts=3),
    Retry.FOREVER: backoff(1, 60),
}
