"""The commands for assets."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import invocation, operations, output, session
from arknode.cli.options import MONEY, DryRun, Key, Label
from arknode.cli.output import when

if TYPE_CHECKING:
    from arknode.api.asset_reader import AssetBalance
    from arknode.api.payments import Recipients
    from arknode.api.views import Movement

app = typer.Typer()
commands = typer.Typer()
app.add_typer(commands, name="assets", help="Hold and send Arkade assets.", rich_help_panel=MONEY)

_ID = "The asset's id, in 68 hex digits."
Asset = Annotated[str, typer.Argument(metavar="ASSET", help=_ID)]
Units = Annotated[
    str | None, typer.Argument(metavar="UNITS", help="A whole number of its smallest units.")
]
All = Annotated[bool, typer.Option("--all", help="Every unit that the wallet can spend.")]
_UNTRUSTED = "Names are their issuers' own words. Only an id says which asset it is."
_PAGE = 50


@commands.command("list")
def list_assets() -> None:
    """List the assets held, in their smallest units."""
    with session.reader() as wallet:
        held = wallet.assets.balances()
    rows = ((it.asset, f"{it.spendable:,}", f"{it.total:,}", _as_issued(it)) for it in held)
    columns = ("asset", "spendable", "total", "its issuer's words")
    output.show(
        {"assets": [each.as_json() for each in held]},
        output.table(columns, rows, right=columns[1:3], empty="No assets."),
        [_UNTRUSTED] if any(map(_as_issued, held)) else [],
    )


@commands.command()
def show(asset: Asset) -> None:
    """Ask the operator about an asset, and show how much of it is held."""
    with session.node() as node:
        it, held = node.assets.info(asset), node.assets.balance(asset)
    parts = ("spendable", "pending", "recoverable", "exiting", "total")
    rows = {
        "asset": it.asset,
        "name": it.name and f'"{it.name}"',
        "ticker": it.ticker and f'"{it.ticker}"',
        "decimals": it.decimals,
        "source": "the transaction that issued it" if it.verified else "the operator's word",
        "supply": "" if it.supply is None else f"{it.supply:,}, by the operator's word",
        "controlled by": it.control_asset,
        **{name: f"{getattr(held, name):,}" for name in parts},
    }
    output.show({**held.as_json(), **it.as_json()}, output.fields(rows), _UNTRUSTED)


@commands.command()
def history(
    asset: Annotated[str | None, typer.Argument(metavar="ASSET", help=_ID)] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=2**31, metavar="N", help="Show at most this many.")
    ] = None,
    before: Annotated[
        int | None, typer.Option(min=0, metavar="CURSOR", help="The page after this cursor.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="For a spreadsheet.")] = False,
) -> None:
    """List the movements of one asset or of all, newest first."""
    if as_csv and invocation.wants_json():
        raise invocation.usage("choose --csv or --json, not both")
    limit = limit or (None if as_csv or invocation.wants_json() else _PAGE)
    with session.reader() as wallet:
        found = wallet.assets.history(asset, limit=limit and limit + 1, before=before)
    page, only = found[:limit], (asset or "").strip().lower()
    if as_csv:
        _write_csv(page, only)
        return
    cursor = page[-1].cursor if len(found) > len(page) else None
    rows = (
        (m.id, when(m.created_at), m.kind, m.status, f"{move.amount:+,}", move.asset, m.label)
        for m in page
        for move in m.assets
        if move.asset.startswith(only)
    )
    columns = ("id", "time", "kind", "status", "units", "asset", "label")
    output.show(
        {"movements": [movement.as_json() for movement in page], "next": cursor},
        output.table(columns, rows, right=["units"], empty="No movements."),
        [] if cursor is None else [f"Older ones: add --before {cursor}"],
    )


@commands.command()
def receive(
    asset: Asset,
    units: Units = None,
    label: Label = None,
    qr: Annotated[bool, typer.Option("--qr", help="With a QR code.")] = False,
) -> None:
    """Make a URI that asks for an asset, at a fresh address."""
    from arknode.cli.addresses import draw_qr

    with session.node() as node:
        uri = node.assets.receive(asset, units, label=label or "")
    output.show({"uri": uri}, uri)
    if qr and not invocation.wants_json():
        draw_qr(uri)


@commands.command()
def send(
    to: Annotated[str, typer.Argument(metavar="TO", help="An Ark address or a URI.")] = "",
    units: Units = None,
    asset: Annotated[
        str | None, typer.Option("--asset", metavar="ASSET", help="Its id; a URI may hold it.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Pay every row: address, amount, asset.")
    ] = None,
    all: All = False,
    label: Label = None,
    key: Key = None,
    dry_run: DryRun = False,
) -> None:
    """Pay an asset to an Ark address, or to everyone in a file."""
    if bool(to) == bool(file) or (file and asset):
        raise invocation.usage("say whom to pay: either TO, UNITS and --asset, or --file CSV")
    payees: str | Recipients = to
    if file:
        asset, payees = _read_list(file)
    with session.online(key) as node:
        operations.report(
            node.assets.send(
                payees, units, asset=asset, all=all, key=key, label=label, dry_run=dry_run
            )
        )


@commands.command()
def burn(
    asset: Asset,
    units: Units = None,
    all: All = False,
    label: Label = None,
    key: Key = None,
    dry_run: DryRun = False,
) -> None:
    """Destroy an asset for good, which frees the sats under it."""
    if (units is None) != all:
        raise invocation.usage("say how much to burn: either UNITS or --all")
    with session.online(key) as node:
        burning = node.assets.burn(asset, units, all=all, key=key, label=label, dry_run=dry_run)
        operations.report(burning)


def _read_list(file: Path) -> tuple[str, Recipients]:
    from arknode.api import inputs
    from arknode.home import files
    from arknode.protocol.asset_requests import parse_list
    from arknode.protocol.recipients import MAX_FILE_SIZE

    with inputs.parsing():
        return parse_list(files.read(file, MAX_FILE_SIZE))


def _as_issued(it: AssetBalance) -> str:
    from arknode.protocol.asset_metadata import with_point

    amount = with_point(it.total, it.decimals) if it.decimals else ""
    return " ".join(filter(None, (amount, *(f'"{w}"' for w in (it.ticker, it.name) if w))))


def _write_csv(movements: Sequence[Movement], only: str) -> None:
    """No issuer's words are in it, so that no book goes by a name."""
    from arknode.api.statements import as_cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    first = ("id", "time", "kind", "status", "asset", "units")
    writer.writerow((*first, "address", "txid", "key", "label", "finality"))
    for m in movements:
        for move in (move for move in m.assets if move.asset.startswith(only)):
            texts = map(as_cell, (move.address or m.address, m.txid, m.key, m.label))
            row = (m.id, when(m.created_at), m.kind, m.status, move.asset, move.amount)
            writer.writerow((*row, *texts, m.finality))
    output.file(text.getvalue())
