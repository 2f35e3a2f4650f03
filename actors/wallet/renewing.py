"""Refreshes that nobody asked for: of coins that are due, or that must not miss a session."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice, takewhile

from arknode.actors.books import ledger
from arknode.actors.books.stranded import is_beyond_refresh
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules.expiry import deadlines
from arknode.actors.rules.worth import is_negligible
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import liquidity, operations, outage
from arknode.messages.actions import Action, Event, Kind, Status
from arknode.messages.coins import AUTO, Coin
from arknode.messages.errors import Refused
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Release, ReserveForfeit
from arknode.messages.wallet import WALLET, Gathered, Refresh, SessionOpens
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.balance import LIVE_CATEGORIES, Category
from arknode.storage.wallet import TERMS

GATHERED_AT_ONCE = 2_000
FEW = 8
"""Up to this many small coins may share an intent with large ones."""
_SESSION_TIMER, _FLOOD_TIMER = "session", "flood"
_FLOOD_PAUSE, _FLOOD_PATIENCE = 60, 12 * BLOCK


def refresh_asking(turn: Turn, policy: Policy) -> None:
    """Refresh together the VTXOs that have asked. Only the fee cap can stop them.

    A crowd of small coins goes apart and last, so that no large one shares its fate or its fee.
    """
    asking = _asking(turn)
    if outage.ping_first(turn, asking):
        return
    waiting = [coin for coin in asking if not is_beyond_refresh(turn.txn, coin)]
    if kept := set(liquidity.kept_back(turn, waiting, policy)):
        ledger.relay(turn, sorted(kept), Release(AUTO, retry_at=int(turn.now) + BLOCK), whole=False)
        waiting = [coin for coin in waiting if coin.vtxo.outpoint not in kept]
    small = [coin for coin in waiting if coin.vtxo.amount < policy.small_coin]
    large = [coin for coin in waiting if coin.vtxo.amount >= policy.small_coin]
    if large and len(small) <= FEW:
        large, small = waiting, []
    if large:
        _refresh_together(turn, large, policy, merging=False)
    if small and not _outwait_flood(turn, small, policy):
        others = _negligible_and_free(turn, policy)
        ledger.relay(turn, others, ReserveForfeit(AUTO), whole=False)
        small += _refreshable(turn, others)
        _refresh_together(turn, small, policy, merging=len(small) > FEW)
        ledger.relay(turn, others, Release(AUTO, refresh_failed=True), whole=False)
    outpoints = (coin.vtxo.outpoint for coin in asking)
    left = (at for at in outpoints if coins.VTXOS.need(turn.txn, at).holder == AUTO)
    ledger.relay(turn, left, Release(AUTO, refresh_failed=True), whole=False)
    _gather_rest(turn, asking)


def fail_asking(turn: Turn, problem: Problem) -> None:
    asking = _asking(turn)
    outage.turn_away(turn, asking, problem)
    _gather_rest(turn, asking)


def _asking(turn: Turn) -> list[Coin]:
    return list(islice(coins.coins_in(turn.txn, Category.ASKING), GATHERED_AT_ONCE))


def _gather_rest(turn: Turn, asking: list[Coin]) -> None:
    if len(asking) == GATHERED_AT_ONCE:
        turn.set_timer("gather", 0, Gathered())


def _outwait_flood(turn: Turn, small: list[Coin], policy: Policy) -> bool:
    """Put off coins that no exit would save while more keep coming, to merge them all at once."""
    vtxos = [coin.vtxo for coin in small]
    ages = [turn.now - vtxo.created_at for vtxo in vtxos]
    if not all(is_negligible(turn.txn, vtxo, policy) for vtxo in vtxos):
        return False
    if min(ages) < _FLOOD_PAUSE:
        turn.set_timer(_FLOOD_TIMER, _FLOOD_PAUSE, Gathered())
    if not turn.has_timer(_FLOOD_TIMER) or max(ages) > _FLOOD_PATIENCE:
        return False
    later = Release(AUTO, retry_at=int(turn.now) + BLOCK // 2)
    ledger.relay(turn, (vtxo.outpoint for vtxo in vtxos), later, whole=False)
    return True


def _negligible_and_free(turn: Turn, policy: Policy) -> list[Outpoint]:
    """They join a merge though they have not asked, or each would soon make one of its own."""
    view = turn.txn
    smallest = takewhile(lambda row: row[0] < policy.small_coin, coins.sizes_from(view, 1))
    rows = chain(coins.amounts_in(view, Category.RECOVERABLE), smallest)
    found = (coins.VTXOS.need(view, at).vtxo for _, at in islice(rows, GATHERED_AT_ONCE))
    return [vtxo.outpoint for vtxo in found if is_negligible(view, vtxo, policy)]


def await_session(turn: Turn, policy: Policy) -> None:
    """Only rare sessions need this: of frequent ones, some fall between due and critical."""
    schedule = TERMS.need(turn.txn).schedule
    if schedule and policy.automatic and 2 * schedule.period > policy.refresh_margin_blocks * BLOCK:
        turn.set_timer(_SESSION_TIMER, schedule.wait(turn.now), SessionOpens())


def use_session(turn: Turn, policy: Policy) -> None:
    """Coins that would be critical by the session after this one are due now."""
    schedule = TERMS.need(turn.txn).schedule
    if schedule is None or not policy.automatic or schedule.wait(turn.now):
        return await_session(turn, policy)
    following = schedule.start(turn.now) + schedule.period
    too_late = following + policy.refresh_retry_blocks * BLOCK
    horizon = following + 3 * schedule.period + policy.refresh_blocks * BLOCK

    def is_near(coin: Coin) -> bool:
        """One that is critical further from its expiry is deep, and has time to wait."""
        return coin.vtxo.expires_at < horizon

    due = [
        coin.vtxo.outpoint
        for category in LIVE_CATEGORIES
        for coin in takewhile(is_near, coins.coins_in(turn.txn, category))
        if (times := deadlines(coin.vtxo, policy)) and times.critical_at < too_late
    ]
    if due:
        ledger.relay(turn, due, ReserveForfeit(AUTO), whole=False)
        turn.tell(WALLET, Gathered())
    turn.set_timer(_SESSION_TIMER, following - turn.now, SessionOpens())
    return None


def _refreshable(turn: Turn, outpoints: Iterable[Outpoint]) -> list[Coin]:
    found = (coins.VTXOS.need(turn.txn, outpoint) for outpoint in outpoints)
    return [coin for coin in found if not is_beyond_refresh(turn.txn, coin)]


def _refresh_together(turn: Turn, waiting: list[Coin], policy: Policy, merging: bool) -> None:
    asking = tuple(coin.vtxo.outpoint for coin in waiting)
    if new := [coin.vtxo for coin in waiting if not coin.refresh_failures]:
        outpoints = tuple(vtxo.outpoint for vtxo in new)
        amount = sum(vtxo.amount for vtxo in new)
        ledger.emit(turn, Event(0, "expiring", 0, amount=amount, outpoints=outpoints))
    # Coins that cannot be recovered alone get a ride. A crowd of them pays its own way.
    expired = list(islice(coins.outpoints_in(turn.txn, Category.RECOVERABLE), FEW + 1))
    riders = _refreshable(turn, expired) if len(expired) <= FEW else []
    request = Refresh((*asking, *(coin.vtxo.outpoint for coin in riders)))
    action = Action(turn.fresh_id(), Kind.REFRESH, int(turn.now), WALLET, automatic=True)
    action = replace(action, request=request, listed_under=action.id if merging else "")
    turn.cause = action.id
    try:
        with turn.atomic():
            action = operations.start(turn, action, request, policy)
            if action.status is Status.FAILED and action.problem:
                raise action.problem.refusal()
    except Refused as refusal:
        problem = Problem(refusal.code, f"cannot refresh {len(asking)} VTXO(s): {refusal.message}")
        ledger.warn(turn, problem, asking[:100])
