"""The commands for delegated renewal."""

from __future__ import annotations

import typer

from arknode.cli.options import MONEY

app = typer.Typer()
commands = typer.Typer()
app.add_typer(
    commands,
    name="delegate",
    help="Have coins renewed while the wallet is off.",
    rich_help_panel=MONEY,
)
