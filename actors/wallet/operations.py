"""The life of a request inside the wallet: its key, its start and its cancellation."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.rules import custody
from arknode.actors.runtime.turn import Turn
from arknode.actors.wallet import funding, merging, mirroring, paying, recovering, settling
from arknode.messages.actions import Abandon, Action, OperationEnded, Stage, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.errors import InvalidInput, Refused
from arknode.messages.frozen import replace
from arknode.messages.wallet import (
    WALLET,
    Begin,
    Board,
    BoardAmount,
    Claim,
    Commit,
    Instead,
    Leave,
    Refresh,
    Request,
    Send,
    Submit,
)
from arknode.storage.actions import awaits_shares, live_shares, owned_by, with_parts
from arknode.storage.backup import INHERITED

MAX_KEY_BYTES = 256


def submit(turn: Turn, message: Submit, policy: Policy) -> Action:
    request, key = message.request, message.key
    if len(key.encode()) > MAX_KEY_BYTES:
        raise InvalidInput(f"an idempotency key has at most {MAX_KEY_BYTES} bytes")
    if known := ledger.bound_to(turn.txn, key, request):
        return known
    custody.check_can_sign(message, policy)
    mirroring.check(turn, request)
    blank = Action(
        turn.fresh_id(), request.KIND, int(turn.now), WALLET, key=key, token=message.token
    )
    blank = replace(blank, label=message.label, request=request, max_fee=message.max_fee)
    blank = replace(message.under, kind=request.KIND, request=request) if message.under else blank
    with turn.atomic(keep=not message.dry_run):
        turn.cause = "" if message.dry_run else blank.id
        action = start(turn, blank, request, policy)
        if action.id:
            ledger.bind(turn, key, request, action)
        if message.dry_run:
            action = with_parts(turn.txn, action)
    return replace(action, id="", parts=()) if message.dry_run else action


def start(
    turn: Turn, action: Action, request: Request, policy: Policy, apart: bool = False
) -> Action:
    """With `apart`, whole coins go in separate intents, to find one that the operator refuses."""
    with ledger.refusing():
        match request:
            case Board():
                return settling.board(turn, action, request, policy, apart)
            case BoardAmount():
                return funding.begin(turn, action, request, policy)
            case Refresh():
                return settling.refresh(turn, action, request, policy, apart)
            case Leave():
                return recovering.leave(turn, action, request, policy, apart)
            case Claim():
                return settling.claim(turn, action, request, policy)
            case Send():
                return merging.send(turn, action, request, policy)
        answer = turn.call(request.PLANNER, Begin(action))
        if isinstance(answer, Instead):
            action = replace(action, request=answer.request, note=answer.note)
            action = start(turn, action, answer.request, policy)
            if action.status is Status.FAILED and action.problem:
                raise action.problem.refusal()  # As its planner would have, leaving nothing.
            return action
        assert isinstance(answer, Action), "a planner answers with its action or another request"
        if answer.stage is Stage.QUEUED:
            paying.bound_wait(turn, policy)
        return answer


def commit(turn: Turn, id: str) -> Action:
    action = ledger.get(turn.txn, id)
    turn.cause = action.id
    if action.status is Status.CANCELLED:
        raise Refused(f"operation {id} was aborted, so it cannot be committed", "too_late")
    if action.status is Status.PENDING and action.stage is Stage.PREPARED:
        turn.call(action.owner, Commit(id))
    return ledger.get(turn.txn, id)


def cancel(turn: Turn, id: str) -> Action:
    action = ledger.get(turn.txn, id)
    if INHERITED.has(turn.txn, id):
        action = replace(action, problem=OUTCOME_UNKNOWN)
    else:
        for share in live_shares(turn.txn, action):  # All or none, or "cancelled" could pay.
            cancel(turn, share.id)
    turn.cause = action.id
    cancelled = ledger.cancel(turn, action)
    if action.status is Status.PENDING and action.owner != WALLET:
        turn.call(action.owner, Abandon(id))
    return cancelled


def conclude(turn: Turn, ended: OperationEnded) -> None:
    """An operation whose own coins have failed ends with the last of its shares."""
    for action in owned_by(turn.txn, WALLET):
        if awaits_shares(action) and ended.id in action.parts and action.problem:
            ledger.fail(turn, action, action.problem)
