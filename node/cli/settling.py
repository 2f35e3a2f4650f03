"""The commands that take whole coins into a round."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import invocation, operations, session
from arknode.cli.options import MONEY, All, DryRun, Key, MaxFee, OnchainAddress, Vtxos, need_coins

app = typer.Typer()

Merge = Annotated[bool, typer.Option("--merge", help="Make one output of all the coins.")]


@app.command(rich_help_panel=MONEY)
def board(
    amount: Annotated[
        str | None,
        typer.Argument(
            metavar="[AMOUNT]", help="Deposit this much from the on-chain wallet first."
        ),
    ] = None,
    amount_option: Annotated[str | None, typer.Option("--amount", hidden=True)] = None,
    deposits: Annotated[
        list[str] | None,
        typer.Option("--deposit", "--vtxo", metavar="OUTPOINT", help="Only this; repeatable."),
    ] = None,
    fee_rate: Annotated[
        float | None, typer.Option(metavar="SAT/VB", help="For the deposit of an amount.")
    ] = None,
    key: Key = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Turn deposits to the boarding address into spendable coins."""
    if amount is not None and amount_option is not None:
        raise invocation.usage("give the amount once")
    amount = amount_option if amount is None else amount
    with session.online(key) as node:
        operations.report(
            node.board(
                deposits,
                amount=amount,
                fee_rate=fee_rate,
                key=key,
                max_fee=max_fee,
                dry_run=dry_run,
            )
        )


@app.command(rich_help_panel=MONEY)
def refresh(
    all: All = False,
    vtxos: Vtxos = None,
    merge: Merge = False,
    key: Key = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Renew the coins that expire soon, or the ones named."""
    with session.online(key) as node:
        operations.report(
            node.refresh(vtxos, all=all, merge=merge, key=key, max_fee=max_fee, dry_run=dry_run)
        )


@app.command(rich_help_panel=MONEY)
def leave(
    address: OnchainAddress,
    all: All = False,
    vtxos: Vtxos = None,
    merge: Merge = False,
    key: Key = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Pay whole coins to an on-chain address, through a round."""
    need_coins(vtxos, all)
    with session.online(key) as node:
        operations.report(
            node.leave(
                address, vtxos, all=all, merge=merge, key=key, max_fee=max_fee, dry_run=dry_run
            )
        )
