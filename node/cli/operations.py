"""Waiting for an operation, and showing it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import typer

from arknode.cli import invocation, output
from arknode.cli.output import sats

if TYPE_CHECKING:
    from arknode.api.operation import Operation
    from arknode.api.views import Movement
    from arknode.messages.actions import AssetMove, ChangeOutlook

_STAGES = {
    "queued": "waiting for coins",
    "locked": "coins reserved",
    "submitted": "submitted",
    "committed": "signed",
}


def report(
    operation: Operation,
    extra: Mapping[str, object] | None = None,
    *lines: str,
    cancelling: bool = False,
) -> None:
    """Wait until it ends or waits for something slow, and print it. A failure exits with 1.

    Call it last, while the node is open. `extra` joins the JSON, and `lines` follow the text.
    Unless the command is `cancelling`, a cancelled operation is a failure too: a script that
    repeats a payment under its key must not take it for paid.
    """
    movement = wait(operation)
    previewed = not movement.id and not _is_idle(movement)
    data = {**movement.as_json(), "dry_run": previewed, **(extra or {})}
    if movement.status == "failed" or (movement.status == "cancelled" and not cancelling):
        if movement.kind == "pay_list" and not invocation.wants_json():
            output.show(data, describe(movement))  # Some of its rows may have been paid.
        output.failure(*_failure(movement), data)
        raise typer.Exit(1)
    output.show(data, describe(movement), lines)


def wait(operation: Operation) -> Movement:
    with output.progress("Starting") as update:
        while True:
            movement = operation.wait(0.2)
            if movement.status != "pending" or movement.waiting_for or not movement.id:
                return movement
            trouble = f" ({movement.problem.message})" if movement.problem else ""
            update(f"{name_of(movement)}: {_STAGES.get(movement.stage, movement.stage)}{trouble}")


def name_of(movement: Movement) -> str:
    return movement.kind.replace("_", " ")


def describe(movement: Movement) -> Iterator[str]:
    if _is_idle(movement):
        hint = "; --all renews coins that are not yet due" if movement.kind == "refresh" else ""
        yield f"{name_of(movement).capitalize()}: nothing to do{hint}"
        return
    yield _headline(movement)
    problem = movement.problem
    if movement.kind == "pay_list":
        yield from (f"  {line}" for line in output.fields(_summary(movement)))
        return
    rows = {
        "id": movement.id,
        "key": movement.key,
        "label": movement.label,
        "token": movement.token,
        "route": movement.route.replace("_", " "),
        "pays": [
            f"{sats(paid.amount)} to {paid.address}" if paid.amount else paid.address
            for paid in movement.payments
        ],
        "assets": [moved(move) for move in movement.assets],
        "coins": movement.inputs,
        "fee": sats(movement.fee),
        "change": sats(movement.change) if movement.change else "",
        "change coin": list(_outlook(movement.change_outlook)),
        "balance": sats(movement.amount, signed=True) if movement.amount else "",
        "txid": movement.txid,
        "preimage": movement.preimage.hex(),
        "outputs": movement.outputs,
        "skipped": [f"{coin}: {why.message}" for coin, why in movement.skipped.items()],
        "problem": problem.message if problem else "",
        "note": movement.note,
    }
    yield from (f"  {line}" for line in output.fields(rows))


def moved(move: AssetMove) -> str:
    return f"{move.amount:+,} of asset {move.asset}{move.address and ' to '}{move.address}"


def _summary(movement: Movement) -> dict[str, object]:
    counts = Counter(f"{row.state}, {row.route.replace('_', ' ')}" for row in movement.rows)
    unpaid = [row for row in movement.rows if row.status in ("failed", "cancelled")]
    return {
        "id": movement.id,
        "key": movement.key,
        "label": movement.label,
        "token": movement.token,
        "rows": [f"{count:,} {what}" for what, count in counts.items()],
        "not paid": [
            f"row {row.row}: {row.problem.message if row.problem else row.status}" for row in unpaid
        ],
        "fee": sats(movement.fee),
        "balance": sats(movement.amount, signed=True),
        "problem": movement.problem.message if movement.problem else "",
        "note": "" if movement.problem else movement.note,
    }


def _outlook(change: ChangeOutlook | None) -> Iterator[str]:
    if change is None:
        return
    pieces = f", in {change.coins} pieces" if change.coins > 1 else ""
    yield f"expires {output.when(change.expires_at)}, at depth {change.depth}{pieces}"
    if change.shortened_by:
        yield f"{change.seconds_lost / 3600:,.1f} h sooner because of {change.shortened_by}"
    if change.deepened_by:
        yield f"{change.depth_added} deeper because of {change.deepened_by}"
    if count := len(change.preconfirmed_inputs):
        yield f"depends on {count} more preconfirmed coin(s) until it is refreshed"


def _failure(movement: Movement) -> tuple[str, str]:
    """Its code and message."""
    name, problem = name_of(movement), movement.problem
    if movement.status == "cancelled" and not (problem and problem.code == "outcome_unknown"):
        return "cancelled", f"{name} {movement.id} was cancelled"
    if problem is None:
        return "operation_failed", f"{name} failed: no reason given"
    return problem.code, f"{name} failed: {problem.message}"


def _is_idle(movement: Movement) -> bool:
    """A request that found nothing to act on succeeds, and is not stored."""
    acted = movement.id or movement.inputs or movement.skipped
    return movement.status == "successful" and not acted


def _headline(movement: Movement) -> str:
    name = name_of(movement).capitalize()
    if not movement.id:
        return f"{name}: preview only, nothing was changed"
    if movement.status != "pending":
        return f"{name}: {movement.status}"
    if movement.stage == "prepared" and movement.kind not in ("spend_onchain", "sweep"):
        return f"{name}: prepared; finish with `arknode commit {movement.id}`, or abort"
    waits = f", waiting for {movement.waiting_for}" if movement.waiting_for else ""
    return f"{name}: pending{waits}; `arknode sync` or `arknode run` carries it on"
