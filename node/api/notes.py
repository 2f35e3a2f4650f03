"""Redeeming an operator's notes."""

from __future__ import annotations

from dataclasses import replace

from arknode.api import inputs
from arknode.api.errands import Errands
from arknode.api.inputs import Amount
from arknode.api.operation import Operation
from arknode.messages.actions import Action
from arknode.messages.notes import NOTES, LookUpNote, NoteListed, Redeem
from arknode.messages.wallet import Claim, Submit
from arknode.protocol.note import Note
from arknode.storage.notes import redemption_of


class Notes(Errands):
    def redeem(
        self,
        note: str,
        *,
        label: str = "",
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Turn a note into a VTXO, in a round. Keep the note until that has succeeded.

        It needs no key: the same note gives the same operation, unless that has failed.
        """
        with inputs.parsing():
            secret = Note.decode(note)
        cap = None if max_fee is None else inputs.sats(max_fee, "a fee cap", least=0)
        label = inputs.text(label, "a label")
        self._await_reconciling()
        with self._link.store.read() as view:
            if known := redemption_of(view, secret.outpoint):
                return Operation(self._link, known)
        row = self._query(LookUpNote(secret.outpoint, secret.amount), NoteListed).row
        # Tried first without the secret, so that a note that is refused never reaches the disk.
        trial = Submit(Claim(row), max_fee=cap, dry_run=True, label=label)
        action = self._ask(NOTES, Redeem(trial), Action)
        if not dry_run:
            action = self._ask(NOTES, Redeem(replace(trial, dry_run=False), secret), Action)
        return Operation(self._link, action)
