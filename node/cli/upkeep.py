"""The commands that keep a wallet safe: its health, and its backups."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from arknode.cli import output, session
from arknode.cli._balance import absence
from arknode.cli.options import INSPECT, WALLET
from arknode.home.layout import SPARE_ADDRESSES

app = typer.Typer()


@app.command(rich_help_panel=INSPECT)
def health(
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Say what needs attention. Exit status 1 if anything is critical."""
    with session.reader() as wallet:
        report = wallet.health()
    lines = [f"{alert.level}: {alert.message} [{alert.code}]" for alert in report.alerts]
    output.show(report.as_json(), lines or "Nothing needs attention.", absence(report.off_until))
    if not report.ok or (strict and report.level == "warning"):
        raise typer.Exit(1)


@app.command(rich_help_panel=WALLET)
def backup(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A directory to create.")],
    spare_addresses: Annotated[
        int,
        typer.Option(
            "--spare-addresses", metavar="N", help="Addresses that the copy will pass over."
        ),
    ] = SPARE_ADDRESSES,
) -> None:
    """Copy the wallet, seed file included, whether or not its node is running."""
    with session.reader() as wallet:
        made = wallet.backup(path, spare_addresses=spare_addresses)
    output.show(
        made.as_json(),
        f"Backed up to {made.path}. It holds the seed file, so guard it as you do the wallet.",
        "To restore, use it as the wallet's directory. Never run it beside the original.",
    )
