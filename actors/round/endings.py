"""How a session ends without a confirmed commitment, and how a round ends."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.round import steps as do
from arknode.actors.round.steps import Command, Facts, Step, first, step
from arknode.actors.runtime.retry import backoff
from arknode.messages.actions import Abandon
from arknode.messages.errors import Cause
from arknode.messages.round import Alarm, Crashing, HangUp
from arknode.messages.round_state import (
    Acked,
    Confirmed,
    Failed,
    InBatch,
    InSession,
    Queued,
    Registering,
    Rejection,
    Round,
    Waiting,
    Withdrawing,
)
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Engage

LONGEST_WAIT = 24 * 60
ASK_AGAIN = backoff(0.5, LONGEST_WAIT)


def abort(
    round: Round,
    facts: Facts,
    problem: Problem,
    *,
    retry: bool,
    heard_end: bool = False,
    rejection: Rejection | None = None,
) -> Step:
    """End the session. Coins go free only if no batch can still complete with them."""
    round = replace(round, problem=problem, retry=retry)
    if not round.attempts and not round.exposed:
        return withdraw(round, facts, rejection)
    delay = min(problem.retry_after, LONGEST_WAIT) or ASK_AGAIN.delay(round.retries + 1)
    parking = [park(round)] if round.retries or not heard_end else []
    unheard = isinstance(round.phase, InBatch) and not heard_end
    round = replace(round, retries=round.retries + 1)
    waiting = wait(round, facts, delay, outlast_batch=unheard, rejection=rejection)
    # It may just have succeeded, and good news need not wait.
    asking = [do.SetAlarm(Alarm.ASK, 1)] if unheard and round.exposed else []
    return step(waiting.state, *parking, *waiting.commands, *asking)


def on_call_failed(round: Round, event: do.CallFailed, facts: Facts) -> Step:
    if event.problem.code == Cause.COMMITMENT_REPLAYED:
        round = replace(round, unchecked=round.unchecked[:-1])
    return abort(round, facts, event.problem, retry=True)


def on_ask_failed(round: Round, event: do.AskFailed, facts: Facts) -> Step:
    return abort(round, facts, event.problem, retry=round.retry)


def on_fault(round: Round, event: do.CheckFailed | Crashing, facts: Facts) -> Step:
    return abort(round, facts, event.problem, retry=False)


def on_hung_up(round: Round, _: object, facts: Facts) -> Step:
    return fail(round)


def on_abandon(round: Round, event: Abandon, facts: Facts) -> Step:
    rest = tuple(package for package in round.packages if package.action != event.action)
    if rest:
        return step(replace(round, packages=rest))
    ended = retire(replace(round, packages=(), phase=Failed()))
    return first(*hang_up(round, facts), then=ended)


def withdraw(round: Round, facts: Facts, rejection: Rejection | None = None) -> Step:
    """The intent is deleted before the coins go free, lest the deletion hit their next one."""
    phase = Withdrawing(_has_offered(round), rejection or _rejection(round))
    return step(
        replace(round, phase=phase),
        do.CancelAlarm(Alarm.REGISTER),
        _hang_up(round, facts),
        do.CancelAlarm(Alarm.DEADLINE),
    )


def wait(
    round: Round,
    facts: Facts,
    seconds: float = 0,
    *,
    outlast_batch: bool = False,
    rejection: Rejection | None = None,
) -> Step:
    """With `outlast_batch`, draw no conclusion from unspent inputs while it may still run."""
    phase = round.phase if isinstance(round.phase, Waiting) else Waiting()
    phase = replace(phase, rejection=rejection or _rejection(round))
    latest = facts.now + 2 * facts.terms.longest_session
    if outlast_batch or phase.batch_ends > latest:  # The clock may have been set back.
        phase = replace(phase, batch_ends=latest)
    return step(
        replace(round, phase=phase),
        *hang_up(round, facts),
        *(engage(round, False) if isinstance(round.phase, InSession) else ()),
        do.CancelAlarm(Alarm.DEADLINE),
        do.SetAlarm(Alarm.ASK, max(seconds, phase.batch_ends - facts.now)),
    )


def fail(round: Round) -> Step:
    problem = round.problem or Problem("round_failed", "the round ended without a batch")
    ended = retire(replace(round, phase=Failed()))
    return first(do.HandBack(problem, _rejection(round)), then=ended)


def retire(round: Round) -> Step:
    """A commitment that is neither final nor dead is left to the coins under it, if any."""
    final = round.phase.txid if isinstance(round.phase, Confirmed) else ""
    return step(
        replace(round, claims=()),
        do.Unclaim(round.claims),
        *(do.Unwatch(attempt.txid) for attempt in round.attempts),
        *(do.ShareWatch(txid) for txid in round.live if txid != final),
        do.Retire(),
    )


def engage(round: Round, engaged: bool) -> list[Command]:
    """Under a running batch, a coin puts its exit off until its last call."""
    return [
        do.TellCoins(outpoints, Engage(package.action, engaged), whole=False)
        for package in round.packages
        if (outpoints := tuple(coin.outpoint for coin in package.forfeits))
    ]


def hang_up(round: Round, facts: Facts) -> list[Command]:
    """Nothing, outside a session."""
    if not isinstance(round.phase, InSession):
        return []
    return [do.CancelAlarm(Alarm.REGISTER), _hang_up(round, facts)]


def park(round: Round) -> do.Park:
    if not round.live:
        return do.Park("the outcome of its batch")
    reason = f"commitment {round.live[-1]} to confirm"
    if round.problem:
        reason += ", or for another batch: its signatures are out, so the coins stay locked"
    return do.Park(reason)


def _hang_up(round: Round, facts: Facts) -> HangUp:
    may_be_queued = isinstance(round.phase, Registering | Queued | Acked | Withdrawing)
    queued = round.inputs if may_be_queued and _has_offered(round) else ()
    return HangUp(facts.key, round.session, queued)


def _has_offered(round: Round) -> bool:
    match round.phase:
        case Registering(cosigner) if cosigner:
            return True  # Its registration may have arrived without an answer.
        case Withdrawing(offered) if offered:
            return True
    return bool(round.intents)


def _rejection(round: Round) -> Rejection:
    phase = round.phase
    return phase.rejection if isinstance(phase, Waiting | Withdrawing) else Rejection()
