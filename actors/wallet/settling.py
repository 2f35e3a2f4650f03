"""Boarding, refreshing and leaving: reserving whole coins and taking them into rounds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from arknode.actors import scripts
from arknode.actors.books import addresses, ledger
from arknode.actors.policy import Policy
from arknode.actors.rules import selection
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.rules.listing import as_listed, carries_assets
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import deposits
from arknode.actors.wallet.compose import Composer, Source, Swap
from arknode.actors.wallet.packaging import (
    CoinsCrashed,
    check_cap,
    composer_for,
    offshoot,
    priced,
    register,
)
from arknode.actors.wallet.postponing import postpone, put_off, waits_of
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.codec import CodecError
from arknode.messages.coins import AUTO, Expired, Live, Purpose, Vtxo
from arknode.messages.errors import Cause, InsufficientFunds, Refused
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import ReserveForfeit
from arknode.messages.wallet import Board, Claim, Leave, Refresh
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import ACTIONS
from arknode.storage.balance import LIVE_CATEGORIES, Category, expiry_time

Skipped = dict[Outpoint, Problem]
Make = Callable[[Sequence[Source]], Swap]
Compose = Callable[[Composer, Sequence[Vtxo], Skipped], list[Swap]]
_FREE = (Category.RECOVERABLE, Category.ASKING, *LIVE_CATEGORIES)
_FEE_PAYERS = 20
"""How many of the wallet's coins are considered, to pay for the renewal of assets."""


def board(turn: Turn, action: Action, request: Board, policy: Policy, apart: bool) -> Action:
    composer, skipped = composer_for(turn, action), Skipped()
    ready, unconfirmed = deposits.sort_out(turn, request, policy, skipped)
    script = addresses.give_out(turn, Purpose.VTXO).lock.script
    make = partial(composer.swap, script=script)
    swaps = _each(ready, make, skipped)
    foreseen = sum(swap.fee for swap in _each(unconfirmed, make, {}))
    waiting = replace(action, fee=foreseen, amount=-foreseen)
    if unconfirmed and not swaps:
        waiting = replace(waiting, skipped={**action.skipped, **skipped})
        return deposits.board_later(turn, waiting, unconfirmed)
    if unconfirmed:
        later = deposits.board_later(turn, offshoot(waiting, turn.fresh_id()), unconfirmed)
        waits = Problem("unconfirmed", f"it boards once confirmed, as operation {later.id}")
        skipped |= {utxo.outpoint: waits for utxo in unconfirmed}
    if not swaps and (running := _running(turn, skipped, Kind.BOARD)):
        return running
    if not swaps and not skipped:
        raise InsufficientFunds("no deposit is waiting: pay the boarding address first")
    return register(turn, action, swaps, skipped, policy, apart)


def refresh(turn: Turn, action: Action, request: Refresh, policy: Policy, apart: bool) -> Action:
    skipped = Skipped()
    targets = request.vtxos or _free_and_busy(turn, None if request.everything else policy)
    if vtxos := _if_all_free(turn, targets):
        try:
            with turn.atomic():
                return _renew(turn, action, request, vtxos, {}, policy, apart)
        except CoinsCrashed as crashed:
            skipped |= crashed.errors
            targets = tuple(outpoint for outpoint in targets if outpoint not in skipped)
    vtxos = _probe(turn, targets, ReserveForfeit(action.id, adopt=True), skipped)
    if not vtxos and (running := _running(turn, skipped, Kind.REFRESH)):
        return running
    if not vtxos and not skipped:
        return _nothing_due(action)
    return _renew(turn, action, request, vtxos, skipped, policy, apart)


def _renew(
    turn: Turn,
    action: Action,
    request: Refresh,
    vtxos: Sequence[Vtxo],
    skipped: Skipped,
    policy: Policy,
    apart: bool,
) -> Action:
    script = addresses.give_out(turn, Purpose.VTXO).lock.script
    small = None if request.merge else policy.small_coin

    def compose(composer: Composer, vtxos: Sequence[Vtxo], skipped: Skipped) -> list[Swap]:
        make = partial(composer.swap, script=script)
        carry = partial(composer.carry, script=script, spare=policy.small_coin)
        carriers, plain = [v for v in vtxos if v.assets], [v for v in vtxos if not v.assets]
        if apart:
            return _each(plain, make, skipped) + _each(carriers, carry, skipped)
        swaps = _carrying(turn, action, carriers, plain, carry, skipped, policy)
        paying = {coin.outpoint for swap in swaps for coin in swap.coins}
        plain = [vtxo for vtxo in plain if vtxo.outpoint not in paying]
        # A coin that was refused before takes no other down with it.
        refused = [vtxo for vtxo in plain if vtxo.refusals and not request.merge]
        for group in ([vtxo for vtxo in plain if vtxo not in refused], refused):
            swaps += _merging(composer, group, small, make, skipped, action.automatic)
        return swaps

    return _settle(turn, action, vtxos, compose, skipped, policy, apart)


def leave(turn: Turn, action: Action, request: Leave, policy: Policy, apart: bool) -> Action:
    skipped, overrides = Skipped(), dict(request.overrides)
    targets = request.vtxos or _free_and_busy(turn, None)
    vtxos = _probe(turn, (*targets, *overrides), ReserveForfeit(action.id, adopt=True), skipped)
    if not vtxos and not skipped:
        raise InsufficientFunds("the wallet holds no VTXO")
    skipped |= {vtxo.outpoint: Problem.of(carries_assets(vtxo)) for vtxo in vtxos if vtxo.assets}

    def compose(composer: Composer, vtxos: Sequence[Vtxo], skipped: Skipped) -> list[Swap]:
        by_script: dict[bytes, list[Vtxo]] = {}
        for vtxo in vtxos:
            destination = overrides.get(vtxo.outpoint, request.destination)
            by_script.setdefault(destination.script, []).append(vtxo)
        swaps: list[Swap] = []
        for script, group in by_script.items():
            pay = partial(composer.swap, script=script, onchain=True, payment=True)
            if apart:
                swaps += _each(group, pay, skipped)
            else:
                swaps += _merging(composer, group, None if request.merge else 0, pay, skipped)
        return swaps

    action = replace(action, payments=(request.destination, *overrides.values()))
    plain = [vtxo for vtxo in vtxos if not vtxo.assets]
    return _settle(turn, action, plain, compose, skipped, policy, apart)


def claim(turn: Turn, action: Action, request: Claim, policy: Policy) -> Action:
    """Giving up a coin that may be worthless costs nothing, and the new one is verified."""
    row = request.vtxo
    own = scripts.find_own(turn.txn, row.script)
    lock = own.lock if own else request.lock
    assert lock, "the receiver claims only what is on our own scripts"
    vtxo = Vtxo(row.outpoint, row.amount, lock, row.created_at, row.expires_at, 0, 0, ())
    script = request.to or addresses.give_out(turn, Purpose.VTXO).lock.script

    def compose(composer: Composer, vtxos: Sequence[Vtxo], skipped: Skipped) -> list[Swap]:
        if row.assets:
            return _each(
                vtxos, partial(composer.carry, script=script, spare=policy.small_coin), skipped
            )
        return _each(vtxos, partial(composer.swap, script=script), skipped)

    return _settle(turn, action, [as_listed(vtxo, row)], compose, {}, policy, apart=False)


def _settle(
    turn: Turn,
    action: Action,
    vtxos: Sequence[Vtxo],
    compose: Compose,
    skipped: Skipped,
    policy: Policy,
    apart: bool,
) -> Action:
    """Go on with the coins that can go now. The others follow, as an operation of their own."""
    composer, waits = composer_for(turn, action), waits_of(turn, action, vtxos, policy)
    swaps = compose(composer, [vtxo for vtxo in vtxos if vtxo.outpoint not in waits], skipped)
    if not waits:
        return register(turn, action, swaps, skipped, policy, apart)
    if action.automatic and action.kind is Kind.REFRESH:  # Each asks again by itself.
        for outpoint, wait in waits.items():
            put_off(turn, action.id, [outpoint], wait)
        if swaps:
            return register(turn, action, swaps, skipped, policy, apart)
        return _nothing_due(replace(action, problem=wait.problem))
    wait = max(waits.values(), key=lambda wait: wait.until)
    waiting = [vtxo for vtxo in vtxos if vtxo.outpoint in waits]
    foreseen = compose(replace(composer, now=wait.until), waiting, skipped)
    if not foreseen:
        return register(turn, action, swaps, skipped, policy, apart)
    later, fee = priced(action, foreseen), sum(swap.fee for swap in swaps)
    slack = check_cap(action, fee + later.fee, [*swaps, *foreseen], policy)
    if not swaps:
        return postpone(turn, replace(later, skipped={**action.skipped, **skipped}), wait)
    later = replace(offshoot(later, turn.fresh_id()), max_fee=later.fee + slack // 2)
    postpone(turn, later, wait)
    follows = Problem(
        wait.problem.code, f"{wait.problem.message}; it follows as operation {later.id}"
    )
    skipped |= dict.fromkeys(later.inputs, follows)
    action = replace(action, max_fee=fee + slack // 2, sequels=(*action.sequels, later.id))
    return register(turn, action, swaps, skipped, policy, apart)


def _nothing_due(action: Action) -> Action:
    return replace(action, id="", status=Status.SUCCESSFUL)


def _carrying(
    turn: Turn,
    action: Action,
    carriers: Sequence[Vtxo],
    plain: Sequence[Vtxo],
    carry: Make,
    skipped: Skipped,
    policy: Policy,
) -> list[Swap]:
    """Renew asset coins. Those too small for their own fee share the cheapest coin that can pay."""
    swaps = _each(carriers, carry, short := Skipped())
    unpaid = [vtxo for vtxo in carriers if vtxo.outpoint in short][:_FEE_PAYERS]
    if unpaid:
        payers = [
            *plain[:_FEE_PAYERS],
            *islice(selection.spendable(turn.txn, turn.now), _FEE_PAYERS),
        ]
        waits, options = waits_of(turn, replace(action, automatic=False), payers, policy), []
        for payer in (payer for payer in payers if payer.outpoint not in waits):
            with contextlib.suppress(Refused, ProtocolError):
                options.append(carry([*unpaid, payer]))
        if action.automatic:  # Anybody can send a token, and must not run up our fees with it.
            cap = policy.fee_cap(sum(vtxo.amount for vtxo in unpaid))
            options = [swap for swap in options if swap.fee <= cap or swap.coins[-1] in plain]
        swaps += sorted(options, key=lambda swap: (swap.fee, swap.value))[:1]
    taken = {coin.outpoint for swap in swaps for coin in swap.coins}
    skipped |= {outpoint: why for outpoint, why in short.items() if outpoint not in taken}
    return swaps


def _each(coins: Sequence[Source], make: Make, skipped: Skipped) -> list[Swap]:
    return _swaps([[coin] for coin in coins], make, skipped)


def _free_and_busy(turn: Turn, due_by: Policy | None) -> tuple[Outpoint, ...]:
    """Every VTXO that is not exiting, or those that are due. The busy ones get reported."""
    now = expiry_time(turn.txn, turn.now)
    return tuple(
        coin.vtxo.outpoint
        for category in (*_FREE, Category.RESERVED)
        for coin in coins.coins_in(turn.txn, category)
        if due_by is None or urgency(coin.vtxo, now, due_by) is not Urgency.FINE
    )


def _if_all_free(turn: Turn, targets: Iterable[Outpoint]) -> list[Vtxo]:
    """Such coins grant any claim, so need no probe."""
    try:
        found = [coins.VTXOS.get(turn.txn, outpoint) for outpoint in dict.fromkeys(targets)]
    except CodecError:
        return []  # The probe leaves that coin out.
    free = [
        c.vtxo for c in found if c and (isinstance(c.state, Live | Expired) or c.holder == AUTO)
    ]
    return free if len(free) == len(found) else []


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
    if any(problem.code == Cause.NOT_FOUND for problem in skipped.values()):
        return None
    for outpoint in skipped:
        held = coins.VTXOS.get(turn.txn, outpoint) or coins.UTXOS.get(turn.txn, outpoint)
        action = ACTIONS.get(turn.txn, held.holder) if held and held.holder else None
        if action and action.kind is kind:
            return action
    return None


def _swaps(groups: Iterable[Sequence[Source]], make: Make, skipped: Skipped) -> list[Swap]:
    swaps = []
    for group in groups:
        try:
            swaps.append(make(group))
        except (Refused, ProtocolError) as error:
            if error.code == Cause.TOO_HEAVY and (half := len(group) // 2):
                swaps += _swaps([group[:half], group[half:]], make, skipped)
            else:
                skipped |= {coin.outpoint: Problem.of(error) for coin in group}
    return swaps


def _merging(
    composer: Composer,
    vtxos: Sequence[Vtxo],
    small: int | None,
    make: Make,
    skipped: Skipped,
    thrifty: bool = False,
) -> list[Swap]:
    """One swap for each coin, but those under `small`, or too small alone, share one.

    If `thrifty`, a large coin takes in none that add more to its fee than they hold.
    """
    large = [vtxo for vtxo in vtxos if small is not None and vtxo.amount >= small]
    swaps = _each(large, make, {})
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
            gain = sum(swap.value - swap.fee for swap in hosted) - (host.value - host.fee)
            if not left_out and (gain >= 0 or not thrifty):
                swaps.remove(host)
                merged = hosted
                for coin in group:
                    del skipped[coin.outpoint]
        swaps += merged
    return swaps
