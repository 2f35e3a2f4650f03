"""The one base under every operation: its record, its key, its history entry and its events.

Each function works inside its caller's turn, so the books change with the coins or not at all.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
from collections.abc import Iterable, Iterator
from itertools import islice

from arknode.actors.books import utxos
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import (
    Action,
    Event,
    EventCame,
    Finality,
    KeyBinding,
    Kind,
    OperationEnded,
    Stage,
    Status,
)
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.codec import encode
from arknode.messages.errors import SIGNER_WAITS, Cause, KeyConflict, NotFound, Refused
from arknode.messages.frozen import replace
from arknode.messages.receipts import Judge, ReceiptChanged
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import MANAGER, RECEIPTS, Relay, Relayed, Release, VtxoEvent
from arknode.messages.wallet import WALLET, FundsMoved, Request
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins, journal, reaper
from arknode.storage.actions import (
    ACTIONS,
    ANY_ASSET,
    ASSET_HISTORY,
    CLAIMS,
    EVENTS,
    HISTORY,
    KEYS,
    LISTENERS,
    OPEN,
    QUEUE,
    WARNED,
    WATCHERS,
    live_shares,
    next_number,
    without_coins,
)
from arknode.storage.addresses import OWNERS
from arknode.storage.txn import View, ordinal

log = logging.getLogger("arknode")

WARNING_INTERVAL = 6 * 3600
UNSUBMITTED = (Stage.QUEUED, Stage.LOCKED, Stage.PREPARED)
_ORDER = list(Stage)


def get(view: View, id: str) -> Action:
    action = ACTIONS.get(view, id) if 0 < len(id) <= 200 else None
    if action is None:
        raise NotFound(f"no operation has the id {id!r}")
    return action


def derived_id(subject: str) -> str:
    """The same for the same subject, so that hearing of it twice books it once."""
    return hashlib.sha256(subject.encode()).hexdigest()[:16]


def record(turn: Turn, action: Action) -> Action:
    """Store a new action, or what its owner now knows of one. It never moves back."""
    old = ACTIONS.get(turn.txn, action.id) or action
    if old.status is not action.status or _ORDER.index(action.stage) < _ORDER.index(old.stage):
        was, now = (f"{each.status} and {each.stage}" for each in (old, action))
        raise RuntimeError(f"operation {action.id} cannot go from {was} to {now}")
    return _write(turn, action)


def retract(turn: Turn, action: Action, stage: Stage = Stage.LOCKED) -> Action:
    """Its owner has made sure that nothing it sent can move its coins, so it can be cancelled."""
    if action.status is not Status.PENDING:
        raise RuntimeError(f"operation {action.id} has ended")
    return _write(turn, replace(action, stage=stage))


def revive(turn: Turn, action: Action) -> Action:
    """Take an action up, under an id that may have ended before."""
    action = _write(turn, replace(action, status=Status.PENDING))
    tell_owner(turn, action)
    return action


def record_found(turn: Turn, action: Action, moved: bool = False) -> Action:
    """A success that this store did not make, which may come to light a coin at a time.

    If `moved`, its time has changed, so it goes to the end of history.
    """
    if moved:
        journal.note(turn.txn, ACTIONS.get(turn.txn, action.id), None, turn.now)
        HISTORY.delete(turn.txn, ordinal(action.seq))
        ACTIONS.delete(turn.txn, action.id)
    return _write(turn, replace(action, seq=0) if moved else action)


def _write(turn: Turn, action: Action) -> Action:
    txn = turn.txn
    # What is open has booked nothing, so most writes need not read it.
    old = None if action.seq and OPEN.has(txn, action.id) else ACTIONS.get(txn, action.id)
    seq = action.seq or (old.seq if old else 0)
    if not seq:
        seq = next_number(txn, "action")
        HISTORY.put(txn, ordinal(seq), action.id)
    action = replace(action, seq=seq, updated_at=int(turn.now), skipped=dict(action.skipped))
    journal.note(txn, old, action, turn.now)
    ACTIONS.put(txn, action.id, action)
    for asset in {ANY_ASSET, *(move.asset for move in action.assets)} if action.assets else ():
        ASSET_HISTORY.put(txn, f"{asset} {ordinal(seq)}", action.id)
    pending = action.status is Status.PENDING
    waits = f", waits for {action.parked}" if action.parked else ""
    turn.notes.append((action.id, f"{action.stage}{waits}" if pending else action.status.value))
    if pending:
        OPEN.put(txn, action.id, action.owner)
    else:
        OPEN.delete(txn, action.id)
    if pending and action.stage is Stage.QUEUED:
        QUEUE.put(txn, ordinal(seq), action.id)
    else:
        QUEUE.delete(txn, ordinal(seq))
    reaper.note(txn, action.id, is_reapable(action), turn.now)
    return action


def is_reapable(action: Action) -> bool:
    """Nobody else has heard of it, and it has given no reason to be slow."""
    return action.status is Status.PENDING and action.stage in UNSUBMITTED and not action.parked


def bound_to(view: View, key: str, request: Request) -> Action | None:
    """The operation that a key stands for. One that failed unsubmitted has let its key go."""
    binding = KEYS.get(view, key) if key else None
    if binding is None:
        return None
    action = get(view, binding.action)
    # A release that adds a field to a request changes its fingerprint, but not the stored one's.
    stored = _fingerprint(action.request) if isinstance(action.request, Request) else b""
    if _fingerprint(request) not in (binding.fingerprint, stored):
        raise KeyConflict(f"the key {key!r} belongs to a different request, operation {action.id}")
    never_left = action.status is Status.FAILED and action.stage in UNSUBMITTED
    return None if never_left and not action.parts else action


def bind(turn: Turn, key: str, request: Request, action: Action) -> None:
    if key:
        KEYS.put(turn.txn, key, KeyBinding(action.id, _fingerprint(request)))


def advance(turn: Turn, id: str, stage: Stage, txid: str = "") -> Action:
    """Record how far an action is about to go, before it goes there. It never moves back."""
    action = get(turn.txn, id)
    stage = max(stage, action.stage, key=_ORDER.index)
    return _write(
        turn, replace(action, stage=stage, txid=txid or action.txid, parked="", problem=None)
    )


def hand_back(turn: Turn, id: str) -> None:
    """Its owner has made sure that no signature of the action can still spend its inputs."""
    action = get(turn.txn, id)
    stage = Stage.SUBMITTED if action.stage is Stage.COMMITTED else action.stage
    _write(turn, replace(action, owner=WALLET, stage=stage, txid="", outputs=(), parked=""))


def park(turn: Turn, id: str, waiting_for: str, problem: Problem | None = None) -> None:
    """Let callers stop waiting, and tell them why. With no reason, the action is moving again."""
    action = get(turn.txn, id)
    if waiting_for and problem:
        waiting_for = SIGNER_WAITS.get(problem.code, waiting_for)
    changed = (action.parked, action.problem) != (waiting_for, problem)
    if action.status is Status.PENDING and changed:
        _write(turn, replace(action, parked=waiting_for, problem=problem))


def finish(turn: Turn, action: Action) -> Action:
    """Book a success. Its inputs must be spent by now, since ending frees what it still locks."""
    if action.status is Status.SUCCESSFUL:
        return action
    # A host that ships on "received" must hear it once, however often a reorg takes it back.
    event = "reconfirmed" if action.reorged else action.kind.success_event
    if action.finality is Finality.UNCONFIRMED:
        action = replace(action, finality=Finality.CONFIRMED)
    if action.finality and turn.address != RECEIPTS:
        turn.tell(RECEIPTS, Judge((action.id,)))
    return _end(turn, replace(action, status=Status.SUCCESSFUL, parked="", problem=None), event)


def fail(turn: Turn, action: Action, problem: Problem, *, signatures_void: bool = False) -> Action:
    if action.status is not Status.PENDING:
        return action
    if action.stage is Stage.COMMITTED and not signatures_void:
        raise RuntimeError(f"operation {action.id} cannot fail: its signatures are out")
    ended = replace(action, status=Status.FAILED, amount=0, fee=0, parked="", problem=problem)
    if not action.finality or action.request:  # No receipt, or one that is claimed again.
        return _end(turn, ended, "failed")
    ended = _end(turn, replace(ended, finality=Finality.LOST), "failed")
    emit(turn, _event(replace(ended, amount=action.amount), Finality.LOST.value))
    return ended


def cancel(turn: Turn, action: Action) -> Action:
    if action.status is Status.CANCELLED:
        return action
    if action.status is not Status.PENDING or action.stage not in UNSUBMITTED:
        state = action.stage if action.status is Status.PENDING else action.status
        raise Refused(f"operation {action.id} is {state}, too late to cancel", "too_late")
    ended = replace(action, status=Status.CANCELLED, amount=0, fee=0, parked="")
    return _end(turn, ended, "cancelled")


def reopen(turn: Turn, action: Action, waiting_for: str) -> Action:
    """A reorg has taken a success back."""
    if action.status is not Status.SUCCESSFUL:
        return action
    action = replace(action, finality=action.finality and Finality.UNCONFIRMED)
    action = _write(turn, replace(action, status=Status.PENDING, parked=waiting_for, reorged=True))
    _announce(turn, action, "reorged")
    return action


def annotate(turn: Turn, action: Action) -> None:
    """Store news of an action that moves no money, and so leaves its dates alone."""
    ACTIONS.put(turn.txn, action.id, action)


def set_finality(turn: Turn, receipt: Action, finality: Finality) -> None:
    """`settled` is told once. A receipt that had no finality is of the past, which is silent."""
    is_first = finality is Finality.SETTLED and not receipt.settled_at
    if finality is receipt.finality and not is_first:
        return
    settled_at = int(turn.now) if is_first else receipt.settled_at
    annotate(turn, judged := replace(receipt, finality=finality, settled_at=settled_at))
    if receipt.finality and (is_first or finality in (Finality.EXPIRED, Finality.LOST)):
        emit(turn, _event(judged, finality.value))
    tell_owner(turn, judged)


def relay(
    turn: Turn, outpoints: Iterable[Outpoint], event: VtxoEvent, whole: bool = True
) -> Relayed:
    """Tell VTXOs the same thing, through the manager and within this turn."""
    events = tuple((outpoint, event) for outpoint in outpoints)
    return turn.call_for(MANAGER, Relay(events, whole), Relayed) if events else Relayed((), {})


def release(turn: Turn, action: Action, refresh_failed: bool = False) -> None:
    """Free whatever an action still locks."""
    held = []
    for outpoint in action.inputs:
        if coins.VTXOS.has(turn.txn, outpoint):
            held.append(outpoint)
        else:
            utxos.release(turn.txn, outpoint, action.id)
    relay(turn, held, Release(action.id, refresh_failed), whole=False)


def funds_moved(turn: Turn) -> None:
    """Give the payments that wait for coins another chance."""
    if not QUEUE.is_empty(turn.txn):
        turn.tell(WALLET, FundsMoved())


def claim(turn: Turn, outpoints: Iterable[Outpoint]) -> None:
    """Mark outputs as this actor's to account for, so that nobody else credits them."""
    for outpoint in outpoints:
        if CLAIMS.get(turn.txn, outpoint) not in (None, turn.address):
            raise Refused(f"output {outpoint} already answers another operation", "output_claimed")
        CLAIMS.put(turn.txn, outpoint, turn.address)


def take_over(turn: Turn, outpoints: Iterable[Outpoint]) -> None:
    """Claim outputs whose earlier claimant has had to give them up."""
    for outpoint in outpoints:
        CLAIMS.put(turn.txn, outpoint, turn.address)


def unclaim(turn: Turn, outpoints: Iterable[Outpoint]) -> None:
    for outpoint in outpoints:
        if CLAIMS.get(turn.txn, outpoint) == turn.address:
            CLAIMS.delete(turn.txn, outpoint)


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """A broken protocol rule is an answer to the caller, not a crash."""
    try:
        yield
    except ProtocolError as error:
        raise Problem.of(error).error() from error


def notify_at_end(turn: Turn, id: str) -> None:
    """Have this actor told `OperationEnded`."""
    WATCHERS.put(turn.txn, f"{id} {turn.address}")


def notify_at_event(turn: Turn) -> None:
    """Have this actor told `EventCame`, once."""
    LISTENERS.put(turn.txn, turn.address)


def skip_events(turn: Turn, count: int) -> None:
    """Leave that many cursors unused."""
    next_number(turn.txn, "event", count)


def emit(turn: Turn, event: Event) -> None:
    cursor = next_number(turn.txn, "event")
    EVENTS.put(turn.txn, ordinal(cursor), replace(event, cursor=cursor, at=int(turn.now)))
    for address in LISTENERS.keys(turn.txn):
        LISTENERS.delete(turn.txn, address)
        turn.tell(address, EventCame())


def warn(
    turn: Turn, problem: Problem, outpoints: tuple[Outpoint, ...] = (), *, always: bool = False
) -> None:
    """Tell the host of trouble that belongs to no operation; the same trouble only now and then."""
    topic = f"{problem.code} {outpoints[0] if outpoints else ''}"
    last = WARNED.get(turn.txn, topic)
    if always or not last or not 0 <= turn.now - last < WARNING_INTERVAL:
        _forget_old_warnings(turn, topic)
        WARNED.put(turn.txn, topic, int(turn.now))
        log.warning("%s", problem.message)
        event = Event(0, "warning", 0, "", 0, "", "", outpoints, problem.code, problem.message)
        emit(turn, event)


def _forget_old_warnings(turn: Turn, topic: str) -> None:
    """Each new row clears a few of its neighbours, so that the table does not grow with history."""
    for before in (False, True):
        for key, at in islice(WARNED.raw(turn.txn, start=topic, reverse=before), 2):
            if not 0 <= turn.now - int(at) < WARNING_INTERVAL:
                WARNED.delete(turn.txn, key)


def warn_of_crashes(
    turn: Turn, address: str, reason: str, outpoints: tuple[Outpoint, ...] = ()
) -> Problem:
    problem = Problem(Cause.ACTOR_FAILED, f"{address} keeps crashing: {reason}")
    warn(turn, problem, outpoints)
    return problem


def _end(turn: Turn, action: Action, event: str) -> Action:
    is_unpaid = action.status is not Status.SUCCESSFUL and action.problem != OUTCOME_UNKNOWN
    if is_unpaid and (shares := live_shares(turn.txn, action)):
        release(turn, action)  # To end so would say that nothing was paid, so its shares decide.
        funds_moved(turn)
        if running := next((it for it in shares if it.status is Status.PENDING), None):
            WATCHERS.put(turn.txn, f"{running.id} {WALLET}")
        return (_write if running else finish)(turn, without_coins(action))
    action = _write(turn, action)
    release(turn, action, action.kind is Kind.REFRESH and action.status is Status.FAILED)
    _announce(turn, action, event)
    for key in WATCHERS.keys(turn.txn, f"{action.id} "):
        WATCHERS.delete(turn.txn, key)
        turn.tell(key.partition(" ")[2], OperationEnded.of(action))
    funds_moved(turn)
    return action


def _announce(turn: Turn, action: Action, kind: str) -> None:
    emit(turn, _event(action, kind))
    tell_owner(turn, action)


def tell_owner(turn: Turn, receipt: Action) -> None:
    if receipt.address and (owner := OWNERS.get(turn.txn, receipt.address)):
        turn.tell(owner, ReceiptChanged.of(receipt))


def _event(action: Action, kind: str) -> Event:
    problem = action.problem or Problem("", "")
    event = Event(0, kind, 0, action.id, action.amount, action.label, action.key, action.outputs)
    event = replace(event, address=action.paid_address, paid_at=action.paid_at or action.created_at)
    event = replace(event, assets=action.assets) if action.assets else event
    return replace(event, code=problem.code, message=problem.message, finality=action.finality)


def _fingerprint(request: Request) -> bytes:
    return hashlib.sha256(encode(request.canonical())).digest()
