"""One out-of-round payment, from its first write to its finalization."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import holdings, ledger
from arknode.actors.books.ancestry import put_provenance
from arknode.actors.books.stranded import is_tiny
from arknode.actors.oor import plans
from arknode.actors.ports import ArkCode
from arknode.actors.rules.selection import REQUEST_REFUSALS, note_refusal
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Kind, Resume, Stage
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.channels import channel_address
from arknode.messages.codec import Record
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.errors import KeyConflict
from arknode.messages.operator import Terms
from arknode.messages.receiver import RECEIVER, Hints
from arknode.messages.runtime import EffectFailed, Problem
from arknode.messages.transfer import (
    Declined,
    Finalized,
    FinalizeTransfer,
    Inquire,
    NotTaken,
    RetryNow,
    Session,
    Signed,
    Step,
    Stranded,
    SubmitTransfer,
    TransferEnded,
)
from arknode.messages.vtxo import Amend, Engage, SpendCompleted
from arknode.messages.wallet import WALLET, Commit, Returned
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage.backup import INHERITED
from arknode.storage.coins import VTXOS
from arknode.storage.exits import JOBS, has_exited
from arknode.storage.transfers import ENDED_TRANSFERS
from arknode.storage.wallet import TERMS

RETRY = backoff(0.1, 60)
QUIET_RETRIES = 3
"""Callers keep waiting through this many, and are then told what the payment waits for."""
BELIEF = 20
"""After a submit that may have landed, a payment fails once its refusals in a row weigh this much
and its inputs are still unspent. A definite one weighs 2, so they span over a minute of indexer
lag; a vague one weighs 1, so they span over ten."""
_CANNOT_FINISH = Dispute(DisputeCause.PAYMENT_CANNOT_FINISH)
_REPEAT = (ArkCode.INVALID_ARK_PSBT, ArkCode.VTXO_ALREADY_SPENT)
"""What an operator answers to the repeat of a submit that it accepted."""
_VAGUE = (None, ArkCode.INTERNAL_ERROR)


class TransferActor(DurableActor):
    kind = "transfer"
    supervisor = WALLET

    @classmethod
    def label(cls, state: Record | None) -> str:
        return state.step.value if isinstance(state, Session) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        session = turn.state_as(Session)
        if isinstance(message, Session):
            after = _open(turn, session, message)
        elif session is None:
            return  # It has ended, and this comes late.
        else:
            after = _advance(turn, session, message)
        if after.step in (Step.COMPLETED, Step.FAILED):
            ledger.unclaim(turn, _outputs(turn, after))
            turn.retire(after)
            ENDED_TRANSFERS.put(turn.txn, turn.key, replace(after, signed=None))
        elif after != session:
            turn.become(after)


def _outputs(turn: Turn, session: Session) -> list[Outpoint]:
    return [Outpoint.of(turn.key, vout) for vout in range(len(session.plan.outputs))]


def _open(turn: Turn, known: Session | None, new: Session) -> Session:
    if known and known.action != new.action:
        raise KeyConflict(f"transfer {turn.key} already belongs to operation {known.action}")
    if known:
        return known
    ENDED_TRANSFERS.delete(turn.txn, turn.key)
    ledger.claim(turn, _outputs(turn, new))
    return replace(new, promised=True) if new.step is Step.PREPARED else _start(turn, new)


def _start(turn: Turn, session: Session) -> Session:
    inputs = [coin.outpoint for coin in session.plan.inputs]
    ledger.relay(turn, inputs, Engage(session.action))
    ledger.advance(turn, session.action, Stage.SUBMITTED)
    session = replace(session, step=Step.SUBMITTING)
    return _carry_on(turn, session) if session.submits else _submit(turn, session)


def _advance(turn: Turn, session: Session, message: Record) -> Session:
    match session.step, message:
        case Step.PREPARED, Commit():
            return _start(turn, session)
        case Step.PREPARED, Abandon():
            return replace(session, step=Step.FAILED, problem=Problem("cancelled", "aborted"))
        case Step.SUBMITTING, Signed() as signed:
            return _finalize(turn, session, signed)
        case Step.SUBMITTING, Declined() as declined:
            return _declined(turn, session, declined)
        case Step.SUBMITTING, NotTaken(spent) if spent:
            turn.tell(RECEIVER, Hints(spent))
            # Or the next payment picks it.
            held = Amend(dispute=Dispute(DisputeCause.CALLED_SPENT))
            ledger.relay(turn, (vtxo.outpoint for vtxo in spent), held)
            problem = Problem("vtxo_already_spent", f"{spent[0].outpoint} was spent elsewhere")
            return _fail(turn, session, problem)
        case Step.SUBMITTING, NotTaken():
            if INHERITED.has(turn.txn, session.action):
                return _fail(turn, session, OUTCOME_UNKNOWN)
            if session.refusals >= BELIEF and session.problem:
                return _fail(turn, session, session.problem)
            return _submit(turn, session)
        case Step.FINALIZING, Finalized():
            return _complete(turn, session)
        case Step.FINALIZING, Stranded() as stranded:
            return _stranded(turn, session, stranded)
        case Step.SUBMITTING, EffectFailed(SubmitTransfer(), problem) if problem.retry_after:
            return _retry_later(turn, replace(session, submits=session.submits - 1), problem)
        case Step.SUBMITTING | Step.FINALIZING, EffectFailed(_, problem):
            return _retry_later(turn, session, problem)
        case Step.SUBMITTING | Step.FINALIZING, RetryNow():
            return _carry_on(turn, session)
        case Step.SUBMITTING | Step.FINALIZING, Resume(restarted):
            ledger.park(turn, session.action, "", session.problem)
            return _carry_on(turn, session) if restarted or turn.has_timer("retry") else session
        case _, Commit() | Resume() | RetryNow() | Signed() | Declined() | NotTaken():
            return session  # A repeat, or news that something later has overtaken.
    raise Unexpected(message)


def _submit(turn: Turn, session: Session) -> Session:
    turn.effect(SubmitTransfer(session.plan, TERMS.need(turn.txn).digest))
    return replace(session, submits=session.submits + 1)


def _carry_on(turn: Turn, session: Session) -> Session:
    """A lost reply is no rejection, so the operator is asked before anything is sent again."""
    turn.cancel_timer("retry")
    if session.signed:
        turn.effect(FinalizeTransfer(turn.key, session.signed, ask_first=True))
    else:
        turn.effect(Inquire(session.plan))
    return replace(session, retries=session.retries + 1)


def _finalize(turn: Turn, session: Session, signed: Signed) -> Session:
    """Our checkpoint signatures leave only once the whole exit path is on disk."""
    try:
        with turn.atomic():
            put_provenance(turn.txn, plans.provenance(turn.txn, session.plan, signed))
    except ProtocolError as error:
        return _retry_later(turn, session, Problem.of(error))
    ledger.advance(turn, session.action, Stage.COMMITTED)
    turn.cancel_timer("retry")
    turn.effect(FinalizeTransfer(turn.key, signed, ask_first=session.retries > 0))
    return replace(session, step=Step.FINALIZING, signed=signed, retries=0, problem=None)


def _declined(turn: Turn, session: Session, declined: Declined) -> Session:
    if declined.terms:
        turn.call(WALLET, declined.terms)
    if declined.number in _REPEAT:
        return _retry_later(turn, replace(session, refusals=0), declined.problem)
    if declined.number in _VAGUE or session.submits > 1:
        refusals = session.refusals + (1 if declined.number in _VAGUE else 2)
        return _retry_later(turn, replace(session, refusals=refusals), declined.problem)
    if declined.terms:
        return _terms_changed(turn, session, declined.terms, declined.problem)
    inputs = [coin.outpoint for coin in session.plan.inputs]
    blamed = [outpoint for outpoint in inputs if outpoint == declined.coin or len(inputs) == 1]
    if declined.number == ArkCode.VTXO_RECOVERABLE:
        ledger.relay(turn, blamed, Amend(dispute=Dispute(DisputeCause.CALLED_EXPIRED)))
    elif declined.problem.code not in REQUEST_REFUSALS:
        note_refusal(turn, blamed or inputs)
    return _fail(turn, session, declined.problem)


def _terms_changed(turn: Turn, session: Session, offered: Terms, problem: Problem) -> Session:
    """The operator has not looked at the payment yet. Only a plain one may be built afresh."""
    if not session.parent and not session.promised:
        ledger.hand_back(turn, session.action)
        turn.tell(WALLET, Returned(session.action, problem, True, offered))
        return replace(session, step=Step.FAILED, problem=problem)
    terms = TERMS.need(turn.txn)
    fits = terms == offered and terms.checkpoint_script == session.plan.checkpoint_script
    if fits and session.retries < QUIET_RETRIES:
        return _submit(turn, replace(session, submits=0, retries=session.retries + 1))
    message = "the operator's terms have changed since the payment was built"
    return _fail(turn, session, Problem(problem.code, message))


def _overtaken(turn: Turn, session: Session, exited: Outpoint) -> Session:
    """It can never be published now. The operator may still hold its other inputs as spent."""
    others = [coin.outpoint for coin in session.plan.inputs if VTXOS.has(turn.txn, coin.outpoint)]
    ledger.relay(turn, others, Amend(dispute=_CANNOT_FINISH), whole=False)
    problem = Problem("exit_overtaken", f"its input {exited} has exited")
    return _fail(turn, session, problem, signatures_void=True)


def _stranded(turn: Turn, session: Session, stranded: Stranded) -> Session:
    """The operator could still publish it, so it waits for an exit, if any is worth making."""
    inputs = [coin.outpoint for coin in session.plan.inputs]
    tiny = all(is_tiny(turn.txn, coin.amount) for coin in session.plan.inputs)
    exiting = any(JOBS.has(turn.txn, at) or not VTXOS.has(turn.txn, at) for at in inputs)
    if exiting or not (stranded.on_chain and tiny):
        return _retry_later(turn, session, stranded.problem)
    off_chain = [at for at in inputs if at not in stranded.on_chain]
    on_chain = [at for at in inputs if at in stranded.on_chain]
    ledger.relay(turn, off_chain, Amend(dispute=_CANNOT_FINISH))
    ledger.relay(turn, on_chain, Amend(dispute=Dispute(DisputeCause.ON_CHAIN)))
    problem = Problem("inputs_gone", f"{stranded.on_chain[0]} is on chain, and too small to sweep")
    return _fail(turn, session, problem, signatures_void=True)


def _retry_later(turn: Turn, session: Session, problem: Problem) -> Session:
    exited = [coin.outpoint for coin in session.plan.inputs if has_exited(turn.txn, coin.outpoint)]
    # An operator that is silent may have finalized it, and may go on honouring its outputs.
    if exited and not (session.signed and problem.is_outage):
        return _overtaken(turn, session, exited[0])
    turn.set_timer("retry", problem.retry_after or RETRY.delay(session.retries + 1), RetryNow())
    if session.retries >= QUIET_RETRIES:
        what = "finalize" if session.signed else "say whether it took"
        ledger.park(turn, session.action, f"the operator to {what} the payment", problem)
    return replace(session, problem=problem)


def _fail(turn: Turn, session: Session, problem: Problem, signatures_void: bool = False) -> Session:
    if session.parent:
        turn.call(session.parent, TransferEnded(turn.key, problem))
    else:
        action = ledger.get(turn.txn, session.action)
        ledger.fail(turn, action, problem, signatures_void=signatures_void)
    return replace(session, step=Step.FAILED, problem=problem)


def _complete(turn: Turn, session: Session) -> Session:
    txn, plan = turn.txn, session.plan
    action = ledger.get(txn, session.action)
    # An input that an exit swept meanwhile is in the books already.
    given = sum(coin.amount for coin in plan.inputs if VTXOS.has(txn, coin.outpoint))
    ledger.relay(turn, (coin.outpoint for coin in plan.inputs), SpendCompleted(turn.key))
    kept = 0
    for outpoint, output in zip(_outputs(turn, session), plan.outputs, strict=True):
        if holdings.take(turn, outpoint, output) and not output.payment:
            kept += output.amount
    if session.parent:
        turn.call(session.parent, TransferEnded(turn.key))
    else:
        ledger.finish(turn, replace(action, amount=kept - given))
    if action.kind is Kind.CHANNEL:
        turn.call(channel_address(turn.key), TransferEnded(turn.key))
    return replace(session, step=Step.COMPLETED, problem=None)
