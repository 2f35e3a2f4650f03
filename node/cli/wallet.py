"""The commands that show what a wallet holds, and where to pay it."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Annotated

import typer

from arknode.cli import invocation, output, session
from arknode.cli.options import WALLET

app = typer.Typer()


@app.command(rich_help_panel=WALLET)
def balance() -> None:
    """Show the balance as stored; `sync` brings it up to date."""
    # Not by a `Reader`, which first defines every kind of record.
    from arknode.home.layout import open_store
    from arknode.storage.balance import node_time, read_balance, scan_problem

    with contextlib.closing(open_store(invocation.directory())) as store, store.read() as view:
        buckets = read_balance(view, node_time(view, time.time())).as_json()
        doubt = scan_problem(view)
    if doubt:
        output.warn(doubt)
    width = len(output.sats(buckets["total"]))
    rows = {name: output.sats(amount).rjust(width) for name, amount in buckets.items()}
    output.show({**buckets, "scan_problem": doubt} if doubt else buckets, output.fields(rows))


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


@app.command(rich_help_panel=WALLET)
def address(
    boarding: Annotated[bool, typer.Option("--boarding", help="For deposits to board.")] = False,
    onchain: Annotated[bool, typer.Option("--onchain", help="For the on-chain wallet.")] = False,
    new: Annotated[bool, typer.Option("--new", help="A fresh one.")] = False,
    label: Annotated[
        str, typer.Option(metavar="TEXT", help="A fresh one, whose payments carry this label.")
    ] = "",
    amount: Annotated[
        str | None, typer.Option(metavar="SATS", help="A fresh one that asks for this much.")
    ] = None,
    uri: Annotated[bool, typer.Option("--uri", help="As a BIP21 URI.")] = False,
    qr: Annotated[bool, typer.Option("--qr", help="With a QR code.")] = False,
) -> None:
    """Show an address to be paid at: an Ark one, unless asked otherwise."""
    from arknode.api import inputs
    from arknode.protocol.uri import payment_uri

    is_ark = not (boarding or onchain)
    if boarding and onchain:
        raise invocation.usage("choose --boarding or --onchain, not both")
    if not is_ark and (label or amount is not None) and not (uri or qr):
        raise invocation.usage("on chain, --label and --amount only go into a --uri or --qr")
    asked = None if amount is None else inputs.sats(amount)
    with session.node() as node:
        if is_ark and (label or asked):
            text = node.receive(label, asked)
        else:
            text = node.address(boarding=boarding, onchain=onchain, new=new)
    link = payment_uri(text if is_ark else None, None if is_ark else text, asked, label)
    shown = link if uri or (qr and (asked or label)) else text
    output.show({"address": text, "uri": link}, shown)
    if qr and not invocation.wants_json():
        _draw_qr(shown)


def _draw_qr(text: str) -> None:
    import segno

    # Half blocks make a code a quarter of the size, where the terminal can show them.
    compact = (sys.stdout.encoding or "").lower().startswith("utf")
    segno.make_qr(text).terminal(sys.stdout, border=2, compact=compact)
