"""How soon an operation may sign for yet another transaction of the operator's."""

from __future__ import annotations

PROMPT_ATTEMPTS = 16
HOUR = 3600


def next_attempt_at(began: int, attempts: int) -> int:
    """Each attempt stays stored and watched, so every two more must wait twice as long.

    That makes some forty in a year, and never shuts out an operator that recovers.
    """
    if attempts < PROMPT_ATTEMPTS:
        return 0
    return began + int(HOUR * 2 ** (min(attempts - PROMPT_ATTEMPTS, 64) / 2))
