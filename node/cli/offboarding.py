"""The commands that pay on-chain addresses out of VTXOs."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import invocation, operations, session
from arknode.cli.options import MONEY, All, DryRun, Key, Label, MaxFee, Vtxos

app = typer.Typer()

Address = Annotated[
    str, typer.Argument(metavar="ADDRESS", help="An on-chain address, or a bitcoin: URI.")
]


@app.command(rich_help_panel=MONEY)
def offboard(
    address: Address,
    all: All = False,
    vtxos: Vtxos = None,
    key: Key = None,
    label: Label = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Pay whole coins to an on-chain address, less the fee."""
    if bool(vtxos) == all:
        raise invocation.usage("say which coins to offboard: either --all or --vtxo OUTPOINT")
    with session.online(key) as node:
        operation = node.offboard(
            address, vtxos, all=all, key=key, label=label, max_fee=max_fee, dry_run=dry_run
        )
        operations.report(operation)


@app.command("send-onchain", rich_help_panel=MONEY)
def send_onchain(
    address: Address,
    amount: Annotated[
        str | None,
        typer.Argument(metavar="AMOUNT", help="Sats, or such as '0.29 BTC'; a URI may hold it."),
    ] = None,
    vtxos: Vtxos = None,
    key: Key = None,
    label: Label = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Pay an exact amount to an on-chain address, with the fee on top."""
    if amount is None and ":" not in address:
        raise invocation.usage("say how much to send: send-onchain ADDRESS AMOUNT")
    with session.online(key) as node:
        operation = node.send_onchain(
            address, amount, vtxos=vtxos, key=key, label=label, max_fee=max_fee, dry_run=dry_run
        )
        operations.report(operation)
