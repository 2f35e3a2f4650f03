"""Payments, out of round and in round: checking them, choosing coins, and waiting for change."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice

from arknode.actors.books import addresses, ledger, transfers
from arknode.actors.books.returning import comes_back
from arknode.actors.policy import Policy
from arknode.actors.rules import selection
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import liquidity
from arknode.actors.wallet.compose import Composer, Swap
from arknode.actors.wallet.packaging import check_cap, composer_for, foreseen_fee, priced, register
from arknode.actors.wallet.postponing import postpone, waits_of
from arknode.messages.actions import Action, Stage
from arknode.messages.coins import Purpose, Vtxo
from arknode.messages.errors import Cause, FundsLocked, InsufficientFunds, InvalidInput, Refused
from arknode.messages.frozen import replace
from arknode.messages.round import Output
from arknode.messages.transfer import Prepared, Session, Submitting
from arknode.messages.wallet import WALLET, QueueStalled, Route, Send
from arknode.protocol.fees import FeePrograms
from arknode.protocol.offchain import MAX_CHECKPOINTS
from arknode.protocol.tx import MAX_MONEY
from arknode.storage.actions import OPEN
from arknode.storage.balance import read_balance

QUEUE_TIMER = "queue"


def send(turn: Turn, action: Action, request: Send, policy: Policy) -> Action:
    """Start the payment, or queue it behind the change that it needs."""
    selection.check_payable(turn.txn, turn.now, request.payments)
    action, amount = request.shown_in(action), request.outlay
    if request.is_late(turn.now):
        raise Refused("its quote ended while it waited for coins", "quote_expired")
    if request.everything and not request.vtxos and comes_back(turn, 1):
        return _queue(turn, action, request, policy, "everything includes change still in flight")
    try:
        with turn.atomic():
            return _start(turn, action, request, policy)
    except Refused as refusal:
        short = isinstance(refusal, InsufficientFunds) or refusal.code == Cause.CHANGE_TOO_SMALL
        if not short or request.vtxos:
            raise
        usable = selection.spendable_amount(turn.txn, turn.now)
        missing = max(1, amount - usable)
        # One that was postponed held nothing meanwhile, so any round may have its coins now.
        overtaken = action.not_before and read_balance(turn.txn, turn.now).pending >= missing
        if overtaken or comes_back(turn, missing):
            return _queue(turn, action, request, policy, refusal.message)
        if isinstance(refusal, InsufficientFunds):
            balance = read_balance(turn.txn, turn.now)
            for held, why in (
                (balance.pending - _leaving(turn), "is pending"),
                (
                    balance.spendable - usable + balance.recoverable,
                    "must be refreshed first, with `arknode refresh`",
                ),
            ):
                if held >= missing:
                    raise FundsLocked(f"{refusal.message}; {held} sat {why}") from None
            if balance.boarding >= missing:
                advice = f"{balance.boarding} sat of deposits must first join with `arknode board`"
                raise InsufficientFunds(f"{refusal.message}; {advice}") from None
            if balance.assets >= missing:
                advice = f"{balance.assets} sat carry assets, and a refresh frees any to spare"
                raise InsufficientFunds(f"{refusal.message}; {advice}") from None
            raise InsufficientFunds(refusal.message + request.shortfall(missing)) from None
        raise


def _leaving(turn: Turn) -> int:
    """The part of the pending balance that is on its way to others."""
    actions = (ledger.get(turn.txn, id) for id, owner in OPEN.items(turn.txn) if owner != WALLET)
    return sum(max(0, -each.amount) for each in actions if each.stage not in ledger.UNSUBMITTED)


def bound_wait(turn: Turn, policy: Policy) -> None:
    """A payment has joined the queue, where none waits for ever."""
    if not turn.has_timer(QUEUE_TIMER):
        turn.set_timer(QUEUE_TIMER, policy.change_wait_seconds, QueueStalled())


def _queue(turn: Turn, action: Action, request: Send, policy: Policy, reason: str) -> Action:
    if request.route is Route.PREPARED:  # Its caller is owed the outputs at once.
        raise FundsLocked(f"{reason}; prepare it again once the pending payments are done")
    is_priced = request.route is Route.IN_ROUND and not request.everything
    fee = foreseen_fee(turn, action, _paid(request), policy) if is_priced else 0
    bound_wait(turn, policy)
    queued = replace(action, owner=WALLET, amount=-request.outlay - fee, fee=fee)
    return ledger.retract(
        turn, replace(queued, parked="its coins" if action.not_before else ""), Stage.QUEUED
    )


def _start(turn: Turn, action: Action, request: Send, policy: Policy) -> Action:
    composer, in_round = composer_for(turn, action), request.route is Route.IN_ROUND
    named = selection.named(turn, action.id, request.vtxos) if request.vtxos else None
    limit = min(policy.max_inputs, composer.max_inputs())
    limit = limit if in_round else min(limit, MAX_CHECKPOINTS)
    if request.everything:
        compose = partial(_everything, turn, request=request, named=named, limit=limit)
    else:
        compose = partial(_exact, turn, request=request, named=named, limit=limit, policy=policy)
    swap = compose(composer)
    vtxos = [coin for coin in swap.coins if isinstance(coin, Vtxo)]
    waits = waits_of(turn, action, vtxos, policy) if in_round else {}
    if wait := max(waits.values(), key=lambda wait: wait.until, default=None):
        swap = compose(replace(composer, now=wait.until))
    if not composer.fits(len(swap.coins), swap.outputs):
        message = f"{len(swap.coins)} coins and {len(swap.outputs)} outputs are too many at once"
        raise Refused(f"{message}: split the payment", "too_large")
    if request.everything:
        paid = replace(request.payments[0], amount=swap.value - swap.fee)
        action = replace(action, payments=(paid,))
    if wait:
        check_cap(action, swap.fee, [swap], policy)
        return postpone(turn, priced(action, [swap]), wait)
    liquidity.note_payment(turn, sum(out.amount for out in swap.outputs if out.payment))
    if in_round:
        return register(turn, action, [swap], {}, policy)
    phase = Prepared() if request.route is Route.PREPARED else Submitting()
    plan = transfers.plan_for(turn.txn, swap.coins, swap.outputs, policy)
    session = Session(action.id, plan, phase, request.parent, not_after=request.not_after)
    return transfers.open_transfer(turn, action, session)


def _everything(
    turn: Turn, composer: Composer, request: Send, named: list[Vtxo] | None, limit: int
) -> Swap:
    if len(request.payments) != 1:
        raise InvalidInput("everything can be sent to only one recipient")
    vtxos = named or list(islice(selection.spendable(turn.txn, turn.now), limit + 1))
    if not vtxos:
        raise InsufficientFunds("the wallet has nothing spendable")
    if len(vtxos) > limit:
        message = f"one payment takes at most {limit} coins: merge some with a refresh"
        raise Refused(message, "too_many_inputs")
    if request.route is not Route.IN_ROUND:
        composer = replace(composer, terms=replace(composer.terms, fees=FeePrograms()))
    return composer.swap(vtxos, request.payments[0].script, request.onchain, payment=True)


def _exact(
    turn: Turn,
    composer: Composer,
    request: Send,
    named: list[Vtxo] | None,
    limit: int,
    policy: Policy,
) -> Swap:
    paid = _paid(request)
    amount, in_round = _checked_total(composer, paid), request.route is Route.IN_ROUND
    script = addresses.give_out(turn, Purpose.VTXO).lock.script

    def outputs(*change: int) -> tuple[Output, ...]:
        made = paid
        for sats in filter(None, change):
            made += composer.pieces(Output(sats, script, piece=len(made)))
        return made

    def fee(vtxos: Sequence[Vtxo], change: int) -> int:
        return composer.fee(vtxos, outputs(change)) if in_round else 0

    least = composer.limits(script, onchain=False)[0]
    if named is None:
        chosen = selection.choose(turn.txn, turn.now, amount, least, limit, fee, policy, in_round)
        if request.funds:
            until = request.funds.lasts_until
            chosen = selection.lasting(turn.txn, turn.now, chosen, until, least, limit, policy)
    elif len(named) > limit:
        raise Refused(f"one payment takes at most {limit} coins", "too_many_inputs")
    elif covered := selection.cover(named, amount, least, fee):
        chosen = covered
    else:
        raise selection.shortfall(named, amount, least, fee)
    if named is None and request.route is not Route.PREPARED:
        spent = {coin.outpoint for coin in chosen.coins}
        cut = outputs(*liquidity.cut_change(turn, chosen.change, spent, policy))
        is_free = not in_round or composer.fee(chosen.coins, cut) == chosen.fee
        if is_free and composer.fits(len(spent), cut):
            return Swap(chosen.coins, cut)
    return Swap(chosen.coins, outputs(chosen.change))


def _paid(request: Send) -> tuple[Output, ...]:
    return tuple(
        Output(sats, payment.script, request.onchain, piece=index, payment=True)
        for index, (payment, sats) in enumerate(zip(request.payments, request.amounts, strict=True))
    )


def _checked_total(composer: Composer, outputs: Sequence[Output]) -> int:
    total = sum(output.amount for output in outputs)
    if not outputs or total > MAX_MONEY:
        raise InvalidInput("a payment needs a recipient, and no more bitcoin than exists")
    for output in outputs:
        least, most = composer.limits(output.script, output.onchain)
        if output.amount < least:
            message = f"{output.amount} sat is below the smallest payment allowed, {least} sat"
            raise InvalidInput(message, "amount_too_low")
        if most is not None and output.amount > most:
            message = f"{output.amount} sat is above the operator's limit of {most} sat"
            raise InvalidInput(message, "amount_too_high")
    return total
