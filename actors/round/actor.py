"""A round: one intent, followed from its packages to a final commitment, or to failure."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor
from arknode.actors.round import adoption, attempts, endings, session, settlement
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Resume
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.codec import Record
from arknode.messages.errors import Refused
from arknode.messages.round import (
    ROUNDS,
    Ack,
    Alarm,
    AskStanding,
    Crashing,
    HangUp,
    Heard,
    HungUp,
    Package,
    Phase,
    Round,
    SendForfeits,
    SessionEffect,
    Standing,
    Waiver,
    Wake,
)
from arknode.messages.runtime import EffectFailed, Problem
from arknode.messages.scanner import Fate, TxNews
from arknode.protocol.errors import ProtocolError
from arknode.storage.backup import INHERITED
from arknode.storage.rounds import ENDED_ROUNDS
from arknode.storage.wallet import TERMS, TIP


class RoundActor(PolicyActor):
    kind = "round"
    supervisor = ROUNDS
    urgent = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return state.phase.value if isinstance(state, Round) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        round = turn.state_as(Round)
        if isinstance(message, Package):
            after = _add(turn, round, message)
        elif round is None:
            return  # It has ended, and this comes late.
        else:
            after = self._advance(turn, session.reckon(turn, round, self._policy), message)
        settled = isinstance(message, TxNews) and message.txid == after.adopted
        if after.phase is Phase.FAILED or (settled and _is_last(message)):
            _end(turn, after)
        elif after != round:
            turn.become(after)

    def _advance(self, turn: Turn, round: Round, message: Record) -> Round:
        match message:
            case Heard(number, HungUp()) | EffectFailed(HangUp(session=number)):
                done = round.phase is Phase.WITHDRAWING and number == round.session
                return endings.fail(turn, round) if done else round
            case Heard(number, news) if number == round.session and round.phase.in_session:
                try:
                    with turn.atomic():
                        return session.hear(turn, round, news, self._policy)
                except (ProtocolError, Refused) as error:
                    return endings.stumble(turn, round, Problem.of(error), retry=False)
            case EffectFailed(Ack() | SendForfeits()):
                pass  # It may have arrived all the same, and if not the batch fails.
            case EffectFailed(SessionEffect(session=number), problem) if number == round.session:
                if round.phase.in_session and round.phase is not Phase.WITHDRAWING:
                    return endings.stumble(turn, round, problem, retry=True)
            case Waiver(at):
                return session.reckon(turn, replace(round, waived_at=at), self._policy)
            case Wake(alarm):
                return self._wake(turn, round, alarm)
            case Standing() if round.phase is Phase.WAITING:
                try:
                    with turn.atomic():
                        return settlement.consider(turn, round, message, self._policy)
                except (ProtocolError, Refused) as error:
                    return endings.stumble(turn, round, Problem.of(error), retry=False)
            case EffectFailed(AskStanding(), problem) if round.phase is Phase.WAITING:
                return endings.stumble(turn, round, problem, round.retry)
            case TxNews():
                return adoption.follow(turn, round, message)
            case Resume(restarted=True):
                return self._resume(turn, round)
            case Resume():
                if round.phase is Phase.WAITING and round.problem and turn.has_timer(Alarm.ASK):
                    settlement.ask(turn, round, self._policy)
            case Crashing(_, problem):
                if round.phase is not Phase.CONFIRMED:
                    return endings.stumble(turn, round, problem, retry=False)
                attempts.watch(turn, round.adopted)
            case Abandon(action):
                rest = tuple(package for package in round.packages if package.action != action)
                if not rest and round.phase.in_session:
                    endings.hang_up(turn, round)
                return replace(round, packages=rest, phase=round.phase if rest else Phase.FAILED)
            case Heard() | Standing() | EffectFailed():
                pass  # From a session that is over.
            case _:
                raise Unexpected(message)
        return round

    def _wake(self, turn: Turn, round: Round, alarm: Alarm) -> Round:
        match alarm, round.phase:
            case Alarm.START, Phase.ASSEMBLING:
                return session.begin(turn, round)
            case Alarm.REGISTER, _:
                return session.register(turn, round)
            case Alarm.DEADLINE, Phase.REGISTERING if not round.cosigner:
                deaf = Problem("operator_unreachable", "the operator's event stream did not open")
                return endings.stumble(turn, round, deaf, retry=False)
            case Alarm.DEADLINE, Phase.REGISTERING | Phase.REGISTERED:
                return endings.stumble(turn, round, round.problem or _unserved(turn), retry=True)
            case Alarm.DEADLINE, phase if phase.in_session:
                stalled = Problem("round_timeout", f"the batch stalled after we reached {phase}")
                round = session.unheard(turn, round)
                return endings.stumble(turn, round, stalled, retry=True, heard_end=True)
            case Alarm.PARK, Phase.WAITING:
                endings.park(turn, round)
            case Alarm.ASK, Phase.WAITING:
                settlement.ask(turn, round, self._policy)
        return round

    def _resume(self, turn: Turn, round: Round) -> Round:
        """The stream and the secret nonces died with the process."""
        inherited = any(INHERITED.has(turn.txn, package.action) for package in round.packages)
        if inherited and round.phase.in_session and not round.attempts:
            # The wallet that this is a backup of may have seen the batch through: ask first.
            return endings.wait(turn, replace(round, problem=OUTCOME_UNKNOWN, retry=True))
        match round.phase:
            case Phase.REGISTERING | Phase.REGISTERED:
                return session.begin(turn, round)  # Our intent may still be queued.
            case Phase.WITHDRAWING:
                return endings.withdraw(turn, round)
            case Phase.ACKED | Phase.NONCES_SENT | Phase.TREE_SIGNED:
                problem = Problem("interrupted", "the node stopped in the middle of a batch")
                return endings.stumble(turn, session.unheard(turn, round), problem, retry=True)
            case Phase.SIGNATURES_SENT:
                turn.set_timer(Alarm.PARK, session.PARK_SECONDS, Wake(Alarm.PARK))
                return settlement.resume_watching(turn, round)
            case Phase.WAITING if not turn.has_timer(Alarm.ASK):
                settlement.ask(turn, round, self._policy)
        return round


def _unserved(turn: Turn) -> Problem:
    """An operator with a schedule may run batches at other times too, so it is tried first."""
    schedule = TERMS.need(turn.txn).schedule
    if schedule and (wait := schedule.wait(turn.now)):
        return Problem(
            "between_sessions", "the operator runs no batch until its next session", wait
        )
    return Problem("round_timeout", "no batch took our intent in time")


def _add(turn: Turn, round: Round | None, package: Package) -> Round:
    if round is None:
        # Even with no delay it fires after this commit, whose other packages can still join.
        turn.set_timer(Alarm.START, package.delay or 0, Wake(Alarm.START))
        tip = TIP.get(turn.txn)
        height = tip.header.block.height if tip else 0
        return Round(Phase.ASSEMBLING, (package,), opened_at=int(turn.now), opened_height=height)
    if round.phase is not Phase.ASSEMBLING:
        raise Refused(f"{turn.address} has already registered its intent", "round_closed")
    others = tuple(old for old in round.packages if old.action != package.action)
    return replace(round, packages=(*others, package))


def _is_last(news: Record) -> bool:
    return isinstance(news, TxNews) and news.fate in (Fate.FINAL, Fate.DEAD)


def _end(turn: Turn, round: Round) -> None:
    ledger.unclaim(turn, round.claims)
    for attempt in round.attempts:
        attempts.drop(turn, attempt.txid)
    turn.retire(round)
    ENDED_ROUNDS.put(turn.txn, turn.key, replace(round, claims=(), early=None))
