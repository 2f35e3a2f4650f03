"""The commands that pay on-chain addresses out of VTXOs."""

from __future__ import annotations

import typer

from arknode.cli import invocation, operations, session
from arknode.cli.options import (
    MONEY,
    All,
    Amount,
    DryRun,
    Key,
    Label,
    MaxFee,
    OnchainAddress,
    Vtxos,
    need_coins,
)

app = typer.Typer()


@app.command(rich_help_panel=MONEY)
def offboard(
    address: OnchainAddress,
    all: All = False,
    vtxos: Vtxos = None,
    key: Key = None,
    label: Label = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Pay whole coins to an on-chain address, less the fee."""
    need_coins(vtxos, all)
    with session.online(key) as node:
        operation = node.offboard(
            address, vtxos, all=all, key=key, label=label, max_fee=max_fee, dry_run=dry_run
        )
        operations.report(operation)


@app.command("send-onchain", rich_help_panel=MONEY)
def send_onchain(
    address: OnchainAddress,
    amount: Amount = None,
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
