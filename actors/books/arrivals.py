"""Finding the movement that brought a coin in, be it news or found by a restore."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.books.holdings import receipt_id
from arknode.messages.actions import Action
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS
from arknode.storage.txn import View


def found_id(source: str) -> str:
    """Of the movement for a transaction, or one output, that this store learnt of afterwards."""
    return ledger.derived_id(f"elsewhere {source}")


def arrival(view: View, outpoint: Outpoint, made_by: str) -> Action | None:
    found = (ACTIONS.get(view, found_id(source)) for source in (outpoint, made_by))
    restored = (it for it in found if it and outpoint in it.outputs and not it.inputs)
    return ACTIONS.get(view, receipt_id(outpoint)) or next(restored, None)
