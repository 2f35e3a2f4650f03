"""Coins near their deadline, or past it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from arknode.actors.exit.schedule import unpublished
from arknode.actors.policy import Custody
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.rules.worth import at_stake, is_negligible
from arknode.api.health import sample
from arknode.api.health.alert import Alert, Level, Subject
from arknode.api.health.servers import operator_problems
from arknode.messages.actions import Stage
from arknode.messages.coins import Coin, UnilateralExit, Vtxo
from arknode.storage.actions import ACTIONS
from arknode.storage.coins import COINS, VTXOS
from arknode.storage.fraud import GUARDED
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

_CONTRACTS = 1_000
_CONTRACT_SECONDS = 7 * 86_400
"""Nothing ends a swept contract, so without this its alert would hide all others for good."""


def alerts(subject: Subject) -> Iterator[Alert]:
    yield from _expired(subject)
    yield from _expired_contracts(subject)
    yield from _due(subject)
    if sats := subject.balance.recoverable:
        text = f"{sats} sat are expired, swept or below dust"
        least = TERMS.need(subject.view).dust
        if sats + subject.balance.spendable < least:
            text += f", and a batch makes no coin under {least} sat. Once more have come"
        yield Alert(Level.WARNING, "recoverable", f"{text}: `arknode refresh` recovers them")


def _expired(subject: Subject) -> Iterator[Alert]:
    view, policy = subject.view, subject.policy
    coins = [
        coin
        for coin in sample.lapsed(view, policy, subject.time)
        if not (is_negligible(view, coin.vtxo, policy) or _is_on_chain(view, coin))
    ]
    if coins:
        sats, largest = sum(c.vtxo.amount for c in coins), max(coins, key=lambda c: c.vtxo.amount)
        text = f"coins of {sats} sat are past their expiry, so the operator can take them"
        way_out = "only it can give them back, so keep the node running"
        if not largest.vtxo.swept:
            way_out = f"{_exit_command(subject, largest.vtxo)} saves it until it is swept"
        remedy = _remedy(subject, largest, way_out)
        yield Alert(Level.CRITICAL, "expired", f"{text}: {remedy}")


def _expired_contracts(subject: Subject) -> Iterator[Alert]:
    """They are in no category of the balance, and no refresh takes them."""
    view = subject.view
    found = (COINS.get(view, key) for key in islice(GUARDED.keys(view), _CONTRACTS))
    lapsed = [
        coin.vtxo
        for coin in found
        if coin
        and urgency(coin.vtxo, subject.time, subject.policy) is Urgency.EXPIRED
        and subject.time < coin.vtxo.expires_at + _CONTRACT_SECONDS
        and not is_negligible(view, coin.vtxo, subject.policy)
        and unpublished(view, coin.vtxo.outpoint.txid)
    ]
    if lapsed:
        sats, largest = sum(v.amount for v in lapsed), max(lapsed, key=lambda vtxo: vtxo.amount)
        text = f"coins of {sats} sat, outside the balance, are past their expiry"
        remedy = (
            f"exit {largest.outpoint} before the operator sweeps it, or call "
            "mark_recovery_spent if your program has spent it. This alert ends after a week"
        )
        yield Alert(Level.CRITICAL, "expired", f"{text}: {remedy}")


def _due(subject: Subject) -> Iterator[Alert]:
    view, now, policy = subject.view, subject.time, subject.policy
    due = [vtxo for vtxo in subject.coins if _is_due(subject, vtxo)]
    if not due:
        return
    worthy = [vtxo for vtxo in due if not is_negligible(view, vtxo, policy)]
    critical = any(urgency(vtxo, now, policy) is Urgency.CRITICAL for vtxo in worthy)
    first = min(worthy or due, key=lambda vtxo: vtxo.expires_at)
    hours = (first.expires_at - now) / 3600
    text = f"coins are due for a refresh, and the first expires in {hours:.1f} h"
    way_out = f"{_exit_command(subject, first)} saves it without the operator"
    remedy = _remedy(subject, VTXOS.need(view, first.outpoint), way_out)
    yield Alert(Level.CRITICAL if critical else Level.WARNING, "near_expiry", f"{text}: {remedy}")


def _is_due(subject: Subject, vtxo: Vtxo) -> bool:
    """An exit is the answer to a deadline, and so it is left alone until time runs short."""
    level = urgency(vtxo, subject.time, subject.policy)
    if level is Urgency.FINE:
        return False
    coin = VTXOS.need(subject.view, vtxo.outpoint)
    if isinstance(coin.state, UnilateralExit):
        return level is Urgency.CRITICAL and not _is_on_chain(subject.view, coin)
    return True


def _exit_command(subject: Subject, vtxo: Vtxo) -> str:
    """The exit of any input publishes a signed payment, and a small one's would be refused."""
    inputs = at_stake(subject.view, vtxo, subject.policy)
    return f"`arknode exit --vtxo {max(inputs, key=inputs.__getitem__, default=vtxo.outpoint)}`"


def _remedy(subject: Subject, coin: Coin, way_out: str) -> str:
    """A refresh takes only a coin that is free, and only an operator that serves us gives one."""
    view = subject.view
    if subject.policy.custody is Custody.NONE:
        return "this wallet is watch-only, so run `arknode refresh` where the seed is"
    if isinstance(coin.state, UnilateralExit):
        return "its exit is not on chain yet, and `arknode exits` says what that waits for"
    if problem := next(iter(operator_problems(view)), None):
        return f"the operator does not serve this wallet ({problem.code}); {way_out}"
    if holder := ACTIONS.get(view, coin.holder) if coin.holder else None:
        held = f"{holder.kind} {holder.id} holds it"
        if holder.stage is Stage.PREPARED:
            return f"{held}; run `arknode cancel {holder.id}`, then `arknode refresh`"
        return f"{held} (see `arknode trace {holder.id}`); {way_out}"
    return "run `arknode refresh`"


def _is_on_chain(view: View, coin: Coin) -> bool:
    """Its batch's expiry is nothing to a coin whose whole path is in blocks."""
    exiting = isinstance(coin.state, UnilateralExit)
    return exiting and not unpublished(view, coin.vtxo.outpoint.txid)
