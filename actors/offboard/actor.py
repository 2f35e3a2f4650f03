"""One offboard, from its locked coins until its transaction is final."""

from __future__ import annotations

from arknode.actors.books import ledger, watches
from arknode.actors.flow import PolicyActor
from arknode.actors.offboard import books
from arknode.actors.offboard.steps import TIMER, Steps
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Resume
from arknode.messages.codec import Record
from arknode.messages.offboard import (
    Checkpoint,
    Finish,
    Finished,
    Phase,
    Prepare,
    Prepared,
    Publish,
    Register,
    Registered,
    Rejected,
    Visible,
    Wake,
)
from arknode.messages.runtime import EffectFailed
from arknode.messages.scanner import Fate, TxNews
from arknode.messages.transfer import TransferEnded
from arknode.messages.wallet import WALLET

_REPEATABLE = (TransferEnded, Registered, Prepared, Finished, Visible, Rejected, EffectFailed)


class OffboardActor(PolicyActor):
    kind = "offboard"
    supervisor = WALLET

    @classmethod
    def label(cls, state: Record | None) -> str:
        return state.phase.value if isinstance(state, Checkpoint) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        state, steps = turn.state_as(Checkpoint), Steps(turn, self._policy)
        if state is None:  # Unless this opens it, it has ended and this comes late.
            if isinstance(message, Checkpoint):
                turn.become(steps.run(message))
            return
        turn.cause = state.action
        if isinstance(message, Abandon):
            books.unlock(turn, state)
            turn.retire()
            return
        after = _advance(steps, state, message)
        if after.phase in (Phase.SETTLED, Phase.FAILED):
            turn.cancel_timer(TIMER)
        if _is_over(after):
            for attempt in after.attempts:
                watches.forget(turn.txn, attempt.txid, turn.address)
            turn.retire(after)
        elif after != state:
            turn.become(after)


def _advance(steps: Steps, state: Checkpoint, message: Record) -> Checkpoint:
    match state.phase, message:
        case _, TxNews() as news:
            return steps.news(state, news)
        case _, Resume(restarted) if restarted or steps.turn.has_timer(TIMER):
            last = ledger.get(steps.turn.txn, state.action).problem
            ledger.park(steps.turn, state.action, "", last)
            return steps.run(state)
        case _, Wake():
            return steps.run(state)
        case Phase.SPLITTING, TransferEnded(_, problem):
            return steps.split_ended(state, problem)
        case Phase.REGISTERING, Registered():
            return steps.registered(state)
        case Phase.READY, Prepared() as reply:
            return steps.prepared(state, reply)
        case Phase.PREPARED, Finished(txid, raw) if txid == state.txid:
            return steps.finished(state, raw)
        case Phase.READY | Phase.PREPARED, Visible(txid, raw):
            return steps.visible(state, txid, raw)
        case Phase.SIGNED | Phase.CONFIRMING, Visible(txid, raw) if txid == state.txid:
            return steps.visible(state, txid, raw)
        case _, Rejected(step) as rejection if _is_current(state, step):
            return steps.rejected(state, rejection)
        case _, EffectFailed(failed, problem) if _is_current(state, failed):
            return steps.stumble(state, problem)
    if isinstance(message, (Checkpoint, Resume, *_REPEATABLE)):
        return state  # A repeat, or the answer to a step that a later one has overtaken.
    raise Unexpected(message)


def _is_current(state: Checkpoint, step: Record) -> bool:
    match state.phase, step:
        case Phase.REGISTERING, Register():
            return True
        case Phase.READY, Prepare(remembered=looked_for):
            # An answer from before the last attempt says nothing of what became of that one.
            return set(state.remembered) <= set(looked_for)
        case (Phase.PREPARED, Finish(txid)) | (Phase.SIGNED | Phase.CONFIRMING, Publish(txid)):
            return txid == state.txid
    return False


def _is_over(state: Checkpoint) -> bool:
    if state.phase is Phase.SETTLED:
        return state.attempt.fate is Fate.FINAL
    return state.phase is Phase.FAILED and not state.remembered
