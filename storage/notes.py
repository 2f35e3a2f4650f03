"""The notes that are being redeemed, and those that were."""

from __future__ import annotations

from arknode.messages.actions import Action, Status
from arknode.messages.errors import Refused
from arknode.messages.notes import Redemption
from arknode.protocol.note import Note
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS
from arknode.storage.txn import Table, View

REDEMPTIONS = Table("ark.note_redemptions", Redemption)  # By the note's outpoint.


def redemption_of(view: View, outpoint: Outpoint) -> Action | None:
    """One that has failed does not count, so that the note can be tried again."""
    row = REDEMPTIONS.get(view, outpoint)
    action = ACTIONS.need(view, row.action) if row else None
    return action if action and action.status in (Status.PENDING, Status.SUCCESSFUL) else None


def stored_note(view: View, outpoint: Outpoint) -> Note:
    row = REDEMPTIONS.get(view, outpoint)
    if row is None or row.note is None:
        raise Refused("the node has erased the note: redeem it again", "note_erased")
    return row.note
