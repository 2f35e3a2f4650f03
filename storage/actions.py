"""Operations, their keys, and the event stream."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.messages.actions import Action, Event, KeyBinding, Kind, Status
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


def owned_by(view: View, owner: str) -> list[Action]:
    """The open actions that this actor must finish."""
    return [ACTIONS.need(view, id) for id, its in OPEN.items(view) if its == owner]


def with_parts(view: View, action: Action) -> Action:
    """An action and the parts that its call started, as the one operation that the caller sees."""
    return joined(action, parts_of(view, action))


def parts_of(view: View, action: Action) -> list[Action]:
    return [with_parts(view, ACTIONS.need(view, id)) for id in action.parts]


def joined(action: Action, parts: Sequence[Action]) -> Action:
    if not parts:
        return action
    if action.kind is not Kind.PAY_LIST:
        return _summed(action, [action, *parts])
    # A list is paid if its rows are, even by a part that had been given up.
    paid = action.status is not Status.PENDING and all(p.status is Status.SUCCESSFUL for p in parts)
    whole = _summed(action, [*parts] if paid else [action, *parts])
    # The parts that only stand in line are not what it waits for.
    open = (part for part in parts if part.status is Status.PENDING)
    waits = [part.parked for part in open if part.owner != action.owner or part.problem]
    return replace(whole, parked=waits[0] if waits and all(waits) else "")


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
