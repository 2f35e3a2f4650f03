"""Work that must wait: for a coin to be old enough, for a cheaper moment, or for the operator.

Waiting is no failed try. Each coin still keeps its own deadline, so no "later" can outlast it.
"""

from __future__ import annotations

import math
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from arknode.actors.books import ledger
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules.expiry import deadlines
from arknode.actors.rules.listing import fee_input
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.coins import Vtxo
from arknode.messages.errors import SIGNER_WAITS
from arknode.messages.operator import Terms
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Release, ReserveForfeit
from arknode.messages.wallet import WALLET, Board, Leave, Refresh, Request, Send, WaitOver
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import VTXOS
from arknode.storage.rotation import cutoff_of
from arknode.storage.wallet import TERMS, expiry_gap

CLOCK_DOUBT = 60
"""Added to a moment that the operator judges by its own clock."""
UNANNOUNCED = 60
"""For this many seconds callers simply keep waiting. Then they are told what for."""
_PRICE_SAMPLES = 12


@dataclass(frozen=True, slots=True)
class Wait:
    until: int
    problem: Problem

    @classmethod
    def told(cls, now: float, problem: Problem) -> Wait:
        return cls(math.ceil(now + problem.retry_after), problem)


def when(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(timestamp))


def waits_of(
    turn: Turn, action: Action, vtxos: Sequence[Vtxo], policy: Policy
) -> dict[Outpoint, Wait]:
    """For each coin that should not go into a round now, until when and why."""
    terms, now = TERMS.need(turn.txn), int(turn.now)
    gap, waits = expiry_gap(turn.txn, now), {}
    thrifty = action.automatic and action.kind is not Kind.RECEIVE and terms.fees.reads("now")
    thrifty = thrifty and not (isinstance(action.request, Refresh) and action.request.urgent)
    for vtxo in vtxos:
        priced = fee_input(vtxo)
        if gap and priced.kind == "vtxo" and (ripe := priced.expires_at - gap) > now:
            until = ripe + CLOCK_DOUBT
            text = f"the operator takes no coin this young into a batch before {when(until)}"
            waits[vtxo.outpoint] = Wait(until, Problem("too_young", text))
        elif thrifty and (until := _cheapest_moment(vtxo, terms, now, policy)) > now:
            text = f"the operator's fee is lower from {when(until)}"
            waits[vtxo.outpoint] = Wait(until, Problem("cheaper_later", text))
    return waits


def _cheapest_moment(vtxo: Vtxo, terms: Terms, now: int, policy: Policy) -> int:
    """The first with the lowest fee, among those that leave hours for tries before an exit."""
    times, priced = deadlines(vtxo, policy), fee_input(vtxo)
    last = min(times.critical_at if times else 0, cutoff_of(terms, vtxo.lock.signer) or math.inf)
    moments = range(now, int(last) - policy.refresh_margin_blocks * BLOCK // 2 - CLOCK_DOUBT)

    def fee(at: int) -> int:
        return math.ceil(terms.fees.vtxo_term(priced, at))

    try:
        if not moments or fee(now) <= 0:
            return now
        best = min((*moments[:: len(moments) // _PRICE_SAMPLES + 1], moments[-1]), key=fee)
        if best == now:
            return now
        lowest = fee(best)
        return (
            now
            + bisect_left(range(now, best), True, key=lambda at: fee(at) <= lowest)
            + CLOCK_DOUBT
        )
    except ProtocolError:
        return now  # Composing names the fault.


def put_off(turn: Turn, holder: str, outpoints: Sequence[Outpoint], wait: Wait) -> None:
    """Leave the coins free, and have them ask for no refresh meanwhile."""
    ledger.relay(turn, outpoints, ReserveForfeit(holder, adopt=True), whole=False)
    ledger.relay(turn, outpoints, Release(holder, retry_at=wait.until), whole=False)


def postpone(turn: Turn, action: Action, wait: Wait) -> Action:
    """Keep an action that has signed nothing, to compose it again when the wait is over.

    Its coins stay spendable through a long wait, unless they are promised to somebody.
    """
    request = action.request
    assert isinstance(request, Request), "only requested actions wait"
    vtxos = [outpoint for outpoint in action.inputs if VTXOS.has(turn.txn, outpoint)]
    put_off(turn, action.id, vtxos, wait)
    action = replace(action, owner=WALLET, stage=Stage.LOCKED, problem=wait.problem, least_fee=0)
    any_coins_do = isinstance(request, Send) and not (request.vtxos or request.everything)
    if not any_coins_do:
        action = replace(action, request=pinned(request, action.inputs))
    if wait.until <= turn.now + BLOCK or not (any_coins_do or isinstance(request, Refresh)):
        ledger.relay(turn, vtxos, ReserveForfeit(action.id, idle_until=wait.until), whole=False)
    elif action.automatic and action.kind is Kind.REFRESH:
        return ledger.cancel(turn, action)  # Each coin asks again by itself.
    else:
        action = replace(action, inputs=())
        ledger.funds_moved(turn)
    turn.set_timer(timer_of(action.id), wait.until - turn.now, WaitOver(action.id))
    is_slow = wait.until > action.created_at + UNANNOUNCED
    parked = f"its next try, at {when(wait.until)}" if is_slow else ""
    parked = SIGNER_WAITS.get(wait.problem.code, parked)
    return ledger.retract(turn, replace(action, parked=parked, not_before=wait.until))


def timer_of(action: str) -> str:
    return f"wait:{action}"


def pinned(request: Request, inputs: tuple[Outpoint, ...]) -> Request:
    """The request for exactly these coins, so that a later try takes none that came since."""
    match request:
        case Board():
            return Board(inputs)
        case Refresh() | Send():
            return replace(request, vtxos=inputs)
        case Leave():
            overrides = tuple(pair for pair in request.overrides if pair[0] in inputs)
            return replace(request, vtxos=inputs, overrides=overrides)
    return request
