"""The exiter: runs every exit, so that ancestors and fee coins are shared without a protocol.

It works in passes. Each reads the chain, brings the store into line with it, and signs and sends
what is then due. Nothing is remembered of a pass but what it stored, so a crash, a reorg and an
eviction are all met by the next one.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, watches
from arknode.actors.books.passes import PassActor
from arknode.actors.effects.chain_reading import no_fee_rate
from arknode.actors.exit import bumping, rates, reserve, starting, steps
from arknode.actors.exit.driving import Drive
from arknode.actors.exit.events import Looked
from arknode.actors.exit.jobs import advance, end_overtaken, has_published
from arknode.actors.flow import Rank
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import Resolvers
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Action, Resume, Stage, Status
from arknode.messages.bump import BumpExit
from arknode.messages.codec import Record
from arknode.messages.errors import FeeTooHigh
from arknode.messages.exit import (
    EXIT,
    Appraise,
    AskQuote,
    Broadcast,
    Doubt,
    Exit,
    Exiting,
    MeasureReserve,
    Publishing,
    Recheck,
    Refusal,
    Reserve,
    ReserveStale,
    Sent,
    Sign,
    Signed,
    Spend,
    Survey,
    Surveyed,
    WaitingForDelay,
)
from arknode.messages.progress import Progress
from arknode.messages.runtime import EffectFailed, Problem, Started
from arknode.messages.scanner import SCANNER, Poll, TxNews
from arknode.messages.vtxo import ExitWanted
from arknode.messages.wallet import Begin, Closing
from arknode.storage.exits import JOBS, RESERVE, STEPS, has_work
from arknode.storage.rotation import FEE_RATE

_FIRST_POLL = 0.25
_QUIET_POLLS = 6
"""A pass costs several requests, so with no trouble it comes this much rarer than a look."""


class Exiter(PassActor[Exiting]):
    kind = EXIT
    rank = Rank.OPERATION
    blank = Exiting(Progress())

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.resolvers = Resolvers()

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Working" if isinstance(state, Exiting) and state.progress.busy else "Idle"

    def begin_pass(self, turn: Turn) -> None:
        self.update(turn, sent=())
        turn.cancel_timer("poll")
        turn.effect(Survey())

    def receive(self, turn: Turn, message: Record) -> Record | None:
        state = self.state(turn)
        match message:
            case Appraise(request):
                outpoints = (target.outpoint for target in starting.targets_of(turn.txn, request))
                self.update(turn, asked=tuple(dict.fromkeys((*state.asked, *outpoints))))
                return self.want_pass(turn)
            case AskQuote(request):
                rate = self._rate_for(turn, request)
                return starting.price(turn.txn, request, rate, self.resolvers)[0].quote()
            case Begin(Action(request=Exit() as request) as blank):
                rate = self._rate_for(turn, request)
                action = starting.begin(turn, blank, request, rate, self.resolvers)
                _unpark(turn)
                self.want_pass(turn)
                return ledger.get(turn.txn, action.id)
            case Begin(Action(request=BumpExit() as bump) as blank):
                rate = self._rate_for(turn, bump)
                action = bumping.by_hand(turn, blank, bump, rate, self.resolvers)
                _unpark(turn)
                self.want_pass(turn)
                return ledger.get(turn.txn, action.id)
            case ReserveStale():
                reserve.ask_for_measure(turn)
            case Reserve():
                RESERVE.put(turn.txn, "", message)
            case EffectFailed(MeasureReserve()):
                pass  # The next block asks again.
            case Closing():
                pass  # A measure ends by itself.
            case ExitWanted():
                if starting.begin_automatic(turn, message, self._policy):
                    self.want_pass(turn)
            case Abandon(id):
                self._abandon(turn, id)
            case Started():
                if state.progress.busy or has_work(turn.txn):
                    self.restart_pass(turn)
            case Resume() | Recheck():
                end_overtaken(turn, self.resolvers)
                if isinstance(message, Resume):
                    _unpark(turn)
                self.want_pass(turn)
            case TxNews(txid, block=None):  # If it comes back, a pass files it again.
                watches.forget(turn.txn, txid, EXIT)
            case TxNews() | Doubt():
                if isinstance(message, Doubt):
                    steps.doubt(turn, message.since)
                if has_work(turn.txn):
                    _unpark(turn)
                    self.want_pass(turn)
            case Surveyed():
                self._take_in(turn, message)
                self._drive(turn)
            case Signed(raws):
                _store_signed(turn, raws)
                self._drive(turn)
            case Sent(refusals):
                _store_refusals(turn, refusals)
                turn.effect(Survey())
            case EffectFailed(_, problem):
                for job in JOBS.values(turn.txn):
                    _park(turn, job.action, "the chain source", problem)
                self._rest(turn, problem)
            case _:
                raise Unexpected(message)
        return None

    def _rate_for(self, turn: Turn, request: Exit | BumpExit) -> float:
        """An exit that an actor asks for has had no survey, so the scanner's rate may stand in."""
        if request.fee_rate and request.fee_rate > (most := self._policy.max_fee_rate):
            raise FeeTooHigh(f"{request.fee_rate:g} sat/vB is over max_fee_rate, which is {most:g}")
        rate = request.fee_rate or self.state(turn).fee_rate
        rate = rate or float(FEE_RATE.get(turn.txn, "") or 0)
        if not (rate := rate or self._policy.fallback_fee_rate):
            raise no_fee_rate()
        return min(rate, self._policy.max_fee_rate)

    def _abandon(self, turn: Turn, id: str) -> None:
        for part in ledger.get(turn.txn, id).parts:
            if (action := ledger.get(turn.txn, part)).status is Status.PENDING:
                ledger.cancel(turn, action)
        end_overtaken(turn, self.resolvers)
        self.want_pass(turn)

    def _take_in(self, turn: Turn, surveyed: Surveyed) -> None:
        txn, rate = turn.txn, min(surveyed.fee_rate, self._policy.max_fee_rate)
        self.update(turn, tip=surveyed.tip, fee_rate=surveyed.fee_rate, unlearnt=surveyed.unlearnt)
        end_overtaken(turn, self.resolvers)
        steps.take_in(turn, surveyed.standings, surveyed.tip)
        jobs = [job for outpoint in surveyed.spenders if (job := JOBS.get(txn, outpoint))]
        unvetted = []
        for job in jobs:
            seen, _ = advance(turn, job, Looked(surveyed.spenders[job.outpoint]), self.resolvers)
            if not seen.vetted:
                unvetted.append(seen)
        for given in dict.fromkeys(job.fee_rate for job in unvetted):
            alike = [job for job in unvetted if job.fee_rate == given]
            starting.vet(turn, alike, given or rate or rates.FLOOR, self.resolvers)
        if rate or JOBS.is_empty(txn):
            self.update(turn, guess=0.0)
        else:
            self.update(
                turn, guess=rates.guess(txn, self.state(turn).guess, surveyed.tip.block.height)
            )

    def _drive(self, turn: Turn) -> None:
        state = self.state(turn)
        assert state.tip, "a pass begins with a survey"
        drive = Drive(turn, state.tip, state, self._policy, self.resolvers)
        drive.run()
        self.update(turn, shortage=drive.shortage)
        if state.guess and state.shortage and not drive.shortage:  # Miners have taken that rate.
            self.update(turn, guess=max(state.guess, state.shortage.wanted.rate))
        fresh = {key: each for key, each in drive.packages.items() if each[0] not in state.sent}
        if drive.unsigned:
            turn.effect(Sign(tuple(drive.unsigned)))
        elif fresh:
            for _, _, jobs in fresh.values():
                for job in jobs:
                    ledger.advance(turn, job.action, Stage.SUBMITTED)
            _store_refusals(turn, dict.fromkeys(fresh))  # From here on it may be out.
            sent = (*state.sent, *(txid for txid, _, _ in fresh.values()))
            self.update(turn, sent=sent)
            turn.effect(Broadcast({key: raws for key, (_, raws, _) in fresh.items()}))
        else:
            for id, (reason, problem) in drive.waits.items():
                if not state.progress.again:
                    _park(turn, id, reason, problem)
            _reopen_cancelling(turn)
            self._rest(turn, None)

    def _rest(self, turn: Turn, problem: Problem | None) -> None:
        """A new block brings a pass. A timer is for what changes without one."""
        state, txn = self.state(turn), turn.txn
        accepted = state.sent and not any(step.refusal for step in STEPS.values(txn))
        accepted = accepted and not any(job.refusal for job in JOBS.values(txn))
        idle = 0 if accepted else min(state.idle_passes + 1, 20)
        asked = state.asked if state.progress.again else ()
        self.update(turn, asked=asked, sent=(), idle_passes=idle)
        turn.cause = ""
        if state.sent:
            turn.tell(SCANNER, Poll())  # A chain that mines on demand has a new block.
        if not self.end_pass(turn, problem):
            return
        trouble = problem or state.unlearnt
        if any(trouble or not isinstance(job.state, WaitingForDelay) for job in JOBS.values(txn)):
            longest = self._policy.chain_poll_seconds * (1 if trouble else _QUIET_POLLS)
            delay = backoff(_FIRST_POLL, longest, factor=16).delay(idle + 1)
            turn.set_timer("poll", max(delay, trouble.retry_after if trouble else 0), Recheck())


def _park(turn: Turn, id: str, reason: str, problem: Problem | None) -> None:
    ledger.park(turn, id, reason, problem)
    if problem:
        ledger.warn(turn, problem, ledger.get(turn.txn, id).inputs)


def _unpark(turn: Turn) -> None:
    """Whoever waits for the node to come to rest now waits for this pass."""
    for job in JOBS.values(turn.txn):
        ledger.park(turn, job.action, "")


def _reopen_cancelling(turn: Turn) -> None:
    """An exit whose every broadcast was refused has given nothing away, and can be cancelled."""
    for job in JOBS.values(turn.txn):
        action = ledger.get(turn.txn, job.action)
        troubled = action.problem and action.stage is Stage.SUBMITTED
        if troubled and isinstance(job.state, Publishing) and not has_published(turn.txn, job):
            ledger.retract(turn, action)


def _store_signed(turn: Turn, raws: dict[str, bytes]) -> None:
    def signed(spend: Spend) -> Spend:
        return replace(spend, raw=spend.raw or raws.get(spend.txid, b""))

    for txid, step in STEPS.items(turn.txn):
        if any(child.spend.txid in raws for child in step.children):
            children = tuple(replace(child, spend=signed(child.spend)) for child in step.children)
            STEPS.put(turn.txn, txid, replace(step, children=children))
    for key, job in JOBS.items(turn.txn):
        if any(sweep.txid in raws for sweep in job.sweeps):
            JOBS.put(turn.txn, key, replace(job, sweeps=tuple(map(signed, job.sweeps))))


def _store_refusals(turn: Turn, refusals: dict[str, Refusal | None]) -> None:
    for subject, refusal in refusals.items():
        if step := STEPS.get(turn.txn, subject):
            STEPS.put(turn.txn, subject, replace(step, refusal=refusal))
        elif job := JOBS.get(turn.txn, subject):
            JOBS.put(turn.txn, subject, replace(job, refusal=refusal.problem if refusal else None))
