"""Taking in what the chain shows of each ancestor and of its fee child."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors.books import ledger, utxos, watches
from arknode.actors.exit import fees
from arknode.actors.runtime.turn import Turn
from arknode.messages.chain import Block, Header
from arknode.messages.exit import Standing, Step
from arknode.storage.exits import FINAL_STEPS, STEPS


def take_in(turn: Turn, standings: Sequence[Standing], tip: Header) -> None:
    txn, known = turn.txn, dict(STEPS.items(turn.txn))
    steps = [_updated(known.get(new.txid) or Step(new), new, tip) for new in standings]
    # One child spends the change of another, so they are undone newest first, and booked oldest.
    steps.sort(key=lambda step: -_age(step, step.booked))
    steps = [_undo(turn, step) for step in steps]
    steps.sort(key=lambda step: _age(step, step.standing.child.txid if step.standing.child else ""))
    for step in (_book(turn, step) for step in steps):
        standing = step.standing
        # A child is never in an earlier block than its parent.
        if watches.declared_final(turn, standing.child if step.own_child else standing.sighting):
            _drop(turn, step)
            kept = (step.own_child,) if step.own_child else ()
            FINAL_STEPS.put(txn, standing.txid, replace(step, children=kept, refusal=None))
        elif step != known.get(standing.txid):
            STEPS.put(txn, standing.txid, step)
    seen = {standing.txid for standing in standings}
    for txid, step in known.items():
        if txid not in seen:
            _drop(turn, step)


def doubt(turn: Turn, since: int) -> None:
    """After a deep reorg, follow again the ancestors that were final from that height on."""
    for txid, step in FINAL_STEPS.items(turn.txn):
        if step.standing.block and step.standing.block.height >= since:
            FINAL_STEPS.delete(turn.txn, txid)
            STEPS.put(turn.txn, txid, step)
            ledger.claim(turn, map(fees.change_of, step.children))


def forget_unwanted(turn: Turn, needed: set[str]) -> None:
    """An ancestor that no job needs is followed only while a child of ours may pay for it."""
    for txid, step in STEPS.items(turn.txn):
        if step.children and txid not in needed and not (step.booked or step.standing.sighting):
            _drop(turn, step)


def _updated(step: Step, new: Standing, tip: Header) -> Step:
    offered = new.child is not None and new.child != step.standing.child
    return replace(step, standing=new, offered_at=tip.block.height if offered else step.offered_at)


def _age(step: Step, child_txid: str) -> int:
    child = step.child(child_txid)
    return child.spend.height if child else 0


def _child_block(step: Step) -> Block | None:
    return step.standing.child.block if step.standing.child and step.own_child else None


def _undo(turn: Turn, step: Step) -> Step:
    booked = step.child(step.booked)
    if booked and not (step.own_child is booked and _child_block(step)):
        return fees.unbook(turn, step, booked)
    return step


def _book(turn: Turn, step: Step) -> Step:
    child, block = step.own_child, _child_block(step)
    if child is None or block is None:
        return step
    if not step.booked:
        return fees.book(turn, step, child, block)
    utxos.place(turn.txn, fees.change_of(child), block)
    return step


def _drop(turn: Turn, step: Step) -> None:
    """Should a forgotten child confirm after all, the wallet books its coins and its change."""
    STEPS.delete(turn.txn, step.standing.txid)
    ledger.unclaim(turn, map(fees.change_of, step.children))
