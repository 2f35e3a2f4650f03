"""The indexer's claims that wait to be verified."""

from __future__ import annotations

from arknode.messages.receiver import Incoming, WatchedScript
from arknode.storage.txn import Index, Table, View

INCOMING = Table("incoming", Incoming)  # What the indexer says of our coins, until it is verified.
UNSUBSCRIBED = Index("unsubscribed")  # New scripts that wait to be added to the stream.
INCOMING_DUE = Index("incoming_due")  # "second outpoint".
INCOMING_SETTLED = Index("incoming_settled")  # "commitment outpoint", for claims of a forfeit.
PROVEN_FORFEITS = Index("proven_forfeits")  # "commitment outpoint", where a flow has the proof.
CONTRACTS = Table("contract", WatchedScript)  # By script, for those of a flow's own.


def watch_on(view: View, script: bytes) -> WatchedScript | None:
    return CONTRACTS.get(view, script.hex()) if len(script) == 34 else None
