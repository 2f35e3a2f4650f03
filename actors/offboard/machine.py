"""Every transition of an offboard. `Wake` runs the step of the phase, which is safe to repeat."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.machine import Machine, Step
from arknode.actors.offboard import commands as do
from arknode.actors.offboard import steps
from arknode.actors.offboard.commands import (
    Command,
    Facts,
    ForfeitsRecorded,
    ForfeitsRefused,
    RefreshAnswered,
)
from arknode.actors.offboard.steps import Next
from arknode.actors.rules.finality import VISIBLE, has_depth
from arknode.actors.rules.pacing import next_attempt_at
from arknode.messages import offboard as wire
from arknode.messages.actions import Abandon, OperationEnded, Resume
from arknode.messages.coins import AUTO
from arknode.messages.offboard import (
    Asking,
    Attempt,
    Broadcasting,
    Checkpoint,
    Confirming,
    Failed,
    Phase,
    Preparing,
    Registering,
    Rejected,
    Settled,
    Signing,
    Splitting,
    Voiding,
    Wake,
)
from arknode.messages.runtime import Answer, EffectFailed, Problem
from arknode.messages.scanner import SCANNER, Fate, LookNow, TxNews
from arknode.messages.transfer import TransferEnded
from arknode.messages.vtxo import (
    ForfeitUndone,
    Release,
    ReserveForfeit,
)
from arknode.messages.wallet import WALLET, Cancel
from arknode.protocol import offboard
from arknode.protocol.errors import ProtocolError, VerificationError
from arknode.protocol.tx import Tx

LOST_SECONDS = 3600

_RefreshNews = RefreshAnswered | OperationEnded
_GONE = {Failed: "coins gone"}
_SEEN = {Confirming: "an attempt is seen"}

MACHINE = Machine[Checkpoint, Facts, Command](
    "offboard",
    "Offboard",
    {
        Splitting: ("splitting", "making a coin of the exact amount"),
        Registering: ("registering", "waiting for the operator to list it"),
        Preparing: ("ready", "asking for a transaction"),
        Signing: ("prepared", "its forfeits may be out"),
        Broadcasting: ("signed", "broadcasting"),
        Confirming: ("confirming", "visible on chain"),
        Voiding: ("voiding", "refreshing its coins, since its forfeits are out"),
        Settled: ("settled", "booked, and watched for a reorg"),
        Failed: ("failed", "its coins are free, or gone"),
    },
    starts=Splitting | Preparing,
    ends=Settled | Failed,
    phase_of=lambda state: state.phase,
)
on = MACHINE.on


def is_over(state: Checkpoint) -> bool:
    """No news of the chain can change it any more."""
    if isinstance(state.phase, Settled):
        return state.attempt.fate is Fate.FINAL
    return isinstance(state.phase, Failed) and not state.remembered


@on(Splitting, TransferEnded, {Registering: "split paid", Failed: "split refused"})
def _split_ended(state: Checkpoint, ended: TransferEnded, facts: Facts) -> Next:
    if ended.problem:  # A transfer fails only once what it signed can no longer count.
        return Step(replace(state, phase=Failed()), (do.FailSplit(ended.problem),))
    lock = do.TellCoins(facts.action.outputs, ReserveForfeit(state.action), whole=False)
    cancel = [do.Tell(WALLET, Cancel(state.action))] if facts.inherited else []
    return steps.enter(state, Registering(state.change), lock, do.TakeOverSplit(), *cancel)


@on(Registering, Wake, _GONE)
def _register(state: Checkpoint, _: Wake, facts: Facts) -> Next:
    return steps.if_held(state, facts, wire.Register((*state.order.inputs, *state.change)))


@on(Registering, wire.Registered, {Preparing: "split registered"})
def _registered(state: Checkpoint, _: wire.Registered, facts: Facts) -> Next:
    free_change = do.TellCoins(state.change, Release(state.action), whole=False)
    return steps.enter(state, Preparing(), free_change, do.FundsMoved())


@on(Preparing, Wake, _GONE)
def _prepare(state: Checkpoint, _: Wake, facts: Facts) -> Next:
    if facts.held and facts.now < next_attempt_at(facts.action.created_at, len(state.attempts)):
        message = f"{len(state.attempts)} attempts failed after we had signed; {steps.EXIT_ADVICE}"
        return steps.park(
            state, Problem("offboard_stalled", message), seconds=steps.MAX_PAUSE_SECONDS
        )
    return steps.if_held(state, facts, wire.Prepare(state.order, state.coins, state.remembered))


@on(Preparing, wire.Prepared)
def _check_prepared(state: Checkpoint, reply: wire.Prepared, facts: Facts) -> Next:
    try:
        tx = Tx.parse(reply.raw)
        offboard.check_prepared(tx, state.order.output, len(state.coins), reply.connectors)
        if facts.answers_another:
            raise VerificationError(f"{tx.txid} already answers another offboard")
    except ProtocolError as error:
        return steps.retry_later(state, Problem.of(error))
    attempt = state.find(tx.txid) or Attempt(tx.txid, reply.raw, reply.connectors)
    return Step(state, (do.RecordForfeits(attempt),))


@on(Preparing, ForfeitsRecorded, {Signing: "transaction verified"})
def _store_attempt(state: Checkpoint, recorded: ForfeitsRecorded, facts: Facts) -> Next:
    attempt = recorded.attempt
    state, commit = steps.with_attempt(state, attempt), steps.commit_to(attempt, facts)
    return steps.enter(state, Signing(attempt.txid), do.Watch(attempt), *commit)


@on(Preparing, ForfeitsRefused, {Failed: "an input is exiting"})
def _inputs_refuse(state: Checkpoint, refused: ForfeitsRefused, facts: Facts) -> Next:
    return steps.no_new_attempt(state, refused.problem)


@on(Preparing, Rejected, {Failed: "refused", Voiding: "refused once it has signed"})
def _prepare_rejected(state: Checkpoint, rejection: Rejected, facts: Facts) -> Next:
    if not _is_current(state, rejection.step):
        return Step(state)
    called_unspent = rejection.number in tuple(offboard.Unspent)
    if called_unspent and not state.remembered:
        return steps.fail(state, rejection.problem)
    if facts.only_dust:
        return steps.inputs_gone(state, facts)
    if called_unspent or (rejection.unspent and len(facts.held) < len(state.coins)):
        return steps.void(state, rejection.problem, facts)  # No new attempt will be made.
    unspent = tuple(coin for coin in facts.held if coin.vtxo.outpoint in rejection.unspent)
    step = steps.no_new_attempt(state, rejection.problem)
    return Step(step.state, (do.FreeExpired(unspent), *step.commands))


@on(Voiding, Wake | _RefreshNews, {Failed: "coins refreshed", Preparing: "the refresh failed"})
def _check_refresh(state: Checkpoint, _: Wake | _RefreshNews, facts: Facts) -> Next:
    """Each forfeit counts by itself, so it fails only once every coin is gone for good."""
    assert isinstance(state.phase, Voiding)
    refusal, retake = state.phase.refusal, steps.take_back(state, facts)
    if not facts.held:
        return steps.inputs_gone(state, facts, refusal)
    if any(coin.holder not in ("", state.action) for coin in facts.held):
        return steps.park(state, refusal, *retake)
    stuck = "its forfeits are out and its coins could not be refreshed, so they stay locked"
    problem = steps.with_advice(refusal, f"{stuck}; {steps.EXIT_ADVICE}")
    state, warn = replace(state, phase=Preparing()), do.Warn(problem)
    return steps.park(state, problem, *retake, warn, seconds=steps.MAX_PAUSE_SECONDS)


@on(Phase, Answer)
def _refresh_answered(state: Checkpoint, _: Answer, facts: Facts) -> Next:
    left_out = do.TellCoins(state.order.inputs, Release(AUTO), whole=False)
    return Step(state, (left_out, do.Continue(RefreshAnswered())))


@on(Signing, Wake, _GONE)
def _check_again(state: Checkpoint, _: Wake, facts: Facts) -> Next:
    if not facts.held:
        return steps.inputs_gone(state, facts)
    attempt, count = state.attempt, len(state.coins)
    try:
        tx = Tx.parse(attempt.raw)
        offboard.check_prepared(tx, state.order.output, count, attempt.connectors)
    except ProtocolError as error:
        return steps.retry_later(state, Problem.of(error))
    return Step(state, (do.RecordForfeits(attempt),))


@on(Signing, ForfeitsRecorded)
def _sign(state: Checkpoint, recorded: ForfeitsRecorded, facts: Facts) -> Next:
    txid, raw = recorded.attempt.txid, recorded.attempt.raw
    return Step(state, (wire.Finish(txid, recorded.unsigned, state.coins, state.remembered, raw),))


@on(Signing, Rejected | ForfeitsRefused, {Preparing: "the attempt is refused"})
def _start_over(state: Checkpoint, refusal: Rejected | ForfeitsRefused, facts: Facts) -> Next:
    if isinstance(refusal, Rejected) and not _is_current(state, refusal.step):
        return Step(state)
    return steps.park(replace(state, phase=Preparing()), refusal.problem)


@on(Signing, wire.Finished, {Broadcasting: "operator signed"})
def _check_finished(state: Checkpoint, reply: wire.Finished, facts: Facts) -> Next:
    if reply.txid != state.attempt.txid:
        return Step(state)
    try:
        offboard.check_finished(Tx.parse(reply.raw), reply.txid)
    except ProtocolError as error:
        return steps.retry_later(state, Problem.of(error))
    attempt = replace(state.attempt, raw=reply.raw, signed=True)
    return steps.enter(
        steps.with_attempt(state, attempt),
        Broadcasting(attempt.txid),
        *steps.commit_to(attempt, facts),
    )


@on(Broadcasting, Wake, _GONE)
def _broadcast(state: Checkpoint, _: Wake, facts: Facts) -> Next:
    return steps.if_held(state, facts, steps.publish(state.attempt))


@on(Registering | Broadcasting, Rejected)
def _advise_exit(state: Checkpoint, rejection: Rejected, facts: Facts) -> Next:
    if not _is_current(state, rejection.step):
        return Step(state)
    return steps.park(state, steps.with_advice(rejection.problem, steps.EXIT_ADVICE))


@on(Preparing | Signing | Broadcasting | Confirming, wire.Visible, _SEEN)
def _visible(state: Checkpoint, seen: wire.Visible, facts: Facts) -> Next:
    """Only the scanner's word settles it, since only the scanner can take its word back."""
    known, again = state.find(seen.txid), isinstance(state.phase, Confirming)
    published = isinstance(state.phase, Broadcasting | Confirming)
    if known is None or (published and known != state.attempt):
        return Step(state)
    attempt = replace(known, raw=seen.raw, signed=True)
    state = replace(steps.with_attempt(state, attempt), phase=Confirming(seen.txid, int(facts.now)))
    commit, look = steps.commit_to(attempt, facts), do.Tell(SCANNER, LookNow(eager=True))
    if attempt.fate in VISIBLE:
        return Step(state, (*commit, steps.RUN_STEP))
    if again or facts.depth:
        return steps.park(state, None, *commit, look)
    return Step(
        state, (*commit, look, do.WakeIn(steps.POLL_SECONDS))
    )  # Callers wait for that look.


@on(Confirming, Wake, {Settled: "deep enough", **_GONE})
def _confirm(state: Checkpoint, _: Wake, facts: Facts) -> Next:
    attempt = state.attempt
    if attempt.fate not in VISIBLE:
        return steps.if_held(state, facts, steps.publish(attempt))
    if not attempt.signed:  # Fetch it, for the books and for a broadcast after an eviction.
        return Step(state, (steps.publish(attempt),))
    if has_depth(attempt.fate, attempt.block, facts.height, facts.depth):
        return steps.settle(state, facts)
    return steps.park(state, None)


@on(Confirming, _RefreshNews)
def _refresh_overtaken(state: Checkpoint, _: _RefreshNews, facts: Facts) -> Next:
    return Step(state, steps.take_back(state, facts))


@on(Confirming, Rejected)
def _missing(state: Checkpoint, rejection: Rejected, facts: Facts) -> Next:
    assert isinstance(state.phase, Confirming)
    if not _is_current(state, rejection.step):
        return Step(state)
    if facts.now < state.phase.since + LOST_SECONDS:
        return steps.park(state, None)
    lost = f"{state.phase.txid} has been missing for over an hour ({rejection.problem.message})"
    locked = "the operator can still publish it, so its coins stay locked"
    problem = Problem("offboard_lost", f"{lost}; {locked}")
    return steps.park(state, steps.with_advice(problem, steps.EXIT_ADVICE), do.Warn(problem))


@on(Preparing | Signing | Voiding | Failed, TxNews, _SEEN)
def _news_before_publishing(state: Checkpoint, news: TxNews, facts: Facts) -> Next:
    state, told = steps.with_news(state, news)
    return steps.adopt(state, told, facts) if told and told.fate in VISIBLE else Step(state)


@on(Broadcasting | Confirming, TxNews, {**_SEEN, Preparing: "the attempt is dead"})
def _news_once_published(state: Checkpoint, news: TxNews, facts: Facts) -> Next:
    before = state.attempt
    state, told = steps.with_news(state, news)
    if told is None or (told.txid != before.txid and before.fate in VISIBLE):
        return Step(state)
    if told.fate in VISIBLE:
        return steps.adopt(state, told, facts)
    if told.txid != before.txid:
        return Step(state)
    if other := next((each for each in state.attempts if each.fate in VISIBLE), None):
        return steps.adopt(state, other, facts)
    if told.fate is Fate.DEAD:  # Its forfeits are void for good.
        return steps.enter(state, Preparing())
    if before.fate in VISIBLE:
        return Step(replace(state, phase=Confirming(told.txid, int(facts.now))), (steps.RUN_STEP,))
    return Step(state)


@on(Settled, TxNews, {Confirming: "reorg"})
def _news_once_settled(state: Checkpoint, news: TxNews, facts: Facts) -> Next:
    after, _ = steps.with_news(state, news)
    attempt = after.attempt
    # The tip may lag behind the news, so any block will do to keep a success.
    if has_depth(attempt.fate, attempt.block, facts.height, min(1, facts.depth)):
        return Step(after)
    relock = do.TellCoins(state.order.inputs, ForfeitUndone(attempt.txid), whole=False)
    state = replace(state, phase=Confirming(attempt.txid, int(facts.now)))
    return Step(state, (relock, do.Reopen(steps.WAITS_FOR[Confirming]), do.Continue(news)))


@on(Asking | Confirming, EffectFailed)
def _step_failed(state: Checkpoint, failure: EffectFailed, facts: Facts) -> Next:
    current = _is_current(state, failure.effect)
    return steps.retry_later(state, failure.problem) if current else Step(state)


@on(Phase, Resume)
def _resume(state: Checkpoint, resume: Resume, facts: Facts) -> Next:
    """With no timer and no restart, its step is under way."""
    if resume.restarted or facts.has_timer:
        return Step(state, (do.Park("", facts.action.problem), steps.RUN_STEP))
    return Step(state)


@on(Phase, Abandon)
def _abandon(state: Checkpoint, _: Abandon, facts: Facts) -> Next:
    return Step(state, (steps.unlock(state), do.Retire()))


# Repeats, and answers to a step that a later one has overtaken.
MACHINE.ignore(Checkpoint | Wake | TransferEnded | TxNews | EffectFailed | Rejected)
MACHINE.ignore(wire.Registered | wire.Prepared | wire.Finished | wire.Visible)
MACHINE.ignore(_RefreshNews)


def _is_current(state: Checkpoint, step: object) -> bool:
    match state.phase, step:
        case Registering(), wire.Register():
            return True
        case Preparing(), wire.Prepare(remembered=looked_for):
            # An answer from before the last attempt says nothing of what became of that one.
            return set(state.remembered) <= set(looked_for)
        case (Signing(), wire.Finish(txid)) | (Broadcasting() | Confirming(), wire.Publish(txid)):
            return txid == state.attempt.txid
    return False
