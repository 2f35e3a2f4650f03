"""History for the transactions that this store did not make: another node's, or a lost one's.

Each transaction gets one movement, of what it gave us less what it took, so change is no income.
Its coins may be booked in any order, and history adds up to the balance after each of them.
But what it paid to a fresh address is a receipt of its own, so that it can be booked by address.
"""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.books.arrivals import found_id
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, find_own
from arknode.messages.actions import RESTORED, Action, Event, Finality, Kind, Stage, Status, netted
from arknode.messages.frozen import replace
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receipts import Judge
from arknode.messages.vtxo import RECEIPTS
from arknode.storage.actions import ACTIONS, HISTORY, SEQUENCES
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import IDENTITY, TERMS


def has_spent(view: View, txid: str) -> bool:
    """Whether that transaction is known to have taken a coin of ours."""
    movement = ACTIONS.get(view, found_id(txid))
    return bool(movement and movement.inputs)


def credit(turn: Turn, vtxo: IndexedVtxo, txid: str, past: bool, policy: Policy) -> None:
    movement, own = _open(turn, txid, past), find_own(turn.txn, vtxo.script)
    if past and own and own.lock.key.index and not movement.inputs:
        movement = replace(_open(turn, vtxo.outpoint, past), txid=txid, label=own.label)
    if past and own and not movement.inputs:
        movement = replace(movement, address=address_of(own.lock, IDENTITY.need(turn.txn).network))
        turn.tell(RECEIPTS, Judge((movement.id,)))
    if movement.restored and not movement.outputs:
        # Only an output tells when it happened, and so where in history it belongs.
        dated = replace(movement, created_at=min(vtxo.created_at, int(turn.now)))
        movement = ledger.record_found(turn, dated, moved=True)
    outputs, amount = (*movement.outputs, vtxo.outpoint), movement.amount + vtxo.amount
    movement = replace(movement, outputs=outputs, amount=amount, change=_gave(movement, vtxo))
    movement = replace(movement, assets=netted(movement.assets, came=vtxo.assets))
    _save(turn, movement, not vtxo.preconfirmed, policy)


def debit(turn: Turn, vtxo: IndexedVtxo, txid: str, past: bool, policy: Policy) -> None:
    movement = _open(turn, txid, past)
    if movement.restored and not movement.outputs:
        since = max(vtxo.created_at, movement.created_at if movement.inputs else 0)
        movement = replace(movement, created_at=min(since, int(turn.now)))
    inputs, amount = (*movement.inputs, vtxo.outpoint), movement.amount - vtxo.amount
    movement = replace(movement, inputs=inputs, amount=amount, change=_gave(movement))
    movement = replace(movement, address="", finality=Finality.NONE, settled_at=0)  # No receipt.
    movement = replace(movement, assets=netted(movement.assets, went=vtxo.assets))
    _save(turn, movement, txid != vtxo.ark_txid, policy)


def mark(view: View) -> int:
    return SEQUENCES.get(view, "action")


def announce(turn: Turn, since: int) -> None:
    """Tell of the spends booked since `mark`, now that their change is in. The past is silent."""
    for _, id in HISTORY.items(turn.txn, start=ordinal(since + 1)):
        spend = ledger.get(turn.txn, id)
        if spend.kind is Kind.SPENT_ELSEWHERE and id == found_id(spend.txid):
            event = Event(0, spend.kind.value, 0, id, spend.amount, "", "", spend.inputs)
            ledger.emit(turn, replace(event, assets=spend.assets))


def _open(turn: Turn, txid: str, past: bool) -> Action:
    new = Action(found_id(txid), Kind.SPENT_ELSEWHERE, int(turn.now), "", Status.SUCCESSFUL)
    new = replace(
        new, stage=Stage.COMMITTED, txid=txid, note=RESTORED if past else "", restored=past
    )
    return ACTIONS.get(turn.txn, new.id) or new


def _gave(movement: Action, output: IndexedVtxo | None = None) -> int:
    """The sum of its outputs so far, which a mere receipt keeps as its amount."""
    earlier = movement.change if movement.inputs else movement.amount
    return earlier + (output.amount if output else 0)


def _save(turn: Turn, movement: Action, on_chain: bool, policy: Policy) -> None:
    if movement.restored:
        kind = _kind(turn.txn, movement, on_chain, policy)
        movement = replace(movement, kind=kind, fee=-movement.amount if kind is Kind.REFRESH else 0)
    ledger.record_found(turn, movement if movement.inputs else replace(movement, change=0))


def _kind(view: View, movement: Action, on_chain: bool, policy: Policy) -> Kind:
    """The indexer does not say what a batch was joined for, so that is judged by the amounts."""
    if not movement.inputs:
        return Kind.RECEIVE
    if not on_chain:
        return Kind.SEND
    if not movement.outputs:
        return Kind.LEAVE
    if movement.amount > 0:
        return Kind.BOARD
    fee = 0 if TERMS.need(view).fees.is_free else policy.fee_cap(movement.change)
    return Kind.REFRESH if -movement.amount <= fee else Kind.SEND
