"""Boarding, refreshing and leaving: reserving whole coins and taking them into rounds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from arknode.actors import ledger, scripts
from arknode.actors.expiry import Urgency, urgency
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import deposits
from arknode.actors.wallet.compose import Composer, Source, Swap
from arknode.actors.wallet.packaging import composer_for, register
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.coins import Purpose, Vtxo
from arknode.messages.errors import InsufficientFunds, Refused
from arknode.messages.round import COIN_REFUSALS
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import ReserveForfeit
from arknode.messages.wallet import Board, Leave, Refresh
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import ACTIONS
from arknode.storage.balance import Shelf, expiry_time

Skipped = dict[Outpoint, Problem]
_FREE = (Shelf.RECOVERABLE, Shelf.ASKING, Shelf.SPENDABLE, Shelf.HELD)


def board(turn: Turn, action: Action, request: Board, policy: Policy) -> Action:
    composer, skipped = composer_for(turn), Skipped()
    ready, unconfirmed = deposits.sort_out(turn, request, policy, skipped)
    script = scripts.give_out(turn, Purpose.VTXO).lock.script
    make = partial(composer.swap, script=script)
    swaps = _swaps([[utxo] for utxo in ready], make, skipped)
    foreseen = sum(swap.fee for swap in _swaps([[utxo] for utxo in unconfirmed], make, {}))
    waiting = replace(action, fee=foreseen, amount=-foreseen)
    if unconfirmed and not swaps:
        waiting = replace(waiting, skipped={**action.skipped, **skipped})
        return deposits.board_later(turn, waiting, unconfirmed)
    if unconfirmed:
        later = replace(waiting, id=turn.fresh_id(), key="", skipped={}, parts=(), seq=0)
        deposits.board_later(turn, later, unconfirmed)
        waits = Problem("unconfirmed", f"it boards once confirmed, as operation {later.id}")
        skipped |= {utxo.outpoint: waits for utxo in unconfirmed}
    if not swaps and (running := _running(turn, skipped, Kind.BOARD)):
        return running
    if not swaps and not skipped:
        raise InsufficientFunds("no deposit is waiting: pay the boarding address first")
    return register(turn, action, swaps, skipped, policy)


def refresh(turn: Turn, action: Action, request: Refresh, policy: Policy) -> Action:
    composer, skipped = composer_for(turn), Skipped()
    targets = request.vtxos or _free_and_busy(turn, None if request.everything else policy)
    vtxos = _probe(turn, targets, ReserveForfeit(action.id, adopt=True), skipped)
    if not vtxos and (running := _running(turn, skipped, Kind.REFRESH)):
        return running
    if not vtxos and not skipped:
        return replace(action, id="", status=Status.SUCCESSFUL)  # Nothing is due.
    script = scripts.give_out(turn, Purpose.VTXO).lock.script
    small = None if request.merge else policy.small_coin
    make = partial(composer.swap, script=script)
    # One coin that the operator refuses must not keep the others from their renewal.
    apart = bool(action.automatic and action.problem and action.problem.code in COIN_REFUSALS)
    if apart:
        swaps = _swaps([[vtxo] for vtxo in vtxos], make, skipped)
    else:
        swaps = _merging(composer, vtxos, small, make, skipped)
    return register(turn, action, swaps, skipped, policy, apart)


def leave(turn: Turn, action: Action, request: Leave, policy: Policy) -> Action:
    composer, skipped, overrides = composer_for(turn), Skipped(), dict(request.overrides)
    targets = request.vtxos or _free_and_busy(turn, None)
    vtxos = _probe(turn, (*targets, *overrides), ReserveForfeit(action.id, adopt=True), skipped)
    if not vtxos and not skipped:
        raise InsufficientFunds("the wallet holds no VTXO")
    by_script: dict[bytes, list[Vtxo]] = {}
    for vtxo in vtxos:
        destination = overrides.get(vtxo.outpoint, request.destination)
        by_script.setdefault(destination.script, []).append(vtxo)
    swaps: list[Swap] = []
    for script, group in by_script.items():
        pay = partial(composer.swap, script=script, onchain=True, payment=True)
        swaps += _merging(composer, group, None if request.merge else 0, pay, skipped)
    named = (request.destination, *overrides.values())
    return register(turn, replace(action, payments=named), swaps, skipped, policy)


def _free_and_busy(turn: Turn, due_by: Policy | None) -> tuple[Outpoint, ...]:
    """Every VTXO that is not exiting, or those that are due. The busy ones get reported."""
    now = expiry_time(turn.txn, turn.now)
    return tuple(
        coin.vtxo.outpoint
        for shelf in (*_FREE, Shelf.RESERVED)
        for coin in coins.coins_on(turn.txn, shelf)
        if due_by is None or urgency(coin.vtxo, now, due_by) is not Urgency.FINE
    )


def _probe(
    turn: Turn, targets: Iterable[Outpoint], claim: ReserveForfeit, skipped: Skipped
) -> list[Vtxo]:
    """The targets that would grant the claim. Each is reserved later, for its own intent."""
    with turn.atomic(keep=False):
        relayed = ledger.relay(turn, dict.fromkeys(targets), claim, whole=False)
    skipped |= relayed.errors
    return [coins.VTXOS.need(turn.txn, outpoint).vtxo for outpoint in relayed.accepted]


def _running(turn: Turn, skipped: Skipped, kind: Kind) -> Action | None:
    """The operation that is already doing what was asked."""
    if any(problem.code == "not_found" for problem in skipped.values()):
        return None
    for outpoint in skipped:
        held = coins.VTXOS.get(turn.txn, outpoint) or coins.UTXOS.get(turn.txn, outpoint)
        action = ACTIONS.get(turn.txn, held.holder) if held and held.holder else None
        if action and action.kind is kind:
            return action
    return None


def _swaps(
    groups: Iterable[Sequence[Source]], make: Callable[[Sequence[Source]], Swap], skipped: Skipped
) -> list[Swap]:
    swaps = []
    for group in groups:
        try:
            swaps.append(make(group))
        except (Refused, ProtocolError) as error:
            if error.code == "too_heavy" and (half := len(group) // 2):
                swaps += _swaps([group[:half], group[half:]], make, skipped)
            else:
                skipped |= {coin.outpoint: Problem.of(error) for coin in group}
    return swaps


def _merging(
    composer: Composer,
    vtxos: Sequence[Vtxo],
    small: int | None,
    make: Callable[[Sequence[Source]], Swap],
    skipped: Skipped,
) -> list[Swap]:
    """One swap for each coin, but those under `small`, or too small alone, share one."""
    large = [vtxo for vtxo in vtxos if small is not None and vtxo.amount >= small]
    swaps = _swaps([[vtxo] for vtxo in large], make, {})
    alone = {swap.coins[0].outpoint for swap in swaps}
    rest = [vtxo for vtxo in vtxos if vtxo.outpoint not in alone]
    size = max(1, composer.max_inputs() - 1)
    for start in range(0, len(rest), size):
        group: list[Source] = [*rest[start : start + size]]
        merged = _swaps([group], make, skipped)
        host = next((swap for swap in swaps if len(swap.coins) == 1), None)
        if not merged and host:
            left_out = Skipped()
            hosted = _swaps([[*host.coins, *group]], make, left_out)
            if not left_out:
                swaps.remove(host)
                merged = hosted
                for coin in group:
                    del skipped[coin.outpoint]
        swaps += merged
    return swaps
