"""The commands of a swap that move its coins, or that write more than a line into the books."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, transfers
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Finality, Kind, PayRoute, Stage, Status
from arknode.messages.coins import CustomScript
from arknode.messages.errors import Refused
from arknode.messages.exit import EXIT, Exit, Target
from arknode.messages.lightning import LOCKUP, Claiming, Homing, Lockup, Receive, Swap
from arknode.messages.recovery import RECOVERY, Keep, MarkSpent
from arknode.messages.rotation import StartAction
from arknode.messages.round import Output
from arknode.messages.runtime import Problem
from arknode.messages.transfer import LeafInput, Plan
from arknode.messages.vtxo import Release
from arknode.messages.wallet import WALLET, Begin, Claim
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.vhtlc import Path
from arknode.storage.ancestry import ark_spender


def keep_funded(turn: Turn, swap: Swap, coin: Outpoint) -> None:
    turn.call(RECOVERY, Keep(coin, swap.deal.leaves, template=LOCKUP))
    payment = ledger.get(turn.txn, swap.operation)
    ledger.relay(turn, payment.outputs[1:], Release(payment.id), whole=False)
    ledger.park(turn, payment.id, "")
    ledger.funds_moved(turn)


def spend_home(turn: Turn, swap: Swap, id: str, coins: tuple[Lockup, ...], policy: Policy) -> None:
    keys, way = ((swap.own.owner, swap.own.key),), _way_home(swap)
    inputs = (
        LeafInput(each.outpoint, each.amount, way.leaves, way.leaf, keys, way.preimage)
        for each in coins
    )
    output = Output(sum(each.amount for each in coins), swap.own.script)
    action = ledger.revive(turn, _homing(turn, swap, id, output.amount, Finality.PRECONFIRMED))
    ledger.notify_at_end(turn, id)
    try:
        with turn.atomic():
            plan = Plan((), (output,), transfers.checkpoint_script(turn.txn, policy), (*inputs,))
            transfers.start(turn, action, plan, subject="refund" if swap.is_pay else "claim")
    except Refused as refusal:
        ledger.fail(turn, action, Problem.of(refusal))


def recover(turn: Turn, swap: Swap, id: str, coin: Lockup) -> None:
    """The wallet's `Answer` comes back under the operation's id."""
    assert coin.listed, "a round prices a coin by the indexer's row"
    lock = replace(
        swap.own,
        script=swap.deal.script,
        signer=swap.deal.contract.operator,
        custom=_way_home(swap),
        delegate=b"",
    )
    action = _homing(turn, swap, id, coin.amount, Finality.UNCONFIRMED)
    request = Claim(replace(coin.listed, amount=coin.amount), lock, swap.own.script)
    turn.ask(WALLET, StartAction(replace(action, owner=WALLET, request=request)), id)


def start_exit(turn: Turn, swap: Swap, coin: Outpoint) -> None:
    """The exit's `Answer` comes back under the coin's outpoint."""
    blank = Action(turn.fresh_id(), Kind.EXIT, int(turn.now), automatic=True, origin=swap.operation)
    turn.ask(EXIT, Begin(replace(blank, request=Exit((Target(coin, LOCKUP, swap.id),)))), coin)


def forget(turn: Turn, swap: Swap, coin: Lockup) -> None:
    row = coin.listed
    by = ark_spender(turn.txn, coin.outpoint) or (row and (row.ark_txid or row.settled_by))
    turn.call(RECOVERY, MarkSpent(coin.outpoint, by or f"swap {swap.id}"))


def succeed(turn: Turn, swap: Swap) -> None:
    ledger.finish(turn, replace(ledger.get(turn.txn, swap.operation), preimage=swap.preimage))


def fail(turn: Turn, swap: Swap, problem: Problem, refund: str) -> None:
    """A failure books nothing, so the lockup's cost goes on its refund's line, which it cancels."""
    payment = ledger.get(turn.txn, swap.operation)
    if refund:
        cost = Action(turn.fresh_id(), Kind.REFUND, int(turn.now), "", Status.SUCCESSFUL)
        cost = replace(cost, stage=Stage.COMMITTED, amount=payment.amount, txid=payment.txid)
        cost = replace(cost, origin=payment.id, label=payment.label, listed_under=refund)
        ledger.record_found(turn, replace(cost, note="the lockup that came back"))
        head = ledger.get(turn.txn, refund)
        if head.restored:  # Without its ancestry it was taken for income.
            head = ledger.record_found(turn, replace(head, kind=Kind.REFUND), moved=True)
        head = replace(head, listed_under=refund, origin=payment.id, label=payment.label)
        ledger.annotate(turn, replace(head, parts=(*head.parts, cost.id)))
    ledger.fail(turn, payment, problem, signatures_void=True)


def credit(turn: Turn, swap: Swap, id: str, gross: int) -> None:
    """Our own claim says as much itself."""
    action = ledger.get(turn.txn, id)
    if not action.gross:
        ledger.annotate(turn, action := replace(action, gross=gross))
        paid = replace(action, address=swap.address, finality=action.finality or Finality.SETTLED)
        ledger.tell_owner(turn, paid)


def _way_home(swap: Swap) -> CustomScript:
    leaves = swap.deal.leaves
    if swap.is_pay:
        return CustomScript(LOCKUP, leaves, False, leaves[Path.REFUND])
    return CustomScript(LOCKUP, leaves, False, leaves[Path.CLAIM], swap.secret)


def _homing(turn: Turn, swap: Swap, id: str, amount: int, finality: Finality) -> Action:
    action = Action(id, Kind.REFUND, int(turn.now), turn.address, request=Homing(swap.id))
    action = replace(action, amount=amount, automatic=True, route=PayRoute.LIGHTNING)
    if not isinstance(swap.request, Receive):
        return replace(action, origin=swap.operation)
    times = (each.listed.created_at for each in swap.lockups if each.listed)
    paid_at = min(max((swap.created_at, *times)), int(turn.now))
    action = replace(action, kind=Kind.RECEIVE, label=swap.request.label, key=swap.request.key)
    if isinstance(swap.phase, Claiming):
        fee = swap.deal.fee_of(amount)
        action = replace(action, fee=fee, gross=amount + fee)
    return replace(action, address=swap.address, paid_at=paid_at, finality=finality)
