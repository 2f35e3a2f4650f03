"""Keeps each note for as long as the wallet's rounds need it to claim its value."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import Rank
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Finality, Kind, OperationEnded, Status
from arknode.messages.codec import Record
from arknode.messages.notes import NOTES, Redeem, Redemption, note_lock
from arknode.messages.runtime import Started
from arknode.messages.wallet import WALLET, Claim
from arknode.storage.notes import REDEMPTIONS, redemption_of


class Notes(DurableActor):
    kind = NOTES
    rank = Rank.STARTER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Redeem():
                return _redeem(turn, message)
            case OperationEnded(id):
                _erase(turn, ledger.get(turn.txn, id))
            case Started():
                pass  # Its rounds are resumed as the owners of its operations.
            case _:
                raise Unexpected(message)
        return None


def _redeem(turn: Turn, message: Redeem) -> Action:
    submit = message.submit
    assert isinstance(submit.request, Claim), "a note is claimed"
    outpoint = submit.request.vtxo.outpoint
    if known := redemption_of(turn.txn, outpoint):
        return known
    blank = Action(
        turn.fresh_id(),
        Kind.RECEIVE,
        int(turn.now),
        WALLET,
        label=submit.label,
        max_fee=submit.max_fee,
        note="from a note",
        paid_at=int(turn.now),
        finality=Finality.UNCONFIRMED,
        token=submit.token,
    )
    claim = replace(submit.request, lock=note_lock(outpoint))
    action = turn.call_for(WALLET, replace(submit, request=claim, under=blank), Action)
    if action.status is Status.FAILED and action.problem:
        raise action.problem.refusal()
    if not submit.dry_run:
        REDEMPTIONS.put(turn.txn, outpoint, Redemption(action.id, message.note))
        ledger.notify_at_end(turn, action.id)
    return action


def _erase(turn: Turn, action: Action) -> None:
    assert isinstance(action.request, Claim), "it watches only its own claims"
    outpoint = action.request.vtxo.outpoint
    row = REDEMPTIONS.get(turn.txn, outpoint)
    if row is None or row.action != action.id:
        return  # A later try has taken its place.
    if action.status is Status.PENDING:  # A reorg came before this mail did.
        ledger.notify_at_end(turn, action.id)
    elif action.status is Status.SUCCESSFUL:
        REDEMPTIONS.put(turn.txn, outpoint, replace(row, note=None))
    else:
        REDEMPTIONS.delete(turn.txn, outpoint)
