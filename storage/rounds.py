"""Rounds, open and ended."""

from __future__ import annotations

from arknode.messages.round import Round
from arknode.storage.txn import Table, View

OPEN_ROUNDS = Table("state/round", Round)  # The round actors' own states.
ENDED_ROUNDS = Table("round_ended", Round)


def awaits_commitment(view: View, txid: str) -> bool:
    """Some round would be completed by it, and is not yet."""
    return any(
        attempt.txid == txid and not attempt.dead
        for round in OPEN_ROUNDS.values(view)
        if not round.adopted
        for attempt in round.attempts
    )


def is_in_batch(view: View) -> bool:
    return any(round.phase.in_session for round in OPEN_ROUNDS.values(view))
