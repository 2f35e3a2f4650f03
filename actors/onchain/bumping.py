"""Raising a fee: which transaction takes the rise, and whether by a replacement or a child."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from arknode.actors.books import addresses, ledger
from arknode.actors.effects.chain_reading import no_fee_rate
from arknode.actors.onchain import planning, sending, starting, versions
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.bump import Bump, Weigh
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import FeeTooHigh, FundsLocked, Refused
from arknode.messages.onchain import FOREIGN, Broadcast, Hasten, Order, Phase, Sign, Spend
from arknode.messages.runtime import Problem
from arknode.protocol.bump import Family, paid_by_payee, paid_from_change
from arknode.protocol.exit import INCREMENTAL_RATE
from arknode.protocol.onchain import Draft
from arknode.protocol.tx import Tx, TxOut, total
from arknode.storage.coins import UTXOS
from arknode.storage.exits import fee_coins
from arknode.storage.onchain import (
    SPENDS,
    awaited_coins,
    is_built_on,
    last_seen,
    spend_with,
    spends_in,
)
from arknode.storage.txn import View

CANNOT = "cannot_bump"
MAX_HASTENED = 8
"""Transactions that are looked at for one exit, largest coins first."""
_SIGNED = (Phase.QUEUED, Phase.TRIED, Phase.INTERNAL, Phase.ACCEPTED)


@dataclass(frozen=True, slots=True)
class Plan:
    draft: Draft
    replaces: Spend | None
    cost: int
    """What it adds to the fees that are paid already."""


def subject(view: View, action: Action) -> str:
    """The txid whose fee must rise. Replacing one whose change is spent would undo that spend."""
    name, txid = f"operation {action.id}", action.txid
    if action.status in (Status.FAILED, Status.CANCELLED):
        raise Refused(f"{name} is {action.status}, so it has no fee to raise", "too_late")
    spend = spend_with(view, txid) if txid else None
    own = list(UTXOS.values(view, f"{txid}:"))
    if spend.phase is Phase.PROVEN if spend else any(utxo.block for utxo in own):
        raise Refused(f"transaction {txid} is in a block already", "too_late")
    if spend and spend.phase not in _SIGNED:
        remedy = "`reject`" if spend.versions else "`cancel`"
        raise Refused(f"{name} is not signed yet: sign it, or drop that with {remedy}", "unsigned")
    if spend or any(utxo.lock.purpose is Purpose.ONCHAIN for utxo in own):
        return _last_in_line(view, txid)
    if own:
        message = f"a deposit for boarding cannot be spent yet, so only its sender can bump {txid}"
        raise Refused(message, CANNOT)
    message = f"{name} has no unconfirmed transaction that is ours, or pays our on-chain address"
    raise Refused(f"{message}: only the sender or a payee can raise a fee", CANNOT)


def by_hand(turn: Turn, blank: Action, request: Bump, policy: Policy) -> Action:
    action, family = ledger.get(turn.txn, request.action), request.family
    if subject(turn.txn, action) != family.txid:
        raise Refused(f"operation {action.id} has changed meanwhile: try again", "busy")
    if action.txid not in family.members:
        raise Refused(f"transaction {action.txid} is no longer in the mempool", "too_late")
    paid = max(family.rate_of(action.txid), family.rate_of(family.txid))
    if not (request.fee_rate or request.estimate):
        raise no_fee_rate()
    rate = request.fee_rate or max(request.estimate or 0, round(paid + INCREMENTAL_RATE, 2))
    if rate <= paid:
        message = f"transaction {action.txid} pays {paid:.2f} sat/vB already: name a higher rate"
        raise Refused(message, "fee_too_low")
    planning.check_rate(rate, policy)
    spare = [utxo for utxo in fee_coins(turn.txn) if utxo.block and not utxo.holder]
    plan = _cheapest(turn, family, rate, spare, asked=family.txid == action.txid)
    moved = sum(each.amount for each in action.payments) or total(plan.draft.outputs)
    planning.check_fee(blank, Order(fee_rate=request.fee_rate), plan.draft.fee, moved, policy)
    return _carry_out(turn, plan, replace(blank, origin=action.id, request=None))


def weigh_fee_coins(turn: Turn, wanted: Hasten) -> None:
    for phase in (Phase.STAGED, Phase.INTERNAL):  # An exit cannot wait for the user's part.
        for spend in spends_in(turn.txn, phase):
            if last_seen(turn.txn, spend):
                sending.fall_back(turn, spend, Problem(CANNOT, "an exit needs its change"))
    coins = sorted(awaited_coins(turn.txn), key=lambda utxo: -utxo.amount)
    if txids := tuple(dict.fromkeys(utxo.outpoint.txid for utxo in coins))[:MAX_HASTENED]:
        turn.effect(Weigh(txids, wanted))


def for_exit(turn: Turn, families: tuple[Family, ...], wanted: Hasten) -> None:
    """Each coin pays for its own confirmation, so a stranger's can drain no other."""
    missing, budget = wanted.missing, wanted.budget
    for family in families:
        coins = [utxo for utxo in awaited_coins(turn.txn) if utxo.outpoint.txid == family.txid]
        if missing <= 0 or not coins:
            continue
        spend, cost = spend_with(turn.txn, family.txid), 0
        is_due = family.members and family.rate_of(family.txid) < wanted.rate
        if is_due and (spend is None or spend.phase in _SIGNED):
            try:
                with turn.atomic(), ledger.refusing():
                    cost = _free(turn, family, wanted.rate, budget, coins[0])
            except Refused as refusal:
                message = f"an exit needs coin {coins[0].outpoint}, which is stuck"
                problem = Problem("fee_coin_stuck", f"{message}: {refusal.message}")
                ledger.warn(turn, problem, (coins[0].outpoint,))
                continue
        missing, budget = missing - sum(utxo.amount for utxo in coins) + cost, budget - cost


def _free(turn: Turn, family: Family, rate: float, budget: int, coin: Utxo) -> int:
    plan = _cheapest(turn, family, rate, [], asked=False)
    if plan.cost > budget:
        raise FeeTooHigh(f"its bump would cost {plan.cost} sat, and the exit can spare {budget}")
    child = Action(turn.fresh_id(), Kind.SPEND_ONCHAIN, int(turn.now), automatic=True)
    parent = spend_with(turn.txn, family.txid)
    _carry_out(turn, plan, replace(child, origin=parent.action if parent else coin.arrival))
    return plan.cost


def _last_in_line(view: View, txid: str) -> str:
    if _free_output(view, txid):
        return txid
    for spend in SPENDS.values(view):
        if spend.phase in _SIGNED and any(utxo.outpoint.txid == txid for utxo in spend.coins):
            return _last_in_line(view, spend.txid)
    return txid


def _free_output(view: View, txid: str) -> Utxo | None:
    own = UTXOS.values(view, f"{txid}:")
    free = (utxo for utxo in own if utxo.lock.purpose is Purpose.ONCHAIN and not utxo.holder)
    return max(free, key=lambda utxo: utxo.amount, default=None)


def _cheapest(turn: Turn, family: Family, rate: float, spare: list[Utxo], asked: bool) -> Plan:
    """Unless it was `asked` of this very transaction, its payees and its terms stay as they are."""
    spend, coin = spend_with(turn.txn, family.txid), _free_output(turn.txn, family.txid)
    ways: list[Callable[[], Plan]] = []
    if spend and _is_replaceable(turn.txn, spend, asked):
        ways.append(partial(_replacement, turn, spend, family, rate, spare, asked))
    if coin and not (spend and spend.phase is Phase.INTERNAL):
        ways.append(partial(_child, turn, coin, family, rate, spare))
    plans, refusals = list[Plan](), list[Refused]()
    for way in ways:
        try:
            with ledger.refusing():
                plans.append(way())
        except Refused as refusal:
            refusals.append(refusal)
    if not plans:
        raise refusals[0] if refusals else _no_way(turn.txn, family.txid, spend)
    return min(plans, key=lambda plan: plan.cost)


def _no_way(view: View, txid: str, spend: Spend | None) -> Refused:
    if holder := next((u.holder for u in UTXOS.values(view, f"{txid}:") if u.holder), ""):
        return FundsLocked(f"our output of {txid} is held by operation {holder}")
    if spend and not _is_replaceable(view, spend, asked=True):
        return Refused(f"{txid} takes only a child, and the chain source must have it", CANNOT)
    return Refused(f"only a bump of operation {spend and spend.action} can replace {txid}", CANNOT)


def _is_replaceable(view: View, spend: Spend, asked: bool) -> bool:
    order = spend.order
    is_imported = any(utxo.lock.key == FOREIGN for utxo in spend.coins)
    if is_imported or spend.cancels or is_built_on(view, spend):
        return False
    payee_pays = order.rest and all(utxo.outpoint.vout for utxo in spend.own)
    return asked or not (payee_pays or order.external or order.broadcast is Broadcast.NEVER)


def _replacement(
    turn: Turn, spend: Spend, family: Family, rate: float, spare: list[Utxo], asked: bool
) -> Plan:
    order, tx, fee_for = spend.order, Tx.parse(spend.raw), family.replacement_fee(rate)
    old = Draft(tuple(map(planning.coin_of, spend.coins)), tx.outputs, None, tx.version)
    if order.rest and not order.lifts:
        draft = paid_by_payee(old, fee_for)
    else:
        paid = tuple(TxOut(each.amount, each.script) for each in order.payments)
        home, more = addresses.to_onchain_wallet(turn).script, map(planning.coin_of, spare)
        home = order.rest.script if order.rest else home
        draft = paid_from_change(replace(old, outputs=paid), more, home, fee_for)
    cap = ledger.get(turn.txn, spend.action).max_fee
    if not asked and cap is not None and draft.fee > cap and not order.lifts:
        raise FeeTooHigh(f"a fee of {draft.fee} sat is over the cap of operation {spend.action}")
    if not asked and len(draft.outputs) < len(old.outputs):
        raise FeeTooHigh(f"a fee of {draft.fee} sat would leave no change")
    return Plan(draft, spend, draft.fee - old.fee)


def _child(turn: Turn, coin: Utxo, family: Family, rate: float, spare: list[Utxo]) -> Plan:
    home = addresses.to_onchain_wallet(turn).script
    draft = family.child(planning.coin_of(coin), map(planning.coin_of, spare), home, rate)
    return Plan(draft, None, draft.fee)


def _carry_out(turn: Turn, plan: Plan, child: Action) -> Action:
    spend, tx = plan.replaces, plan.draft.tx
    known = {utxo.outpoint: utxo for utxo in spend.coins} if spend else {}
    coins = [known.get(at.outpoint) or UTXOS.need(turn.txn, at.outpoint) for at in tx.inputs]
    turn.cause = spend.action if spend else child.id
    if spend:
        if spend.order.broadcast is Broadcast.LATER:
            spend = replace(spend, order=replace(spend.order, broadcast=Broadcast.NOW))
        spend = versions.switch(turn, spend, tx, coins)
    else:
        parent = coins[0].outpoint.txid
        order = Order(rest=addresses.to_onchain_wallet(turn), lifts=parent)
        child = replace(starting.with_payments(child, order, tx), note=f"a fee for {parent}")
        spend = starting.fix(turn, child, Spend(child.id, order, Phase.SIGNING), tx, coins)
    turn.effect(Sign(spend))
    return ledger.get(turn.txn, spend.action)
