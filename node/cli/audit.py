"""The command that checks the store."""

from __future__ import annotations

import typer

from arknode.cli import output, session
from arknode.cli.options import INSPECT
from arknode.messages.errors import StoreError

app = typer.Typer()


@app.command(rich_help_panel=INSPECT)
def audit() -> None:
    """Check that no file is damaged, every state has an owner, and books and exits are whole."""
    from arknode.audit import of_damaged_store

    try:
        with session.reader() as wallet:
            report = wallet.audit()
    except StoreError as error:
        report = of_damaged_store(error)
    owners = ((owned.subject, owned.state, owned.owner) for owned in report.owners)
    findings = [*report.unowned, *report.problems]
    is_damaged = any(finding.code == "store_damaged" for finding in findings)
    nothing = "A file is damaged." if is_damaged else "Nothing is unfinished."
    output.show(
        report.as_json(),
        output.table(("WHAT", "STATE", "OWNER"), owners, empty=nothing),
        "",
        output.table(
            ("FINDING", "WHAT", "WHY"),
            ((finding.code, finding.subject, finding.message) for finding in findings),
            empty="No problem found.",
        ),
    )
    if findings:
        raise typer.Exit(1)
