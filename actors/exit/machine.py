"""Every transition of an exit job.

Once it has started, its phase is whatever the chain last showed, so a reorg is no special case.
Its events carry all that it needs to know, and so it takes no facts.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.exit import events as e
from arknode.actors.machine import Machine, Step
from arknode.messages.coins import Coin, ExitTrigger, Forfeiting, Spending, UnilateralExit
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.errors import Cause
from arknode.messages.exit import (
    Completed,
    ExitJob,
    Failed,
    Pending,
    Publishing,
    SweepBroadcast,
    SweepStored,
    WaitingForDelay,
)
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Amend, ExitConfirmed, ExitFailed, SpentElsewhere, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx

Next = Step[ExitJob, e.Command]
Published = WaitingForDelay | SweepStored | SweepBroadcast
Started = Publishing | Published
EXPLAIN_BLOCKS = 144
"""The coin is gone either way, so only the books wait."""

_MEANINGS = (
    (Pending, "waiting for a look at the chain"),
    (Publishing, "its ancestors go on chain"),
    (WaitingForDelay, "on chain, and timelocked"),
    (SweepStored, "its final spend is made"),
    (SweepBroadcast, "waiting to be buried"),
    (Completed, "in the on-chain wallet"),
    (Failed, "given up, or overtaken"),
)
MACHINE = Machine[ExitJob, None, e.Command](
    "exit",
    "Unilateral exit",
    {phase: (phase.LABEL.value, meaning) for phase, meaning in _MEANINGS},
    starts=Pending,
    ends=Completed | Failed,
    phase_of=lambda job: job.state,
)
on = MACHINE.on
_REORG = {Publishing: "reorg of an ancestor"}


@on(Pending, e.Looked, {Publishing: "surveyed"})
def _first_look(job: ExitJob, look: e.Looked, _: None) -> Next:
    return Step(replace(job, state=Publishing() if job.vetted else job.state, spender=look.spender))


@on(Started, e.Looked)
def _looked(job: ExitJob, look: e.Looked, _: None) -> Next:
    return Step(replace(job, spender=look.spender))


@on(Pending, e.Affordable, {Publishing: "surveyed"})
def _affordable(job: ExitJob, priced: e.Affordable, _: None) -> Next:
    return Step(replace(job, state=Publishing()), (e.ExpectFee(priced.fee),))


@on(Pending, e.Declined, {Failed: "declined"})
def _declined(job: ExitJob, declined: e.Declined, _: None) -> Next:
    problem, marks = declined.problem, []
    if problem.code == Cause.SWEPT:
        marks = _tell_coin(job, Amend(swept=True))
    elif declined.on_chain:  # Or payments would pick it, and fail.
        marks = _tell_coin(job, Amend(dispute=Dispute(DisputeCause.ON_CHAIN)))
    return _give_up(job, problem, e.Warn(cannot_start(job.outpoint, job.trigger, problem)), *marks)


@on(Pending | Started, e.Cancelled, {Failed: "cancelled"})
def _cancelled(job: ExitJob, event: e.Cancelled, _: None) -> Next:
    message = f"the exit of {job.outpoint} was cancelled"
    message += f": {event.why}" if event.why else ""
    return _give_up(job, Problem(Cause.CANCELLED, message))


@on(Pending | Started, e.Overtaken, {Failed: "spent"})
def _overtaken(job: ExitJob, overtaken: e.Overtaken, _: None) -> Next:
    message = f"{job.outpoint} was {type(overtaken.coin.state).__name__.lower()}"
    return _give_up(job, Problem("exit_overtaken", f"{message} while it was exiting"))


@on(Started, e.PathUnconfirmed, _REORG)
def _publish(job: ExitJob, event: e.PathUnconfirmed, _: None) -> Next:
    return Step(replace(job, state=Publishing()), (e.PublishPath(),))


@on(Started, e.AncestorConflicted, {**_REORG, Failed: "cut off"})
def _ancestor_conflicted(job: ExitJob, lost: e.AncestorConflicted, _: None) -> Next:
    problem = Problem("rival_spend", f"{lost.rival} has spent an input of the ancestor {lost.txid}")
    if not lost.final:
        return _outwait(replace(job, state=Publishing()), problem)
    if lost.swept:  # No exit is possible any more, and a round still recovers the value.
        message = f"the operator swept an expired ancestor of {job.outpoint} in {lost.rival}"
        problem = Problem(Cause.SWEPT, f"{message}; `arknode refresh` recovers it")
        return _give_up(job, problem, *_tell_coin(job, Amend(swept=True)))
    return _fail(job, problem) if lost.published else _give_up(job, problem)


@on(
    Started,
    e.CoinConfirmed,
    {WaitingForDelay: "timelocked", SweepStored: "no sweep is out", SweepBroadcast: "sweep seen"},
)
def _coin_confirmed(job: ExitJob, coin: e.CoinConfirmed, _: None) -> Next:
    if not coin.mature:
        return _enter(job, WaitingForDelay(), e.Wait(f"the exit delay of {coin.delay} to pass"))
    reason = "the sweep to confirm"
    if job.spender and (ours := _own_spend(job, job.spender.txid)):
        return _enter(job, SweepBroadcast(), e.Wait(reason), e.SendFinalSpend(ours.txid))
    return _enter(job, SweepStored(), e.Wait(reason, job.refusal), e.SendFinalSpend(""))


@on(
    Started,
    e.SpendConfirmed,
    {SweepBroadcast: "sweep seen", Completed: "sweep final", Failed: "spent"},
)
def _spend_confirmed(job: ExitJob, spend: e.SpendConfirmed, _: None) -> Next:
    ours, ended = _own_spend(job, spend.txid), e.EndCustomCoin(spend.txid)
    if ours and not spend.final:
        return _enter(job, SweepBroadcast(), e.Wait(f"the sweep to be {spend.final_depth} deep"))
    if ours:
        spent = _tell_coin(job, ExitConfirmed(spend.txid))
        job = replace(job, state=Completed(ours.serialize()))
        return Step(job, (*spent, ended, e.Succeed(ours, spend.block), e.Close()))
    problem = Problem("rival_spend", f"{spend.txid} has spent {job.outpoint}")
    if not spend.final:
        return _outwait(job, problem)
    # Every way to spend a wallet VTXO needs our key. A holder that lent it books the outcome.
    if spend.coin is None or _was_lent(spend.coin, spend.txid):
        return _fail(job, problem, ended)
    since = job.outspent_at or spend.height
    if spend.may_be_booked and spend.height < since + EXPLAIN_BLOCKS:
        waiting = e.Wait("the operator to show what its coin was spent for", problem)
        return Step(replace(job, outspent_at=since), (waiting,))
    gone = e.TellCoin(SpentElsewhere(spend.txid))
    return _fail(job, problem, ended, gone, e.BookSpentElsewhere(spend.txid))


def final_spends(job: ExitJob) -> list[Tx]:
    """The spends of its coin that count as success."""
    if job.final:
        return [Tx.parse(job.final)]
    return [Tx.parse(sweep.raw) for sweep in job.sweeps if sweep.raw]


def cannot_start(outpoint: Outpoint, trigger: ExitTrigger, why: Problem) -> Problem:
    danger = "is at its deadline" if trigger is ExitTrigger.EXPIRY else "is at risk on chain"
    message = f"{outpoint} {danger}, and its exit cannot start: {why.message}"
    return Problem("exit_declined", message)


def _own_spend(job: ExitJob, txid: str) -> Tx | None:
    return next((tx for tx in final_spends(job) if tx.txid == txid), None)


def _was_lent(coin: Coin, spender: str) -> bool:
    claim = coin.state.earlier if isinstance(coin.state, UnilateralExit) else None
    if isinstance(claim, Forfeiting):
        return spender in claim.forfeits
    return isinstance(claim, Spending) and claim.engaged


def _enter(job: ExitJob, state: Published, *work: e.Work) -> Next:
    submitted = [] if state == job.state else [e.MarkSubmitted()]
    return Step(replace(job, state=state), (*submitted, *work))


def _outwait(job: ExitJob, rival: Problem) -> Next:
    return Step(job, (e.Wait("a rival spend to become final, or be reorged away", rival),))


def _give_up(job: ExitJob, problem: Problem, *first: e.Command) -> Next:
    """End a job that leaves its coin as it found it, or whose coin has gone another way."""
    freed = _tell_coin(job, ExitFailed(), whole=False)
    job = replace(job, state=Failed(problem, retriable=True))
    return Step(job, (*first, *freed, e.Fail(problem), e.Close()))


def _fail(job: ExitJob, problem: Problem, *then: e.Command) -> Next:
    """End it for good: its coin is not given back, and gets no other job."""
    job = replace(job, state=Failed(problem, retriable=False))
    return Step(job, (e.Fail(problem), e.Close(), *then))


def _tell_coin(job: ExitJob, event: VtxoEvent, whole: bool = True) -> list[e.TellCoin]:
    return [e.TellCoin(event, whole)] if job.in_balance else []
