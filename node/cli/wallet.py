"""The commands that show what a wallet holds, and where to pay it."""

from __future__ import annotations

import typer

from arknode.cli import output, quick, session
from arknode.cli.options import WALLET

app = typer.Typer()


@app.command(rich_help_panel=WALLET)
def balance() -> None:
    """Show the balance as stored; `sync` brings it up to date."""
    quick.show_balance()


@app.command(rich_help_panel=WALLET)
def vtxos() -> None:
    """List the coins, soonest expiry first."""
    with session.reader() as wallet:
        coins = wallet.vtxos()
    rows = (
        (c.outpoint, output.sats(c.amount), c.state, c.finality, output.when(c.expires_at))
        for c in coins
    )
    columns = ("outpoint", "amount", "state", "finality", "expires")
    output.show(
        {"vtxos": [coin.as_json() for coin in coins]},
        output.table(columns, rows, right=["amount"], empty="No coins."),
    )
