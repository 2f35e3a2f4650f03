"""The commands that show what a wallet holds."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import _balance, invocation, output, session
from arknode.cli.options import WALLET

app = typer.Typer()
_ON_TRUST = "was renewed by a delegate, and rests on trust until the wallet refreshes it"


@app.command(rich_help_panel=WALLET)
def balance(
    at: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="The booked total then, or at the end of that day."),
    ] = None,
) -> None:
    """Show the balance as stored; `sync` brings it up to date."""
    if at is not None:
        with session.reader() as wallet:
            total = wallet.books.balance_at(at)
        output.show({"at": at, "total": total}, f"total  {output.sats(total)}")
        return
    if invocation.url() is None:
        _balance.show(*_balance.stored())
        return
    with session.reader() as wallet:
        health = wallet.health()
    doubts = (alert.message for alert in health.alerts if alert.code == "scan_incomplete")
    _balance.show(health.balance.as_json(), next(doubts, ""), health.off_until)


@app.command(rich_help_panel=WALLET)
def vtxos() -> None:
    """List the coins, soonest expiry first."""
    with session.reader() as wallet:
        coins = wallet.vtxos()
    rows = (
        (c.outpoint, output.sats(c.amount), c.state, c.finality, output.when(c.expires_at))
        for c in coins
    )
    assets = (
        f"{coin.outpoint} carries {amount:,} of asset {asset}, so payments leave it alone"
        for coin in coins
        for asset, amount in coin.assets.items()
    )
    columns = ("outpoint", "amount", "state", "finality", "expires")
    output.show(
        {"vtxos": [coin.as_json() for coin in coins]},
        output.table(columns, rows, right=["amount"], empty="No coins."),
        assets,
        (f"{coin.outpoint} {_ON_TRUST}" for coin in coins if coin.on_trust),
    )
