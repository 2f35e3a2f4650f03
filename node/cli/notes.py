"""The command that redeems a note."""

from __future__ import annotations

import typer

from arknode.cli import files, invocation, operations, secret, session
from arknode.cli.options import MONEY, DryRun, Label, MaxFee

app = typer.Typer()

_MAX_NOTE_BYTES = 1024


# Arguments are taken only to be refused, as the parser's own error would print them.
@app.command(rich_help_panel=MONEY, context_settings={"allow_extra_args": True})
def redeem(
    context: typer.Context,
    label: Label = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Turn an operator's note (on stdin) into a coin."""
    if context.args:
        raise invocation.usage("give the note on stdin: other users can read an argument")
    note = secret.ask("Note") if secret.can_prompt() else files.read_stdin(_MAX_NOTE_BYTES)
    with session.node(catch_up=True) as node:
        operations.report(node.redeem(note, label=label or "", max_fee=max_fee, dry_run=dry_run))
