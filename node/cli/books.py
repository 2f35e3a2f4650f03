"""The command that draws up a statement."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import invocation, output, session
from arknode.cli.options import INSPECT, Since, Until
from arknode.cli.output import sats, when

app = typer.Typer()


@app.command(rich_help_panel=INSPECT)
def statement(
    since: Since = None,
    until: Until = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="For a spreadsheet.")] = False,
    beancount: Annotated[bool, typer.Option("--beancount", help="As a Beancount ledger.")] = False,
) -> None:
    """Show a period's opening balance, movements, fees and closing balance."""
    from arknode.api.statements import note_of

    if as_csv + beancount + invocation.wants_json() > 1:
        raise invocation.usage("choose one of --csv, --beancount and --json")
    with session.reader() as wallet:
        drawn = wallet.books.statement(since, until)
    if until and not drawn.closed:
        output.warn("the period is not closed yet, so its statement may still change")
    if as_csv or beancount:
        output.file(drawn.as_csv() if as_csv else drawn.as_beancount())
        return
    rows = (
        (
            when(line.at),
            line.id,
            f"{line.kind} {note_of(line)}".strip(),
            sats(line.amount, signed=True),
            sats(line.fee),
            sats(line.balance),
            line.label,
        )
        for line in drawn.lines
    )
    columns = ("time", "id", "kind", "amount", "fee", "balance", "label")
    figures = ("opening", "received", "sent", "fees", "closing")
    totals = {name: sats(getattr(drawn, name)) for name in figures}
    width = max(map(len, totals.values()))
    output.show(
        drawn.as_json(),
        f"From {when(drawn.since) or 'the start'} to {when(drawn.until - 1)}",
        output.table(columns, rows, right=columns[3:6], empty="No movements."),
        "",
        output.fields({name: text.rjust(width) for name, text in totals.items()}),
        [f"Pending operations add {sats(drawn.unbooked, signed=True)}."] if drawn.unbooked else [],
    )
