"""Redeeming notes. Only `Redeem` and `Redemption` hold a note's secret, and no `repr` shows it."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.coins import NO_KEY, CustomScript, Lock, Purpose
from arknode.messages.errands import Query
from arknode.messages.operator import IndexedVtxo
from arknode.messages.runtime import Lane
from arknode.messages.wallet import Submit
from arknode.protocol.note import Note, note_tree
from arknode.protocol.outpoint import Outpoint

NOTES = "ark.notes"


def note_lock(outpoint: Outpoint) -> Lock:
    """A note as the input of a round. No key opens it."""
    tree = note_tree(outpoint)
    custom = CustomScript(NOTES, tree.scripts, in_balance=False)
    return Lock(Purpose.VTXO, tree.output_script, NO_KEY, b"", custom=custom)


def is_note(lock: Lock) -> bool:
    return lock.custom is not None and lock.custom.template == NOTES


@record("ark.notes.look_up")
class LookUpNote(Query):
    """Answered with `NoteListed`, if the operator still owes that amount for it."""

    LANE = Lane.INDEXER

    outpoint: Outpoint
    amount: int


@record("ark.notes.listed")
class NoteListed(Record):
    row: IndexedVtxo


@record("ark.notes.redeem")
class Redeem(Record):
    """Answered with the `Action`: a new one, or the one that has or had the note in hand."""

    submit: Submit
    """Of a `Claim` of the note's row."""
    note: Note | None = None
    """A dry run needs none."""


@record("ark.notes.redemption")
class Redemption(Record):
    action: str
    note: Note | None
    """Kept only while that operation is pending."""
