"""One list: has its parts paid one after another, within one fee cap.

A part is started in the commit that takes it from the list, and never again, so no row is paid
twice. A part that fails stops no other.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import Rank
from arknode.actors.policy import BLOCK
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Action, OperationEnded, Resume, Status
from arknode.messages.codec import Record
from arknode.messages.errors import Cause, FundsLocked
from arknode.messages.pay import (
    PAY_LIST,
    PAYER,
    PartBlocked,
    PartSplit,
    PayList,
    StartPart,
    TryPartAgain,
)
from arknode.messages.runtime import Problem
from arknode.storage.actions import OPEN

PATIENCE = 36 * BLOCK
"""How long rows wait for locked coins. Paying them days later would be a surprise."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
_TIMER = "again"


class ListActor(DurableActor):
    kind = PAY_LIST
    rank = Rank.OPERATION
    supervisor = PAYER

    def receive(self, turn: Turn, message: Record) -> None:
        state = message if isinstance(message, PayList) else turn.state_as(PayList)
        if state is None:
            return  # Mail that the list's end overtook.
        turn.cause = turn.cause and state.id
        match message:
            case PayList():
                for id in state.parts:
                    ledger.notify_at_end(turn, id)
                _go_on(turn, state)
            case Resume():
                _go_on(turn, state)
            case TryPartAgain(after, set_at):
                passed = after if set_at is None else max(after, turn.now - set_at)
                _go_on(turn, replace(state, waited=state.waited + passed))
            case PartSplit(id):
                ledger.notify_at_end(turn, id)
                _go_on(turn, replace(state, parts=(state.parts[0], id, *state.parts[1:])))
            case PartBlocked(problem):
                _wait(turn, state, problem)
            case OperationEnded(id):
                _part_ended(turn, state, ledger.get(turn.txn, id))
            case Abandon(state.id):
                _cancel_waiting(turn, state)
            case Abandon():
                pass  # One part was cancelled, and its end is in the mail.
            case _:
                raise Unexpected(message)


def _go_on(turn: Turn, state: PayList) -> None:
    turn.become(state)
    turn.tell(PAYER, StartPart(state.parts[0], state.quotes, state.fee_left))


def _wait(turn: Turn, state: PayList, problem: Problem) -> None:
    if state.waited >= PATIENCE:
        ledger.fail(turn, ledger.get(turn.txn, state.parts[0]), problem)
        return
    ledger.park(
        turn,
        state.parts[0],
        "its coins" if problem.code in FundsLocked.codes else "the wallet",
        problem,
    )
    if not turn.has_timer(_TIMER):
        pause = min(max(_FIRST_PAUSE, state.waited), _LONGEST_PAUSE)
        turn.set_timer(_TIMER, pause, TryPartAgain(pause, turn.now))


def _part_ended(turn: Turn, state: PayList, part: Action) -> None:
    was_first = state.parts[0] == part.id
    state = replace(state, parts=tuple(id for id in state.parts if id != part.id))
    if part.status in (Status.FAILED, Status.CANCELLED):
        problem = state.problem or part.problem or Problem(Cause.CANCELLED, "they were cancelled")
        state = replace(state, unpaid=state.unpaid + len(part.rows), problem=problem)
    else:
        left = None if state.fee_left is None else max(0, state.fee_left - part.fee)
        state = replace(state, fee_left=left, waited=0)
    if not state.parts:
        _end(turn, state)
    elif was_first:
        _go_on(turn, state)
    else:
        turn.become(state)


def _cancel_waiting(turn: Turn, state: PayList) -> None:
    """They share the list's reason, which in a restored backup is that nobody knows their fate."""
    problem = ledger.get(turn.txn, state.id).problem
    for id in state.parts:
        if OPEN.get(turn.txn, id) == turn.address:
            ledger.cancel(turn, replace(ledger.get(turn.txn, id), problem=problem))


def _end(turn: Turn, state: PayList) -> None:
    head = ledger.get(turn.txn, state.id)
    if state.problem:
        paid = f"{state.rows - state.unpaid} of {state.rows} rows were paid"
        message = f"{paid}, so pay only the others again: {state.problem.message}"
        ledger.fail(turn, head, Problem("rows_unpaid", message))
    elif head.status is Status.PENDING:
        ledger.finish(turn, head)
    turn.retire()
