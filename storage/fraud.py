"""The ancestors that the fraud watch follows, shared between the coins that descend from them."""

from __future__ import annotations

from arknode.messages.fraud import Watched
from arknode.storage.txn import Counters, Index, Table, View

WATCHED = Table("fraud_watched", Watched)
BELOW = Index("fraud_below")  # "txid child" and "txid outpoint": the references to an ancestor.
TOPS = Index("fraud_top")  # The first unconfirmed transaction of each path, to its key in TURNS.
TURNS = Index("fraud_turn")  # "round txid", so that the top inspected longest ago is first.
CHANGED = Index("fraud_changed")  # Coins that have come or gone since the last patrol.
ALARMS = Index("fraud_alarm")  # Watched transactions whose VTXOs are on chain.
ANSWERED = Counters("fraud_answered")  # An endangered coin, to 1 + the fee coins that it had.
GUARDED = Index("fraud_guarded")  # A coin with no actor, to the actor that answers for it.


def is_watching(view: View) -> bool:
    return not (WATCHED.is_empty(view) and CHANGED.is_empty(view))
