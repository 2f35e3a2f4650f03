"""While the operator is away, one request stands in for each refresh that could only fail.

Coins ask and fail at the same moments as if rounds were opened, so their deadlines are the same.
"""

from __future__ import annotations

from collections.abc import Sequence

from arknode.actors.books import ledger
from arknode.actors.policy import BLOCK
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind
from arknode.messages.coins import AUTO, Coin
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Release
from arknode.messages.wallet import WALLET, Gathered, PingOperator
from arknode.storage.coins import VTXOS

REAL_TRY_SECONDS = 12 * BLOCK
"""An operator might run batches and fail the ping, so a round is still opened this often."""
_TIMER = "outage"


def is_away(problem: Problem) -> bool:
    """One that names a time to come back is there."""
    return problem.code == "operator_unreachable" and not problem.retry_after


def note_failure(turn: Turn, action: Action, problem: Problem) -> None:
    if _shows_outage(action, problem) and not turn.has_timer(_TIMER):
        turn.set_timer(_TIMER, REAL_TRY_SECONDS, Gathered())


def is_no_news(turn: Turn, action: Action, problem: Problem) -> bool:
    """It failed as its coins' last refresh did, so more tries within the second are wasted."""
    coins = (VTXOS.get(turn.txn, outpoint) for outpoint in action.inputs)
    is_repeat = all(coin and _has_just_failed(coin) for coin in coins)
    return _shows_outage(action, problem) and turn.has_timer(_TIMER) and is_repeat


def ping_first(turn: Turn, asking: Sequence[Coin]) -> bool:
    """Whether these coins wait for the ping. A coin's first try is always a real one."""
    waits = bool(asking) and turn.has_timer(_TIMER) and all(map(_has_just_failed, asking))
    if waits:
        turn.effect(PingOperator())
    return waits


def end(turn: Turn) -> None:
    turn.cancel_timer(_TIMER)
    turn.tell(WALLET, Gathered())


def turn_away(turn: Turn, asking: Sequence[Coin], problem: Problem) -> None:
    if failed := tuple(coin.vtxo.outpoint for coin in asking if _has_just_failed(coin)):
        message = f"cannot refresh {len(failed)} VTXO(s): {problem.message}"
        ledger.warn(turn, Problem(problem.code, message), failed[:100])
        ledger.relay(turn, failed, Release(AUTO, refresh_failed=True), whole=False)
        ledger.funds_moved(turn)


def _shows_outage(action: Action, problem: Problem) -> bool:
    return action.automatic and action.kind is Kind.REFRESH and is_away(problem)


def _has_just_failed(coin: Coin) -> bool:
    return bool(coin.refresh_failures) and not coin.refresh_after
