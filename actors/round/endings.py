"""What a round does when a session ends without a confirmed commitment."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.round import Alarm, HangUp, Phase, Round, Wake
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Engage
from arknode.messages.wallet import WALLET, Returned
from arknode.storage.wallet import TERMS

LONGEST_WAIT = 24 * 60
ASK_AGAIN = backoff(0.5, LONGEST_WAIT)
_MAY_BE_QUEUED = (Phase.REGISTERING, Phase.REGISTERED, Phase.ACKED)


def stumble(
    turn: Turn, round: Round, problem: Problem, retry: bool, heard_end: bool = False
) -> Round:
    """End the session. Coins go free only if no batch can still complete with them."""
    round = replace(round, problem=problem, retry=retry)
    if not round.attempts and not round.exposed:
        return withdraw(turn, round)
    delay = min(problem.retry_after, LONGEST_WAIT) or ASK_AGAIN.delay(round.retries + 1)
    if round.retries or not heard_end:
        park(turn, round)
    round = replace(round, retries=round.retries + 1)
    if heard_end or not round.batch:
        return wait(turn, round, delay)
    round = wait(turn, outlast_batch(turn, round), delay)
    if round.exposed:  # It may just have succeeded, and good news need not wait.
        turn.set_timer(Alarm.ASK, 1, Wake(Alarm.ASK))
    return round


def outlast_batch(turn: Turn, round: Round) -> Round:
    """Draw no conclusion from unspent inputs while the batch may still be running."""
    return replace(round, batch_ends=turn.now + 2 * TERMS.need(turn.txn).longest_session)


def withdraw(turn: Turn, round: Round) -> Round:
    """The intent is deleted before the coins go free, lest the deletion hit their next one."""
    hang_up(turn, round)
    turn.cancel_timer(Alarm.DEADLINE)
    return replace(round, phase=Phase.WITHDRAWING, branch=None)


def wait(turn: Turn, round: Round, seconds: float = 0) -> Round:
    if round.phase.in_session:
        hang_up(turn, round)
        engage(turn, round, False)
    turn.cancel_timer(Alarm.DEADLINE)
    turn.set_timer(Alarm.ASK, max(seconds, round.batch_ends - turn.now), Wake(Alarm.ASK))
    return replace(round, phase=Phase.WAITING, branch=None, batch="")


def engage(turn: Turn, round: Round, engaged: bool) -> None:
    """Expiry starts no exit under a running batch, and must be free to once it is over."""
    for package in round.packages:
        outpoints = (coin.outpoint for coin in package.forfeits)
        ledger.relay(turn, outpoints, Engage(package.action, engaged), whole=False)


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
        action = ledger.get(turn.txn, package.action)
        least_fee = action.least_fee if round.terms is None else round.least_fee
        ledger.record(turn, replace(action, problem=problem, least_fee=least_fee))
        ledger.hand_back(turn, package.action)
        turn.tell(
            WALLET, Returned(package.action, problem, round.retry, round.terms, round.refusal)
        )
    return replace(round, phase=Phase.FAILED, terms=None)
