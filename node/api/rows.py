"""The rows of a list that was paid, each with its own outcome."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from arknode.messages.actions import Action, PayRoute, Status
from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem


@dataclass(frozen=True, slots=True)
class Row(AsJson):
    row: int
    """Its place in the list from 1, or in a file as a spreadsheet numbers it."""
    address: str
    amount: int
    label: str
    status: Status
    state: str
    route: PayRoute
    movement: str
    """The part that pays it."""
    txid: str
    problem: Problem | None


def rows_of(parts: Iterable[Action]) -> tuple[Row, ...]:
    rows = []
    for part in parts:
        outcome = (part.status, part.state, part.route, part.id, part.txid, part.problem)
        for number, paid in zip(part.rows, part.payments, strict=False):
            rows.append(Row(number, paid.address, paid.amount, paid.label, *outcome))
    return tuple(sorted(rows, key=lambda row: row.row))
