"""The commands that show what a wallet holds."""

from __future__ import annotations

import contextlib
import time
from typing import Annotated

import typer

from arknode.cli import invocation, output, session
from arknode.cli.options import WALLET

app = typer.Typer()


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
    buckets, doubt = _stored_balance()
    if doubt:
        output.warn(doubt)
    width = len(output.sats(buckets["total"]))
    rows = {name: output.sats(amount).rjust(width) for name, amount in buckets.items()}
    output.show({**buckets, "scan_problem": doubt} if doubt else buckets, output.fields(rows))


def _stored_balance() -> tuple[dict[str, int], str]:
    """With any reason why it may be too low."""
    if invocation.url() is not None:
        with session.reader() as wallet:
            health = wallet.health()
        doubts = (alert.message for alert in health.alerts if alert.code == "scan_incomplete")
        return health.balance.as_json(), next(doubts, "")
    # Not by a `Reader`, which first defines every kind of record.
    from arknode.engine.link import Link
    from arknode.storage.balance import node_time, read_balance, scan_problem

    with contextlib.closing(Link.to(invocation.directory())) as link, link.store.read() as view:
        return read_balance(view, node_time(view, time.time())).as_json(), scan_problem(view)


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
    )
