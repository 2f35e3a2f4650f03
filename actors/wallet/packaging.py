"""From composed swaps to reserved coins and registered packages, within the fee cap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.books.utxos import reserve
from arknode.actors.policy import Policy
from arknode.actors.rules.surcharge import surcharged
from arknode.actors.rules.weights import heaviest_input
from arknode.actors.runtime.turn import ChildCrashed, Turn
from arknode.actors.scripts import input_of
from arknode.actors.wallet.compose import QUOTE_SECONDS, Composer, Source, Swap
from arknode.messages.actions import Action, Payment, Stage
from arknode.messages.coins import Utxo, Vtxo
from arknode.messages.errors import Cause, FeeTooHigh, Refused
from arknode.messages.round import (
    ROUNDS,
    Accepted,
    FeeRaised,
    Input,
    NewOutputs,
    Output,
    Package,
    Unaffordable,
)
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import ReserveForfeit
from arknode.messages.wallet import Claim
from arknode.protocol.outpoint import Outpoint
from arknode.storage.balance import expiry_time, read_balance
from arknode.storage.wallet import TERMS

RETRY_SECONDS = 0.2
MAX_APART = 16


class CoinsCrashed(ChildCrashed):
    """The actors of these VTXOs crashed on their reservation."""

    def __init__(self, errors: dict[Outpoint, Problem]) -> None:
        super().__init__(next(iter(errors.values())).message)
        self.errors = errors


def composer_for(turn: Turn, action: Action) -> Composer:
    ahead = QUOTE_SECONDS if action.least_fee else 0
    view = turn.txn
    return Composer(TERMS.need(view), expiry_time(view, turn.now), ahead, heaviest_input(view))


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
    composer = composer_for(turn, action)
    intents = [part for group in _groups(swaps, apart) for part in composer.intents(group)]
    if apart or len(intents) > 1:
        action = replace(action, least_fee=0)  # It was asked of the whole.
    composed = sum(swap.fee for part in intents for swap in part)
    fee, (first, *rest) = max(composed, action.least_fee), intents
    slack = check_cap(action, fee, swaps, policy) // len(intents)
    if fee > composed:
        *others, largest = sorted(first, key=lambda swap: swap.value)
        outputs = surcharged(largest.outputs, fee - composed, composer.terms)
        first = [*others, replace(largest, outputs=outputs)]
    ids = [turn.fresh_id() for _ in rest]
    for id, part in zip(ids, rest, strict=True):
        _register(turn, offshoot(action, id), part, slack)
    return _register(turn, replace(action, parts=(*action.parts, *ids)), first, slack)


def pay_more(turn: Turn, raised: FeeRaised) -> None:
    """Reprice packages whose signatures are out: the same coins and scripts, within each cap."""
    extra, outputs = raised.fee - sum(package.fee for package in raised.packages), {}
    try:
        for package in raised.packages:
            share = max(0, min(extra, package.max_fee - package.fee))
            outputs[package.action] = surcharged(package.outputs, share, TERMS.need(turn.txn))
            extra -= share
        if extra > 0:
            cap = raised.fee - extra
            raise FeeTooHigh(f"the operator now asks {raised.fee} sat, over the cap of {cap}")
    except Refused as error:
        turn.call(raised.round, Unaffordable(Problem.of(error)))
    else:
        turn.call(raised.round, NewOutputs(outputs))


def offshoot(action: Action, id: str) -> Action:
    """A further action that the same call starts."""
    return replace(action, id=id, key="", skipped={}, parts=(), sequels=(), seq=0)


def check_cap(action: Action, fee: int, swaps: Sequence[Swap], policy: Policy) -> int:
    """What may still be added to the fee, should the terms change."""
    cap = _cap(action, sum(swap.value for swap in swaps), policy)
    if fee > cap:
        raise _too_high(fee, cap)
    return cap - fee


def foreseen_fee(turn: Turn, action: Action, outputs: Sequence[Output], policy: Policy) -> int:
    """What these outputs cost before any coin is chosen. Refuses if that alone is over the cap."""
    fee, balance = composer_for(turn, action).fee((), outputs), read_balance(turn.txn, turn.now)
    if fee > (cap := _cap(action, balance.spendable + balance.pending, policy)):
        raise FeeTooHigh(f"the fee would be at least {fee} sat, over the cap of {cap}")
    return fee


def priced(action: Action, swaps: Sequence[Swap]) -> Action:
    """The action with the coins and the amounts of these swaps."""
    outputs = [output for swap in swaps for output in swap.outputs]
    fee, paid = sum(swap.fee for swap in swaps), sum(out.amount for out in outputs if out.payment)
    gained = action.request.vtxo.amount if isinstance(action.request, Claim) else 0
    return replace(
        action,
        inputs=tuple(coin.outpoint for swap in swaps for coin in swap.coins),
        payments=_payments(action, outputs),
        amount=gained - paid - fee,
        change=sum(output.amount for output in outputs if not output.payment) if paid else 0,
        fee=fee,
    )


def _groups(swaps: Sequence[Swap], apart: bool) -> list[list[Swap]]:
    """A coin that may be refused, such as a stranger's asset, must not hold up the others."""
    groups: dict[tuple[bool, int], list[Swap]] = {}
    for index, swap in enumerate(swaps):
        kind = swap.carries_assets, index % MAX_APART if apart else swap.was_refused
        groups.setdefault(kind, []).append(swap)
    return [groups[kind] for kind in sorted(groups)]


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
    held, unverified = ([], vtxos) if isinstance(action.request, Claim) else (vtxos, [])
    _reserve(turn, held, action.id)
    for utxo in utxos:
        reserve(turn.txn, utxo.outpoint, action.id)
    action, is_retry = priced(action, swaps), bool(action.tries or action.problem)
    doubtful = unverified or any(swap.carries_assets or swap.was_refused for swap in swaps)
    alone = is_retry or doubtful or action.listed_under
    delay = RETRY_SECONDS * max(action.tries, is_retry) if alone else None
    cap = action.fee + slack
    package = Package(
        action.id, _inputs(utxos), _inputs(held), outputs, cap, delay, _inputs(unverified)
    )
    cause, turn.cause = turn.cause, action.id
    accepted = turn.call_for(ROUNDS, package, Accepted)
    turn.cause = cause
    stage = action.stage if is_retry and action.stage is not Stage.QUEUED else Stage.LOCKED
    registered = replace(action, owner=accepted.round, stage=stage, max_fee=cap)
    return ledger.record(turn, replace(registered, parked="", problem=None))


def _reserve(turn: Turn, vtxos: Sequence[Vtxo], holder: str) -> None:
    claim = ReserveForfeit(holder, adopt=True)
    errors = ledger.relay(turn, (vtxo.outpoint for vtxo in vtxos), claim, whole=False).errors
    for problem in errors.values():
        if problem.code != Cause.ACTOR_FAILED:
            raise problem.refusal()
    if errors:
        raise CoinsCrashed(errors)


def _inputs(sources: Sequence[Source]) -> tuple[Input, ...]:
    return tuple(map(input_of, sources))


def _payments(action: Action, outputs: Sequence[Output]) -> tuple[Payment, ...]:
    """What each destination gets, where that was left to the fee."""
    if all(payment.amount for payment in action.payments):
        return action.payments
    named = {payment.script: payment for payment in action.payments}
    return tuple(replace(named[out.script], amount=out.amount) for out in outputs if out.payment)
