"""Fee coins and the books: reserving what a child spends, and booking a child that confirms."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from arknode.actors.books import ledger, utxos
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.chain import Block
from arknode.messages.coins import Utxo
from arknode.messages.exit import EXIT, Child, Step
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import ACTIONS, OPEN, owned_by
from arknode.storage.exits import FEE_COINS, JOBS, STEPS
from arknode.storage.txn import View


def is_usable(view: View, outpoint: Outpoint, txid: str) -> bool:
    """By that step. A package may have no unconfirmed input but its anchor."""
    utxo = coins.UTXOS.get(view, outpoint)
    return bool(utxo and utxo.block and (not utxo.holder or FEE_COINS.get(view, outpoint) == txid))


def change_of(child: Child) -> Outpoint:
    return Outpoint.of(child.spend.txid, 0)


def hold(turn: Turn, step: Step) -> None:
    txn, holder = turn.txn, _open_payer(turn, step.payer)
    for outpoint in (coin.outpoint for child in step.children for coin in child.coins):
        utxo = coins.UTXOS.get(txn, outpoint)
        if utxo and (not utxo.holder or FEE_COINS.get(txn, outpoint) == step.standing.txid):
            utxos.reserve_for_fee(txn, outpoint, holder, step.standing.txid)


def hold_only(turn: Turn, wanted: Collection[str]) -> None:
    """Reserve the coins of every child that is out or about to be, and free all others."""
    txn = turn.txn
    live = {
        txid: step
        for txid, step in STEPS.items(txn)
        if step.children and not step.booked and (txid in wanted or step.own_child)
    }
    for outpoint, txid in FEE_COINS.items(txn):
        if txid not in live or not coins.UTXOS.has(txn, outpoint):
            utxos.release_from_fee(txn, Outpoint(outpoint))
    for step in live.values():
        hold(turn, step)


def book(turn: Turn, step: Step, child: Child, block: Block) -> Step:
    txn, draft = turn.txn, child.spend.draft
    held = (coins.UTXOS.get(txn, coin.outpoint) for coin in child.coins)
    taken = tuple(utxo for utxo in held if utxo)
    for utxo in taken:
        utxos.spend(txn, utxo.outpoint)
        utxos.release_from_fee(txn, utxo.outpoint)
    change = Utxo(change_of(child), draft.outputs[0].amount, child.change, block)
    utxos.add(txn, change)
    charge(turn, step.payer, draft.fee, change.amount - sum(utxo.amount for utxo in taken))
    return replace(step, booked=child.spend.txid, taken=taken)


def unbook(turn: Turn, step: Step, child: Child) -> Step:
    """A reorg has taken the child back. If its change has moved on, it can only be sent again."""
    txn, change = turn.txn, coins.UTXOS.get(turn.txn, change_of(child))
    if change is None or (change.holder and not FEE_COINS.has(txn, change.outpoint)):
        return step
    utxos.drop(txn, change.outpoint)
    utxos.release_from_fee(txn, change.outpoint)
    for utxo in step.taken:
        utxos.add(txn, replace(utxo, holder=""))
    refund = sum(utxo.amount for utxo in step.taken) - change.amount
    charge(turn, step.payer, -child.spend.draft.fee, refund)
    return replace(step, booked="", taken=())


def charge(turn: Turn, payer: str, fee: int, moved: int) -> None:
    """An exit that has ended takes no more costs, so they get a movement of their own."""
    action = ledger.get(turn.txn, _open_payer(turn, payer))
    if action.id == payer:
        job = JOBS.need(turn.txn, action.inputs[0])
        JOBS.put(turn.txn, job.outpoint, replace(job, paid=job.paid + fee, moved=job.moved + moved))
    else:
        ledger.record(turn, replace(action, fee=action.fee + fee, amount=action.amount + moved))


def close_leftovers(turn: Turn) -> None:
    """End each movement of left-over fees that has no child out any more."""
    txn = turn.txn
    holders = {coins.UTXOS.need(txn, outpoint).holder for outpoint in FEE_COINS.keys(txn)}
    for action in owned_by(txn, EXIT):
        if action.kind is not Kind.EXIT and action.id not in holders:
            if action.amount:
                ledger.finish(turn, action)
            else:
                ledger.cancel(turn, ledger.retract(turn, action))


def _open_payer(turn: Turn, payer: str) -> str:
    if OPEN.has(turn.txn, payer):
        return payer
    id = ledger.derived_id(f"fees of {payer}")
    if not OPEN.has(turn.txn, id):
        blank = Action(id, Kind.SPEND_ONCHAIN, int(turn.now), EXIT, automatic=True, origin=payer)
        action = replace(
            ACTIONS.get(turn.txn, id) or blank,
            stage=Stage.SUBMITTED,
            parked="a fee child to confirm",
            note=f"fees paid for exit {payer}",
        )
        ledger.revive(turn, action)
    return id
