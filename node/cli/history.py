"""The commands that show what has happened."""

from __future__ import annotations

import contextlib
import csv
import io
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import invocation, operations, output, session
from arknode.cli.exits import steps_of
from arknode.cli.options import INSPECT, Since, Until
from arknode.cli.output import sats, when

if TYPE_CHECKING:
    from arknode.api.views import Movement
    from arknode.messages.actions import Event

app = typer.Typer()

PAGE = 50
_CSV_COLUMNS = (
    *("id", "time", "kind", "status", "amount", "fee", "txid", "key", "label", "address"),
    *("paid_at", "finality", "route", "part_of", "row", "token"),
)

Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Show at most this many.")]


@app.command(rich_help_panel=INSPECT)
def history(
    limit: Limit = None,
    before: Annotated[
        int | None, typer.Option(min=0, metavar="CURSOR", help="The page after this cursor.")
    ] = None,
    kind: Annotated[str | None, typer.Option(metavar="WORD", help="Such as send.")] = None,
    status: Annotated[str | None, typer.Option(metavar="WORD", help="Such as pending.")] = None,
    label: Annotated[str | None, typer.Option(metavar="TEXT", help="Exactly this label.")] = None,
    since: Since = None,
    until: Until = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="For a spreadsheet.")] = False,
) -> None:
    """List movements of money, newest first."""
    if as_csv and invocation.wants_json():
        raise invocation.usage("choose --csv or --json, not both")
    # A program that asks for no limit must not take a page for the whole history.
    limit = limit or (None if as_csv or invocation.wants_json() else PAGE)
    with session.reader() as wallet:
        found = wallet.history(
            limit=limit and min(limit, sys.maxsize - 1) + 1,
            before=before,
            kind=kind and kind.lower().replace("-", "_"),
            status=status and status.lower(),
            label=label,
            since=since,
            until=until,
        )
    page = found[:limit]
    cursor = page[-1].cursor if len(found) > len(page) else None
    if as_csv:
        _write_csv(_lines(page, label))
        return
    by_token = any(m.token for m in page)
    rows = (
        (
            m.id,
            when(m.created_at),
            m.kind,
            m.status,
            sats(m.amount, signed=True),
            sats(m.fee),
            m.label,
            *([m.token] if by_token else []),
        )
        for m in _lines(page, label)
    )
    columns = ["id", "time", "kind", "status", "amount", "fee", "label", *["token"] * by_token]
    output.show(
        {"movements": [movement.as_json() for movement in page], "next": cursor},
        output.table(columns, rows, right=["amount", "fee"], empty="No movements."),
        [] if cursor is None else [f"Older ones: add --before {cursor}"],
    )


@app.command(rich_help_panel=INSPECT)
def status(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="From `history`.")] = None,
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="Or its idempotency key.")
    ] = None,
) -> None:
    """Show one operation, however old."""
    if (id is None) == (key is None):
        raise invocation.usage("name the operation: either ID or --key KEY")
    with session.reader() as wallet:
        movement = wallet.operation(id, key=key).movement
        steps, lines = steps_of(movement.inputs if movement.kind == "exit" else (), wallet)
    data = movement.as_json()
    output.show({**data, "movements": [data], **steps}, operations.describe(movement), lines)


@app.command(rich_help_panel=INSPECT)
def events(
    after: Annotated[int, typer.Option(min=0, metavar="CURSOR", help="Start past this.")] = 0,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more; --json gives an object a line.")
    ] = False,
    limit: Limit = None,
) -> None:
    """List the stored events, oldest first."""
    from arknode.api.views import as_json

    with session.reader() as wallet:
        stream = wallet.events(after, follow=follow)
        wanted = islice(stream, limit and min(limit, sys.maxsize))
        if not follow:
            found = list(wanted)
            data = {"events": [as_json(event) for event in found], "cursor": stream.cursor}
            output.show(data, map(event_line, found) if found else "No events.")
            return
        if not session.is_running():
            output.warn("no node is running; events come once `arknode run` or `sync` does")
        with contextlib.suppress(KeyboardInterrupt), session.on_stop(session.interrupt):
            for event in wanted:
                output.show(as_json(event), event_line(event))


def event_line(event: Event) -> str:
    amount = sats(event.amount, signed=event.kind != "expiring") if event.amount else ""
    assets = map(operations.moved, event.assets)
    parts = (event.kind, amount, *assets, event.operation, event.label, event.message)
    return "  ".join([f"{event.cursor:>4}", when(event.at), *filter(None, parts)])


def _lines(movements: list[Movement], label: str | None) -> Iterator[Movement]:
    """A part of a list shows as its rows, each with its own amount, and then its fee."""
    for m in movements:
        if not m.rows:
            yield m
            continue
        whole = label in (None, m.label)
        for row in (row for row in m.rows if whole or row.label == label):
            own = replace(m, amount=-row.amount, fee=0, payments=(), rows=(row,))
            yield replace(own, label=row.label or m.label, address=row.address)
        if whole and m.fee:
            yield replace(m, amount=-m.fee, payments=(), rows=(), address="")


def _write_csv(movements: Iterable[Movement]) -> None:
    from arknode.api.statements import as_cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for m in movements:
        payees = " ".join(paid.address for paid in m.payments) or m.address
        texts = map(as_cell, (m.txid, m.key, m.label, payees))
        first = (m.id, when(m.created_at), m.kind, m.status, m.amount, m.fee)
        row = m.rows[0].row if m.rows else ""
        last = (when(m.paid_at), m.finality, m.route, m.part_of, row, m.token)
        writer.writerow([*first, *texts, *last])
    output.file(text.getvalue())
