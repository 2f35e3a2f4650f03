"""The messages that one operation caused, gathered from the stored turns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from arknode.dump.census import VTXO
from arknode.dump.funds import operation_of
from arknode.dump.model import VERSION, OperationTrace, Step
from arknode.dump.records import Rows
from arknode.messages.actions import Action
from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.runtime import Trace
from arknode.messages.vtxo import MANAGER, Relay
from arknode.storage import traces
from arknode.storage.actions import ACTIONS
from arknode.storage.rounds import ENDED_ROUNDS, OPEN_ROUNDS

_LONGEST_ID = 400
_SEARCHED = 500
"""The latest traces, among which a host's are looked for."""


def hosts_causes(rows: Rows) -> Iterator[str]:
    """The traces that are no operation's, latest first."""
    for key, data in islice(traces.latest(rows.view), _SEARCHED):
        turn = rows.decode(traces.TURNS, key, data)
        cause = turn.cause if turn and traces.is_filed_under(key, turn.cause) else ""
        if _is_id(cause) and not ACTIONS.has(rows.view, cause):
            yield cause


def _is_id(id: str) -> bool:
    return isinstance(id, str) and id.isprintable() and 0 < len(id.encode()) <= _LONGEST_ID


def gather(rows: Rows, id: str) -> OperationTrace:
    if not _is_id(id):
        raise InvalidInput(f"{id!a:.80} is not the id of an operation")
    action = rows.get(ACTIONS, id)
    parts = [rows.get(ACTIONS, part) for part in action.parts] if action else []
    turns: dict[str, Trace] = {}
    complete = True
    for cause, part in ((id, action), *((part.id, part) for part in parts if part)):
        own = dict(_filed(rows, cause))
        complete &= 0 < len(own) == traces.ever_filed(rows.view, cause)
        turns = {**dict(_shared(rows, part, own.values()) if part else ()), **own, **turns}
    if action is None and not turns:
        raise NotFound(f"no operation has the id {id[:80]!r}")
    others = _others_coins(rows, turns.values(), {id, *(action.parts if action else ())})
    steps = tuple(_steps([turn for _, turn in sorted(turns.items()) if turn.address not in others]))
    return OperationTrace(VERSION, id, operation_of(action) if action else None, steps, complete)


def _filed(rows: Rows, cause: str) -> Iterator[tuple[str, Trace]]:
    for key, data in traces.filed_under(rows.view, cause):
        if turn := rows.decode(traces.TURNS, key, data):
            yield key[-16:], turn


def _shared(rows: Rows, action: Action, own: Iterable[Trace]) -> Iterator[tuple[str, Trace]]:
    """An actor that serves several operations, as a round does, runs under one of their names."""
    visits = {(turn.cause, turn.address) for turn in own if "/" in turn.address}
    coins = _coins(action)
    for lead in sorted({cause for cause, _ in visits} - {action.id, ""}):
        relay = None
        for order, turn in _filed(rows, lead):
            turn = replace(turn, note="")
            if _is_relay(turn):
                relay = order, turn
            elif (lead, turn.address) in visits or (lead, turn.sender) in visits:
                yield order, turn
            elif turn.address in coins and relay:
                yield from (relay, (order, turn))


def _others_coins(rows: Rows, turns: Iterable[Trace], own: set[str]) -> set[str]:
    """The VTXOs of the other operations that share a round with these."""
    ids = {turn.address.removeprefix("round/") for turn in turns if turn.address[:6] == "round/"}
    rounds = (rows.get(OPEN_ROUNDS, id) or rows.get(ENDED_ROUNDS, id) for id in ids)
    others = {package.action for round in rounds if round for package in round.packages} - own
    return {coin for id in others if (other := rows.get(ACTIONS, id)) for coin in _coins(other)}


def _coins(action: Action) -> set[str]:
    return {f"{VTXO}/{outpoint}" for outpoint in (*action.inputs, *action.outputs)}


def _steps(turns: list[Trace]) -> Iterator[Step]:
    """Leaves out relays to no VTXO, and notes that repeat the last."""
    said = ""
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        if _is_relay(turn) and not turn.note and not (following and following.sender == MANAGER):
            continue
        note = "" if turn.note == said else turn.note
        said = note or said
        route = (turn.at, turn.boot, turn.sender, turn.address, turn.message)
        yield Step(*route, turn.before, turn.after, turn.effects, note)


def _is_relay(turn: Trace) -> bool:
    return turn.address == MANAGER and turn.message == Relay.__name__
