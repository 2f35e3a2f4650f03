"""Rounds, open and ended."""

from __future__ import annotations

from arknode.messages.round import Round
from arknode.storage.txn import Table

OPEN_ROUNDS = Table("state/round", Round)  # The round actors' own states.
ENDED_ROUNDS = Table("round_ended", Round)
