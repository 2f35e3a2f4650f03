"""Every transition of an out-of-round transfer.

Whoever holds a fully signed checkpoint can move its coin to where the operator takes it after a
delay. So we sign a checkpoint only once we hold the Ark transaction with every signature, which is
our answer to that, and the checkpoint leaves only once both are on disk.
"""

from __future__ import annotations

from arknode.actors.machine import Machine, Step
from arknode.actors.oor import commands as do
from arknode.actors.oor import steps
from arknode.actors.oor.commands import AncestryRefused, Command, Facts, Opened
from arknode.actors.oor.steps import Next
from arknode.actors.ports import ArkCode
from arknode.actors.rules import cosigning
from arknode.actors.runtime.retry import backoff
from arknode.messages.actions import Abandon, Resume, Stage
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.disputes import DisputeCause
from arknode.messages.errors import Cause
from arknode.messages.frozen import replace
from arknode.messages.mirror import MIRROR_BEHIND
from arknode.messages.operator import Terms
from arknode.messages.receiver import RECEIVER, Hints
from arknode.messages.runtime import Answer, EffectFailed, Problem
from arknode.messages.scanner import TxNews
from arknode.messages.transfer import (
    Accepted,
    AskOutcome,
    AwaitingPeer,
    CheckingTerms,
    Completed,
    Cosigned,
    Countersigning,
    Declined,
    Failed,
    Finalized,
    FinalizeTransfer,
    Finalizing,
    Inquire,
    NotTaken,
    Outcome,
    Outspent,
    PeerSigned,
    Prepared,
    Published,
    PublishNow,
    RetryNow,
    Session,
    SignCheckpoints,
    Signed,
    Stranded,
    Submitting,
    SubmitTransfer,
    TransferCosigned,
)
from arknode.messages.vtxo import Engage
from arknode.messages.wallet import WALLET, Commit, Returned
from arknode.protocol.errors import VerificationError
from arknode.protocol.tx import Tx
from arknode.protocol.witness import verify_witnesses

RETRY = backoff(0.1, 60)
QUIET_RETRIES = 3
"""Callers keep waiting through this many, and are then told what the payment waits for."""
REFUSALS_TO_FAIL = 20
"""After a submit that may have landed, a payment fails once its refusals in a row weigh this much
and its inputs are still unspent. A definite one weighs 2, so they span over a minute of indexer
lag; a vague one weighs 1, so they span over ten."""
_REPEAT = (ArkCode.INVALID_ARK_PSBT, ArkCode.VTXO_ALREADY_SPENT)
"""What an operator answers to the repeat of a submit that it accepted."""
_VAGUE = (None, ArkCode.INTERNAL_ERROR)
_WAITS_FOR = {
    Submitting: "the operator to say whether it took",
    AwaitingPeer: "the peer to finish",
    Countersigning: "the signer to sign",
    Finalizing: "the operator to finalize",
}

Running = Submitting | Accepted
"""Each has an effect in flight, or else its retry timer set."""

MACHINE = Machine[Session, Facts, Command](
    "transfer",
    "Out-of-round payment",
    {
        Prepared: ("prepared", "built, unsigned"),
        Submitting: ("submitting", "the operator may have it"),
        CheckingTerms: ("checking_terms", "the wallet considers the operator's new terms"),
        AwaitingPeer: ("awaiting_peer", "the operator has signed, and another party must"),
        Countersigning: ("countersigning", "only our signatures are missing"),
        Finalizing: ("finalizing", "past the point of no return"),
        Completed: ("completed", "paid"),
        Failed: ("failed", "its coins are free"),
    },
    starts=Prepared | Running,
    ends=Completed | Failed,
    phase_of=lambda session: session.phase,
)
on = MACHINE.on
_GONE = {Failed: "an input is gone"}


@on(Prepared, Opened)
def _prepare(session: Session, _: Opened, facts: Facts) -> Next:
    return Step(replace(session, promised=True))


@on(Prepared, Abandon, to={Failed: "aborted"})
def _abort(session: Session, _: Abandon, facts: Facts) -> Next:
    problem = Problem(Cause.CANCELLED, "aborted")
    return steps.move(session, Failed(problem), *steps.tell_end(session, facts, problem))


@on(Prepared, Commit, to={Submitting: "committed"})
def _commit(session: Session, _: Commit, facts: Facts) -> Next:
    engage = do.TellCoins(steps.inputs(session), Engage(session.action))
    return steps.after(_submit(session, Submitting(), facts), engage, do.Advance(Stage.SUBMITTED))


@on(Submitting, Opened)
def _start(session: Session, _: Opened, facts: Facts) -> Next:
    """`books.transfers` has engaged its coins, and stored its action as submitted."""
    phase = session.phase
    assert isinstance(phase, Submitting)
    return _try_again(session, phase, facts) if phase.submits else _submit(session, phase, facts)


@on(Accepted, Opened)
def _join(session: Session, _: Opened, facts: Facts) -> Next:
    assert isinstance(session.phase, Accepted)
    return _enter(session, session.phase, facts, ask_first=True)


@on(Submitting, Declined, to={CheckingTerms: "new terms", Failed: "refused"})
def _declined(session: Session, declined: Declined, facts: Facts) -> Next:
    phase, problem = session.phase, declined.problem
    assert isinstance(phase, Submitting)
    in_batch = declined.number == ArkCode.VTXO_ALREADY_REGISTERED and steps.is_delegated(session)
    if declined.number in (*_REPEAT, *_VAGUE) or phase.submits > 1 or in_batch:
        weight = 1 if declined.number in _VAGUE or in_batch else 2
        refusals = 0 if declined.number in _REPEAT else phase.refusals + weight
        step = _retry_later(session, replace(phase, refusals=refusals), problem, facts)
        return steps.after(step, do.Tell(WALLET, declined.terms)) if declined.terms else step
    if declined.terms:
        return _terms_changed(session, CheckingTerms(declined.terms, phase.retries, problem))
    inputs, step = steps.inputs(session), steps.fail(session, problem, facts)
    alone = len(inputs) == 1 and not session.plan.leaves
    blamed = tuple(outpoint for outpoint in inputs if outpoint == declined.coin or alone)
    if declined.number == ArkCode.VTXO_RECOVERABLE:
        return steps.after(step, steps.dispute(blamed, DisputeCause.CALLED_EXPIRED))
    return step if declined.of_request else steps.after(step, do.NoteRefusal(blamed or inputs))


def _terms_changed(session: Session, phase: CheckingTerms) -> Next:
    """The operator has not looked at the payment yet. Only a plain one may be built afresh."""
    if session.parent or session.promised:
        return steps.move(session, phase, do.Ask(WALLET, phase.offered))
    returned = Returned(session.action, phase.problem, True, phase.offered)
    return steps.move(session, Failed(phase.problem), do.HandBack(), do.Tell(WALLET, returned))


@on(CheckingTerms, Answer, to={Submitting: "it fits them", Failed: "it does not fit them"})
def _terms_checked(session: Session, _: Answer, facts: Facts) -> Next:
    phase = session.phase
    assert isinstance(phase, CheckingTerms)
    if _fits(session, phase.offered, facts) and phase.retries < QUIET_RETRIES:
        return _submit(session, Submitting(retries=phase.retries + 1), facts)
    message = "the operator's terms have changed since the payment was built"
    return steps.fail(session, Problem(phase.problem.code, message), facts)


def _fits(session: Session, offered: Terms, facts: Facts) -> bool:
    return facts.terms == offered and offered.checkpoint_script == session.plan.checkpoint_script


@on(Submitting, NotTaken, to={Failed: "refused"})
def _not_taken(session: Session, news: NotTaken, facts: Facts) -> Next:
    phase = session.phase
    assert isinstance(phase, Submitting)
    unproven = tuple(vtxo for vtxo in news.spent if vtxo.outpoint in facts.held)
    if unproven and steps.may_be_renewed(session, news.spent):
        # The operator may have taken this try all the same, so its word ends nothing.
        problem = Problem(Cause.BUSY, f"the renewal of {unproven[0].outpoint} is not verified yet")
        step = _retry_later(session, phase, problem, facts)
        return steps.after(step, do.Tell(RECEIVER, Hints(unproven)))
    if news.spent:
        return steps.spent_elsewhere(session, news.spent, facts)
    if facts.inherited:
        return steps.fail(session, OUTCOME_UNKNOWN, facts)
    if phase.refusals >= REFUSALS_TO_FAIL and phase.problem:
        return steps.fail(session, phase.problem, facts)
    if facts.too_late:  # An earlier submit may yet be taken, so that is ruled out first.
        problem = Problem("quote_expired", "the operator did not take it in time")
        if not phase.submits:
            return steps.fail(session, phase.problem or problem, facts)
        return _retry_later(session, replace(phase, refusals=phase.refusals + 2), problem, facts)
    if facts.overdue and phase.retries >= QUIET_RETRIES:  # A refresh may yet spare an exit.
        problem = Problem("coin_expiring", "the operator did not take it, and a coin is expiring")
        return _retry_later(session, replace(phase, refusals=phase.refusals + 2), problem, facts)
    return _submit(session, phase, facts)


@on(Submitting, Cosigned, to={AwaitingPeer: "operator signed"})
def _cosigned(session: Session, cosigned: Cosigned, facts: Facts) -> Next:
    step = _enter(session, AwaitingPeer(cosigned), facts)
    news = TransferCosigned(facts.txid, cosigned)
    return steps.after(step, *(do.Tell(to, news) for to in steps.listeners(session, facts)))


@on(AwaitingPeer, PeerSigned, to={Countersigning: "all others signed", Finalizing: "all signed"})
def _peer_signed(session: Session, peer: PeerSigned, facts: Facts) -> Next:
    phase = session.phase
    assert isinstance(phase, AwaitingPeer)
    before = cosigning.parsed(phase.cosigned)
    gathered = cosigning.attach_to_checkpoints(before, peer.key, peer.checkpoints)
    after = cosigning.phase_of(session.plan, gathered)
    if isinstance(after, AwaitingPeer):
        return steps.move(session, replace(phase, cosigned=after.cosigned))
    return _enter(session, after, facts)


@on(Submitting, Signed, to={Finalizing: "operator signed"})
@on(Countersigning, Signed, to={Finalizing: "we signed"})
def _signed(session: Session, signed: Signed, facts: Facts) -> Next:
    assert isinstance(session.phase, Running)
    return _enter(session, Finalizing(signed), facts, ask_first=session.phase.retries > 0)


@on(Finalizing, Finalized, to={Completed: "finalized"})
def _finalized(session: Session, _: Finalized, facts: Facts) -> Next:
    return steps.complete(session, facts)


@on(AwaitingPeer, Outcome, to={Completed: "a peer finalized it", **_GONE})
def _outcome(session: Session, outcome: Outcome, facts: Facts) -> Next:
    assert isinstance(session.phase, AwaitingPeer)
    if outcome.provenance is None:
        return _retry_later(session, session.phase, None, facts)
    return steps.after(steps.complete(session, facts), do.StoreProvenance(outcome.provenance))


@on(Accepted, Published, to={Completed: "on chain"})
def _published(session: Session, news: Published, facts: Facts) -> Next:
    """The fraud watch then exits our new coins, which publishes the Ark transaction in time."""
    phase, seen = session.phase, tuple(map(Tx.parse, news.checkpoints))
    assert isinstance(phase, Accepted)
    ours = cosigning.parsed(phase.signed if isinstance(phase, Finalizing) else phase.cosigned)
    if [tx.txid for tx in seen] != [checkpoint.txid for checkpoint in ours.checkpoints]:
        raise VerificationError(
            f"those are not the checkpoints of {ours.txid}", "transfer_mismatch"
        )
    for tx, checkpoint in zip(seen, ours.checkpoints, strict=True):
        verify_witnesses(tx, checkpoint.spent, any_sighash=True)
    return steps.after(
        steps.complete(session, facts), do.StoreTransactions(ours.ark_tx.finalize(), seen)
    )


@on(Finalizing, TxNews, to={Completed: "on chain"})
def _mined(session: Session, news: TxNews, facts: Facts) -> Next:
    assert isinstance(session.phase, Finalizing)
    if not news.block:
        return Step(session)
    if news.txid == facts.txid:
        return steps.complete(session, facts)
    phase = replace(session.phase, on_chain=True)
    return steps.move(session, phase, *steps.guard(session, phase, facts))


@on(Finalizing, PublishNow)
def _publish(session: Session, _: PublishNow, facts: Facts) -> Next:
    assert isinstance(session.phase, Finalizing)
    if not session.phase.retries:  # The operator has yet to be asked twice.
        return Step(session)
    return Step(session, (do.WatchChain(False), do.PublishPayment()))


@on(Finalizing, Answer)
def _exit_answered(session: Session, answer: Answer, facts: Facts) -> Next:
    return Step(session, (do.WarnUnpublished(answer.problem.message),) if answer.problem else ())


@on(Running | CheckingTerms, Outspent, to=_GONE)
def _outspent(session: Session, news: Outspent, facts: Facts) -> Next:
    """It can never be published now. The operator may still hold its other inputs as spent."""
    others = replace(steps.dispute(facts.held, DisputeCause.PAYMENT_CANNOT_FINISH), whole=False)
    return steps.after(steps.fail(session, news.problem, facts, signatures_void=True), others)


@on(Submitting | Finalizing, Stranded, to=_GONE)
def _stranded(session: Session, news: Stranded, facts: Facts) -> Next:
    """The operator could still publish it, so it waits for an exit, if any is worth making."""
    assert isinstance(session.phase, Running)
    inputs = steps.inputs(session)
    if facts.exiting or facts.held != inputs or not (news.on_chain and facts.tiny):
        return _retry_later(session, session.phase, news.problem, facts)
    problem = Problem(Cause.INPUTS_GONE, f"{news.on_chain[0]} is on chain, and too small to sweep")
    off_chain = tuple(at for at in inputs if at not in news.on_chain)
    return steps.after(
        steps.fail(session, problem, facts, signatures_void=True),
        steps.dispute(off_chain, DisputeCause.PAYMENT_CANNOT_FINISH),
        steps.dispute(tuple(at for at in inputs if at in news.on_chain), DisputeCause.ON_CHAIN),
    )


@on(Running, EffectFailed | AncestryRefused, to=_GONE)
def _no_answer(session: Session, failure: EffectFailed | AncestryRefused, facts: Facts) -> Next:
    match session.phase, failure:
        case Submitting(submits=1), EffectFailed(SubmitTransfer(), problem) if _can_wait_in_wallet(
            session, problem
        ):  # It never left, so it can wait in the wallet with its coins free.
            returned = Returned(session.action, problem, True)
            return steps.move(session, Failed(problem), do.HandBack(), do.Tell(WALLET, returned))
        case Submitting() as phase, EffectFailed(SubmitTransfer(), problem) if problem.retry_after:
            return _retry_later(session, replace(phase, submits=phase.submits - 1), problem, facts)
    assert isinstance(session.phase, Running)
    return _retry_later(session, session.phase, failure.problem, facts)


def _can_wait_in_wallet(session: Session, problem: Problem) -> bool:
    held_back = problem.code == MIRROR_BEHIND or (problem.is_signers and problem.retry_after > 0)
    return held_back and not (session.parent or session.promised)


@on(Running, RetryNow | Resume)
def _resume(session: Session, event: RetryNow | Resume, facts: Facts) -> Next:
    assert isinstance(session.phase, Running)
    step = _try_again(session, session.phase, facts)
    if isinstance(event, RetryNow):
        return step
    in_flight = not (event.restarted or facts.retry_set)
    return steps.after(Step(session) if in_flight else step, do.Park("", session.phase.problem))


@on(Countersigning | Finalizing, PeerSigned)
@on(CheckingTerms, EffectFailed | AncestryRefused)
def _late(session: Session, _: object, facts: Facts) -> Next:
    return Step(session)


MACHINE.ignore(Commit | Resume | RetryNow | Answer | TxNews | PublishNow)
MACHINE.ignore(Declined | NotTaken | Signed | Cosigned | Outcome)


def _submit(session: Session, phase: Submitting, facts: Facts) -> Next:
    submit = SubmitTransfer(session.plan, facts.terms.digest)
    return steps.move(session, replace(phase, submits=phase.submits + 1), submit)


def _enter(session: Session, phase: Accepted, facts: Facts, ask_first: bool = False) -> Next:
    stored: list[Command] = []
    if isinstance(phase, Finalizing):
        signed = cosigning.parsed(phase.signed)
        checkpoints = tuple(checkpoint.finalize() for checkpoint in signed.checkpoints)
        stored.append(do.StoreTransactions(signed.ark_tx.finalize(), checkpoints))
    effect = _effect(session, phase, facts, ask_first)
    return steps.move(
        session, phase, *stored, do.Advance(Stage.COMMITTED), do.SetRetry(None), effect
    )


def _try_again(session: Session, phase: Running, facts: Facts) -> Next:
    """A lost reply is no rejection, so the operator is asked before anything is sent again."""
    effect = _effect(session, phase, facts, ask_first=True)
    return steps.move(session, replace(phase, retries=phase.retries + 1), do.SetRetry(None), effect)


def _effect(session: Session, phase: Running, facts: Facts, ask_first: bool) -> Command:
    match phase:
        case Submitting():
            return Inquire(session.plan)
        case AwaitingPeer():
            return AskOutcome(session.plan)
        case Countersigning():
            return SignCheckpoints(session.plan, phase.cosigned)
        case Finalizing():
            return FinalizeTransfer(facts.txid, phase.signed, ask_first)


def _retry_later(session: Session, phase: Running, problem: Problem | None, facts: Facts) -> Next:
    # An operator that is silent may have finalized it, and may go on honouring its outputs.
    if facts.exited and not (isinstance(phase, Accepted) and problem and problem.is_outage):
        exited = Problem("exit_overtaken", f"its input {facts.exited[0]} has exited")
        return _outspent(session, Outspent(exited), facts)
    delay = (problem and problem.retry_after) or RETRY.delay(phase.retries + 1)
    commands: list[Command] = [do.SetRetry(delay)]
    if phase.retries >= QUIET_RETRIES or isinstance(phase, AwaitingPeer):
        commands.append(do.Park(f"{_WAITS_FOR[type(phase)]} the {session.subject}", problem))
        commands += steps.guard(session, phase, facts) if isinstance(phase, Finalizing) else ()
    return steps.move(session, replace(phase, problem=problem), *commands)
