"""Rounds, open and ended."""

from __future__ import annotations

from arknode.messages.round_state import Confirmed, InSession, Round
from arknode.storage.txn import Table, View

OPEN_ROUNDS = Table("state/round", Round)  # The round actors' own states.
ENDED_ROUNDS = Table("round_ended", Round)


def awaits_commitment(view: View, txid: str) -> bool:
    """Some round would be completed by it, and is not yet."""
    return any(
        txid in round.live and not isinstance(round.phase, Confirmed)
        for round in OPEN_ROUNDS.values(view)
    )


def is_in_batch(view: View) -> bool:
    return any(isinstance(round.phase, InSession) for round in OPEN_ROUNDS.values(view))
