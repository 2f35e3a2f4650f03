"""The commands that pay off chain."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import invocation, operations, session
from arknode.cli.options import MONEY, All, Amount, DryRun, Key, Label, MaxFee, OperationId, Vtxos

if TYPE_CHECKING:
    from arknode.api.payments import Recipients

app = typer.Typer()
Rows = Annotated[
    Path | None, typer.Option(metavar="CSV", help="Pay every row: address, amount, label.")
]


@app.command(rich_help_panel=MONEY)
def pay(
    to: Annotated[
        str,
        typer.Argument(
            metavar="DEST", help="An address, a URI, or a Lightning invoice or address."
        ),
    ] = "",
    amount: Amount = None,
    file: Rows = None,
    label: Label = None,
    key: Key = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Pay any destination, or everyone in a file, by the best route."""
    from arknode.api import inputs

    if bool(to) == bool(file):
        raise invocation.usage("say whom to pay: either DEST and AMOUNT, or --file CSV")
    sats = None if amount is None else inputs.sats(amount.strip())
    with session.online(key) as node:
        paid = node.pay(file or to, sats, key=key, label=label, max_fee=max_fee, dry_run=dry_run)
        operations.report(paid)


@app.command(rich_help_panel=MONEY)
def send(
    to: Annotated[str, typer.Argument(metavar="TO", help="An Ark address or BIP21 URI.")] = "",
    amount: Amount = None,
    file: Rows = None,
    all: All = False,
    vtxos: Vtxos = None,
    in_round: Annotated[
        bool, typer.Option("--in-round", help="Settle in a round: slower, and final.")
    ] = False,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Reserve coins, and sign nothing until `commit`.")
    ] = False,
    label: Label = None,
    key: Key = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Pay an Ark address, or everyone in a file."""
    from arknode.api import inputs

    if bool(to) == bool(file):
        raise invocation.usage("say whom to pay: either TO and AMOUNT, or --file CSV")
    if all and (file or amount is not None):
        raise invocation.usage("--all pays everything to one address: give no amount or file")
    if prepare and in_round:
        raise invocation.usage("a payment in a round cannot be prepared")
    sats = None if amount is None else inputs.sats(amount.strip())
    with session.online(key) as node:
        payees: str | Recipients = node.read_recipients(file) if file else to
        pay = node.prepare if prepare else partial(node.send, in_round=in_round, max_fee=max_fee)
        operations.report(
            pay(payees, sats, all=all, vtxos=vtxos, key=key, label=label, dry_run=dry_run)
        )


@app.command(rich_help_panel=MONEY)
def commit(id: OperationId) -> None:
    """Sign and make a prepared payment."""
    with session.node() as node:
        operations.report(node.commit(id))


@app.command(rich_help_panel=MONEY)
def abort(id: OperationId) -> None:
    """Drop a prepared payment, and free its coins."""
    with session.node() as node:
        operations.report(node.abort(id), cancelling=True)


@app.command(rich_help_panel=MONEY)
def cancel(id: OperationId) -> None:
    """Drop any operation that no other party has heard of yet."""
    with session.node() as node:
        operations.report(node.cancel(id), cancelling=True)
