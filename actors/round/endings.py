"""What a round does when a session ends without a confirmed commitment."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors import ledger
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.round import Alarm, HangUp, Phase, Round, Wake
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, Returned
from arknode.storage.wallet import TERMS

ASK_AGAIN = backoff(0.5, 24 * 60)
_MAY_BE_QUEUED = (Phase.REGISTERING, Phase.REGISTERED, Phase.ACKED)


def stumble(
    turn: Turn, round: Round, problem: Problem, retry_in: float | None, heard_end: bool = False
) -> Round:
    """End the session. Coins go free only if no batch can still complete with them."""
    round = replace(round, problem=problem, retry_in=retry_in)
    if not round.attempts and not round.exposed:
        return withdraw(turn, round)
    delay = ASK_AGAIN.delay(round.retries + 1)
    if not heard_end and round.batch:  # The batch may still be running.
        delay = max(delay, 2 * TERMS.need(turn.txn).session_seconds)
    if round.retries or not heard_end:
        park(turn, round)
    return wait(turn, replace(round, retries=round.retries + 1), delay)


def withdraw(turn: Turn, round: Round) -> Round:
    """The intent is deleted before the coins go free, lest the deletion hit their next one."""
    hang_up(turn, round)
    turn.cancel_timer(Alarm.DEADLINE)
    return replace(round, phase=Phase.WITHDRAWING, branch=None)


def wait(turn: Turn, round: Round, seconds: float) -> Round:
    if round.phase.in_session:
        hang_up(turn, round)
    turn.cancel_timer(Alarm.DEADLINE)
    turn.set_timer(Alarm.ASK, seconds, Wake(Alarm.ASK))
    return replace(round, phase=Phase.WAITING, branch=None, batch="")


def hang_up(turn: Turn, round: Round) -> None:
    sent = bool(round.cosigner or round.intents)
    queued = sent and (round.phase in _MAY_BE_QUEUED or round.phase is Phase.WITHDRAWING)
    turn.cancel_timer(Alarm.REGISTER)
    turn.effect(HangUp(turn.key, round.session, round.inputs if queued else ()))


def park(turn: Turn, round: Round) -> None:
    live = [attempt.txid for attempt in round.attempts if not attempt.dead]
    reason = f"commitment {live[-1]} to confirm" if live else "the outcome of its batch"
    if round.problem and live:
        reason += ", or for another batch: its signatures are out, so the coins stay locked"
    for package in round.packages:
        ledger.park(turn, package.action, reason, round.problem)


def fail(turn: Turn, round: Round) -> Round:
    """Hand every action back to the wallet, which frees its coins or tries again."""
    problem = round.problem or Problem("round_failed", "the round ended without a batch")
    for package in round.packages:
        ledger.hand_back(turn, package.action)
        turn.tell(WALLET, Returned(package.action, problem, round.retry_in, round.terms))
    return replace(round, phase=Phase.FAILED, terms=None)
