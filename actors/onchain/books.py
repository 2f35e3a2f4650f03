"""What each step of a transaction does to coins and history, always within one turn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from arknode.actors.books import ledger, utxos, watches
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.chain import Block
from arknode.messages.coins import Utxo
from arknode.messages.errors import Refused
from arknode.messages.onchain import (
    AWAITS_PSBT,
    FOREIGN,
    NEEDED_FOR_EXIT,
    ONCHAIN,
    Phase,
    Spend,
    Transacted,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import WALLET, Returned
from arknode.storage.backup import INHERITED
from arknode.storage.onchain import SPENDS, put_spend, remove_spend
from arknode.storage.txn import View

WAITS_FOR = {
    Phase.STAGED: AWAITS_PSBT,
    Phase.QUEUED: "its turn to be broadcast",
    Phase.TRIED: "the chain source to take the transaction",
    Phase.INTERNAL: "somebody else to broadcast the transaction",
    Phase.ACCEPTED: "the transaction to confirm",
}
_CANCELLING = "the transaction that takes its coins back for an exit to be final"
_STANDING = (Phase.INTERNAL, Phase.ACCEPTED, Phase.PROVEN)


def actions(view: View, spend: Spend) -> Iterator[Action]:
    return (ledger.get(view, id) for id in (spend.action, *spend.batched))


def advance(turn: Turn, spend: Spend, stage: Stage) -> None:
    put_spend(turn.txn, spend)
    for action in actions(turn.txn, spend):
        ledger.advance(turn, action.id, stage, spend.txid)


def wait(turn: Turn, spend: Spend, problem: Problem | None = None) -> None:
    """Store a phase that only time or another party can end."""
    put_spend(turn.txn, spend)
    waits_for = _CANCELLING if spend.cancels else WAITS_FOR[spend.phase]
    for action in actions(turn.txn, spend):
        ledger.reopen(turn, action, waits_for)
        ledger.park(turn, action.id, waits_for, problem)


def promote(turn: Turn, spend: Spend, block: Block | None = None) -> Spend:
    """Swap its inputs for its outputs, once; and note the block that those are in now.

    A fee child waits for its block: its parent may be a stranger's, who can still replace it.
    """
    if spend.order.lifts and not (block or spend.promoted):
        return spend
    if not spend.promoted:
        for utxo in spend.coins:
            utxos.spend(turn.txn, utxo.outpoint)
        for utxo in spend.own:
            utxos.add(turn.txn, utxo)
        spend = replace(spend, promoted=True)
        advance(turn, spend, Stage.COMMITTED)
        ledger.funds_moved(turn)
    for utxo in spend.own:
        utxos.place(turn.txn, utxo.outpoint, block)
    return spend


def confirm(turn: Turn, spend: Spend, block: Block | None) -> None:
    put_spend(turn.txn, replace(promote(turn, spend, block), phase=Phase.PROVEN, refusal=None))
    for action in actions(turn.txn, spend):
        if spend.cancels:
            ledger.park(turn, action.id, _CANCELLING)
        else:
            ledger.finish(turn, action)


def end_cancelled(turn: Turn, spend: Spend) -> None:
    """No payment can be made now. A failure costs nothing, so the fee gets its own movement."""
    action = ledger.get(turn.txn, spend.action)
    fee = Action(turn.fresh_id(), Kind.SPEND_ONCHAIN, int(turn.now), ONCHAIN, automatic=True)
    fee = replace(fee, amount=action.amount, fee=action.fee, change=action.change, txid=spend.txid)
    fee = replace(fee, inputs=action.inputs, outputs=action.outputs, raw_tx=action.raw_tx)
    note = f"it took back the coins of operation {action.id}, for the fees of an exit"
    ledger.finish(turn, replace(fee, stage=Stage.COMMITTED, origin=action.id, note=note))
    problem = Problem(
        NEEDED_FOR_EXIT, f"it was unsent, and {spend.txid} took its coins for an exit"
    )
    unpaid = replace(action, txid="", raw_tx=b"", outputs=(), change=0)
    ledger.fail(turn, unpaid, problem, signatures_void=True)


def close(turn: Turn, spend: Spend, problem: Problem | None = None) -> None:
    for own in (spend.own, *(version.own for version in spend.versions)):
        ledger.unclaim(turn, (utxo.outpoint for utxo in own))
    if spend.notify:
        turn.tell(spend.notify, Transacted(spend.action, problem))


def forget(turn: Turn, spend: Spend) -> None:
    remove_spend(turn.txn, spend.action)
    for txid in spend.txids:
        watches.forget(turn.txn, txid, ONCHAIN)


def reject(turn: Turn, spend: Spend, problem: Problem, *, dead: bool = False) -> None:
    """Give up a transaction and all that spend its outputs, children first.

    Unless the chain has proved it `dead`, one among them that the network has accepted, or
    that is the user's to broadcast, refuses the whole.
    """
    family = _children_first(turn.txn, spend)
    if not dead and (kept := next((one for one in family if one.phase in _STANDING), None)):
        how = "is yours to broadcast" if kept.phase is Phase.INTERNAL else "has been accepted"
        raise Refused(f"the transaction of operation {kept.action} {how}", "too_late")
    orphaned = Problem("parent_rejected", f"it spends {spend.txid}, and {problem.message}")
    for member in family:
        _undo(turn, member, problem if member.action == spend.action else orphaned, dead)
    if spend.promoted or dead:
        turn.tell(SCANNER, LookNow())  # A rival may have taken some of the coins that came back.


def _children_first(view: View, root: Spend) -> list[Spend]:
    children: dict[str, list[Spend]] = {}
    for spend in SPENDS.values(view) if root.promoted else ():
        if spend.phase is not Phase.DROPPED:
            for outpoint in ledger.get(view, spend.action).inputs:
                children.setdefault(outpoint.txid, []).append(spend)
    ordered: dict[str, Spend] = {}
    stack = [root]
    while stack:
        waiting = [one for one in children.get(stack[-1].txid, ()) if one.action not in ordered]
        if waiting:
            stack += waiting
        else:
            last = stack.pop()
            ordered[last.action] = last
    return list(ordered.values())


def _undo(turn: Turn, spend: Spend, problem: Problem, dead: bool) -> None:
    txn = turn.txn
    for utxo in spend.own if spend.promoted else ():
        withdraw(turn, utxo)
    for utxo in spend.coins:
        if utxo.lock.key == FOREIGN:  # Nothing else of ours can spend it.
            withdraw(turn, utxo)
        elif spend.promoted:
            utxos.revive(txn, utxo.outpoint)
    for action in actions(txn, spend):
        action = replace(ledger.reopen(turn, action, ""), raw_tx=b"")
        if action.stage is Stage.PREPARED:  # Its PSBT is out, so its key must not pay again.
            action = replace(action, stage=Stage.SUBMITTED)
        # A backup knows of no later replacement, so what beat this one may have paid as well.
        why = OUTCOME_UNKNOWN if INHERITED.has(txn, action.id) and spend.tries else problem
        ledger.fail(turn, action, why, signatures_void=True)
    close(turn, spend, problem)
    if dead or spend.phase in (Phase.PRICING, Phase.SIGNING):
        forget(turn, spend)
    else:
        dropped = Spend(spend.action, spend.order, Phase.DROPPED, txid=spend.txid)
        put_spend(txn, replace(dropped, versions=spend.versions))


def withdraw(turn: Turn, utxo: Utxo) -> None:
    held = utxos.drop(turn.txn, utxo.outpoint)
    if held and held.holder and ledger.get(turn.txn, held.holder).owner == WALLET:
        turn.tell(WALLET, Returned(held.holder, None, retry=True))  # It was waiting to board.
