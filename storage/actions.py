"""Operations, their keys, and the event stream."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.messages.actions import Action, Event, KeyBinding, Kind, Stage, Status
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.errors import Cause
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, Leave
from arknode.storage.txn import Counters, Index, Table, Txn, View

ACTIONS = Table("action", Action)
HISTORY = Index("history")  # Sequence number to action id.
OPEN = Index("action_open")  # Action id to its owner.
ASSET_HISTORY = Index("asset_history")  # "asset sequence" to the id of an action that moves it.
ANY_ASSET = "any"
QUEUE = Index("action_queue")  # Sequence number to the id of a payment that waits for change.
KEYS = Table("action_key", KeyBinding)
WATCHERS = Index("action_watcher")  # "action address", for host actors that await its end.
EVENTS = Table("event", Event)
LISTENERS = Index("event_listener")  # Addresses of the actors that await the next event.
WARNED = Counters("warned")  # When each standing warning was last raised.
SEQUENCES = Counters("sequence")
CLAIMS = Index("claim")  # An output that we expect, to the actor that will account for it.

_CANCELLED = Problem(Cause.CANCELLED, "the part that held it was cancelled")


def owned_by(view: View, owner: str) -> list[Action]:
    """The open actions that this actor must finish."""
    return [ACTIONS.need(view, id) for id, its in OPEN.items(view) if its == owner]


def with_parts(view: View, action: Action) -> Action:
    """An action and the parts that its call started, as the one operation that the caller sees."""
    return joined(action, parts_of(view, action))


def parts_of(view: View, action: Action) -> list[Action]:
    """Each part of a list as one operation. For anything else, its parts and theirs, one by one."""
    parts = (ACTIONS.need(view, id) for id in action.parts)
    if action.kind is Kind.PAY_LIST:
        return [with_parts(view, part) for part in parts]
    return [each for part in parts for each in (part, *parts_of(view, part))]


def joined(action: Action, parts: Sequence[Action]) -> Action:
    if not parts:
        return action
    if action.kind is not Kind.PAY_LIST:
        return _as_paid(action, [action, *parts])
    # A list is paid if its rows are, even by a part that had been given up.
    paid = action.status is not Status.PENDING and all(p.status is Status.SUCCESSFUL for p in parts)
    whole = _summed(action, [*parts] if paid else [action, *parts])
    # The parts that only stand in line are not what it waits for.
    open = (part for part in parts if part.status is Status.PENDING)
    waits = [part.parked for part in open if part.owner != action.owner or part.problem]
    return replace(whole, parked=waits[0] if waits and all(waits) else "")


def _as_paid(action: Action, every: list[Action]) -> Action:
    """What paid with some of its coins has succeeded, without the others.

    Whoever is told that it failed pays again.
    """
    whole, done = _summed(action, every), [it for it in every if it.status is Status.SUCCESSFUL]
    if any(part.problem == OUTCOME_UNKNOWN for part in every):
        return replace(whole, problem=OUTCOME_UNKNOWN)
    paid = next((part for part in done if part.kind is action.kind and part.payments), None)
    if paid is None or whole.status is Status.PENDING:
        return whole
    skipped = {coin: why for part in every for coin, why in part.skipped.items()}
    for part in every:
        if part.status is not Status.SUCCESSFUL:
            skipped |= dict.fromkeys(part.inputs, part.problem or _CANCELLED)
    taken = {coin for part in done for coin in part.inputs}
    skipped = {coin: why for coin, why in skipped.items() if coin not in taken}
    return replace(_summed(action, done), stage=paid.stage, txid=paid.txid, skipped=skipped)


def live_shares(view: View, action: Action) -> list[Action]:
    """The other actions that have paid, or may yet pay, with coins that it was asked to pay."""
    if not isinstance(action.request, Leave):
        return []
    found = (ACTIONS.need(view, id) for id in (*action.parts, *action.sequels))
    live = (Status.PENDING, Status.SUCCESSFUL)
    return [each for each in found if each.kind is action.kind and each.status in live]


def without_coins(action: Action) -> Action:
    """Its own coins have not gone, so from here on it only stands for its shares."""
    problem = action.problem or _CANCELLED
    skipped = {**action.skipped, **dict.fromkeys(action.inputs, problem)}
    action = replace(action, inputs=(), outputs=(), payments=(), amount=0, fee=0, txid="")
    action = replace(action, parts=(*action.parts, *action.sequels), sequels=(), skipped=skipped)
    action = replace(action, owner=WALLET, status=Status.PENDING, stage=Stage.LOCKED)
    return replace(action, parked="its other coins to leave", problem=problem)


def awaits_shares(action: Action) -> bool:
    return isinstance(action.request, Leave) and not action.inputs


def _summed(action: Action, every: list[Action]) -> Action:
    statuses = {part.status for part in every}
    order = (Status.PENDING, Status.FAILED, Status.CANCELLED, Status.SUCCESSFUL)
    pending = [part for part in every if part.status is Status.PENDING]
    inputs = dict.fromkeys(outpoint for part in every for outpoint in part.inputs)
    outputs = dict.fromkeys(outpoint for part in every for outpoint in part.outputs)
    passing = inputs.keys() & outputs.keys()  # Made by one part for another to spend.
    return replace(
        action,
        status=next(status for status in order if status in statuses),
        amount=sum(part.amount for part in every),
        fee=sum(part.fee for part in every),
        inputs=tuple(outpoint for outpoint in inputs if outpoint not in passing),
        outputs=tuple(outpoint for outpoint in outputs if outpoint not in passing),
        assets=tuple(move for part in every for move in part.assets),
        payments=tuple(payment for part in every for payment in part.payments),
        parked=pending[0].parked if pending and all(part.parked for part in pending) else "",
        problem=next((part.problem for part in every if part.problem), None),
    )


def as_line(view: View, action: Action) -> Action | None:
    """How history shows an action: None if it is part of another's line."""
    if not action.listed_under:
        return action
    head = ACTIONS.need(view, action.listed_under)
    if action.id != head.id:
        return None if action.status is head.status else action
    family = [head]
    for each in family:
        family += (ACTIONS.need(view, id) for id in each.parts)
    return _summed(head, [each for each in family if each.status is head.status])


def next_number(txn: Txn, sequence: str, step: int = 1) -> int:
    return SEQUENCES.add(txn, sequence, step)
