"""From composed swaps to reserved coins and registered packages, within the fee cap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors import ledger
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import input_of
from arknode.actors.surcharge import surcharged
from arknode.actors.wallet.compose import Composer, Source, Swap
from arknode.messages.actions import Action, Payment, Stage
from arknode.messages.coins import Utxo, Vtxo
from arknode.messages.errors import FeeTooHigh
from arknode.messages.round import ROUNDS, Accepted, Input, Output, Package
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import ReserveForfeit
from arknode.protocol.outpoint import Outpoint
from arknode.storage.balance import expiry_time
from arknode.storage.coins import put_utxo
from arknode.storage.wallet import TERMS

RETRY_SECONDS = 0.2
MAX_APART = 16


def composer_for(turn: Turn) -> Composer:
    return Composer(TERMS.need(turn.txn), expiry_time(turn.txn, turn.now))


def register(
    turn: Turn,
    action: Action,
    swaps: Sequence[Swap],
    skipped: dict[Outpoint, Problem],
    policy: Policy,
    apart: bool = False,
) -> Action:
    """One package for each intent needed. The first is `action`; the rest become its parts.

    With `apart`, the swaps are spread over several intents even if one could hold them.
    """
    if action.automatic:
        swaps = _affordable(action, swaps, skipped, policy)
    action = replace(action, skipped={**action.skipped, **skipped})
    if not swaps:
        return ledger.fail(turn, action, next(iter(skipped.values())))
    composer, priced = composer_for(turn), sum(swap.fee for swap in swaps)
    fee = priced if apart else max(priced, action.least_fee)
    cap = _cap(action, sum(swap.value for swap in swaps), policy)
    if fee > cap:
        raise _too_high(fee, cap)
    if fee > priced:
        *others, largest = sorted(swaps, key=lambda swap: swap.value)
        outputs = surcharged(largest.outputs, fee - priced, composer.terms)
        swaps = [*others, replace(largest, outputs=outputs)]
    count = min(len(swaps), MAX_APART) if apart else 1
    intents = [part for start in range(count) for part in composer.intents(swaps[start::count])]
    if len(intents) > 1:
        action = replace(action, least_fee=0)  # It was asked of the whole.
    first, *rest = intents
    slack = (cap - fee) // len(intents)  # What each may still add, should the terms change.
    ids = [turn.fresh_id() for _ in rest]
    for id, part in zip(ids, rest, strict=True):
        _register(turn, replace(action, id=id, key="", skipped={}, parts=(), seq=0), part, slack)
    return _register(turn, replace(action, parts=(*action.parts, *ids)), first, slack)


def _cap(action: Action, value: int, policy: Policy) -> int:
    return policy.fee_cap(value) if action.max_fee is None else action.max_fee


def _too_high(fee: int, cap: int) -> FeeTooHigh:
    return FeeTooHigh(f"the fee would be {fee} sat, over the cap of {cap}")


def _affordable(
    action: Action, swaps: Sequence[Swap], skipped: dict[Outpoint, Problem], policy: Policy
) -> list[Swap]:
    """Leave out the dearest until the cap is met: dust must not keep a large coin from renewal."""
    kept = sorted(swaps, key=lambda swap: swap.fee / swap.value)
    fee, value = sum(swap.fee for swap in kept), sum(swap.value for swap in kept)
    while kept and fee > (cap := _cap(action, value, policy)):
        dearest = kept.pop()
        skipped |= {coin.outpoint: Problem.of(_too_high(fee, cap)) for coin in dearest.coins}
        fee, value = fee - dearest.fee, value - dearest.value
    return kept


def _register(turn: Turn, action: Action, swaps: Sequence[Swap], slack: int) -> Action:
    sources = [coin for swap in swaps for coin in swap.coins]
    outputs = tuple(output for swap in swaps for output in swap.outputs)
    vtxos = [coin for coin in sources if isinstance(coin, Vtxo)]
    utxos = [coin for coin in sources if isinstance(coin, Utxo)]
    ledger.relay(turn, (vtxo.outpoint for vtxo in vtxos), ReserveForfeit(action.id, adopt=True))
    for utxo in utxos:
        put_utxo(turn.txn, replace(utxo, holder=action.id))
    fee, paid = sum(swap.fee for swap in swaps), sum(out.amount for out in outputs if out.payment)
    delay = RETRY_SECONDS * action.tries if action.tries else None
    package = Package(action.id, _inputs(utxos), _inputs(vtxos), outputs, fee + slack, delay)
    cause, turn.cause = turn.cause, action.id
    accepted = turn.call_for(ROUNDS, package, Accepted)
    turn.cause = cause
    registered = replace(
        action,
        owner=accepted.round,
        stage=action.stage if action.tries else Stage.LOCKED,
        inputs=tuple(coin.outpoint for coin in sources),
        payments=_payments(action, outputs),
        amount=-(paid + fee),
        change=sum(output.amount for output in outputs if not output.payment) if paid else 0,
        fee=fee,
        max_fee=fee + slack,
        parked="",
        problem=None,
    )
    return ledger.save(turn, registered)


def _inputs(sources: Sequence[Source]) -> tuple[Input, ...]:
    return tuple(map(input_of, sources))


def _payments(action: Action, outputs: Sequence[Output]) -> tuple[Payment, ...]:
    """What each destination gets, where that was left to the fee."""
    if all(payment.amount for payment in action.payments):
        return action.payments
    named = {payment.script: payment for payment in action.payments}
    return tuple(replace(named[out.script], amount=out.amount) for out in outputs if out.payment)
