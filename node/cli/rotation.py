"""The commands that rotate keys, schedule payouts and end a halt."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import operations, output, session
from arknode.cli.options import INSPECT, MONEY, WALLET, Amount, Key, Label, MaxFee, OnchainAddress
from arknode.cli.output import sats

app = typer.Typer()


@app.command(rich_help_panel=WALLET)
def rotate() -> None:
    """Open a new key, and move the old key's coins to it as blocks pass."""
    with session.node() as node:
        key = node.rotate()
    output.show(
        key.as_json(),
        f"Key {key.epoch} is open, and addresses now come from it.",
        "Old coins follow under `arknode run` or `sync`; `arknode keys` shows how far.",
    )


@app.command(rich_help_panel=INSPECT)
def keys() -> None:
    """List the key epochs and their stages."""
    with session.reader() as wallet:
        found = wallet.key_epochs()
    rows = ((k.epoch, k.stage, k.next_stage_at or "", k.coins, sats(k.amount)) for k in found)
    columns = ("key", "stage", "until block", "coins", "amount")
    output.show(
        {"keys": [key.as_json() for key in found]}, output.table(columns, rows, right=columns[2:])
    )


@app.command(rich_help_panel=MONEY)
def queue_payment(
    address: OnchainAddress,
    amount: Amount = None,
    label: Label = None,
    key: Key = None,
) -> None:
    """Queue a payment from the on-chain wallet; `sync` or `run` pays all in one transaction."""
    with session.node() as node:
        operations.report(node.queue_payment(address, amount, key=key, label=label))


@app.command(rich_help_panel=MONEY)
def return_deposit(
    deposit: Annotated[str, typer.Argument(metavar="OUTPOINT", help="The deposit.")],
    address: OnchainAddress,
    key: Key = None,
    max_fee: MaxFee = None,
) -> None:
    """Send a whole deposit, less the fee, to an address."""
    with session.node() as node:
        operations.report(node.return_deposit(deposit, address, key=key, max_fee=max_fee))


@app.command(rich_help_panel=WALLET)
def accept_reorg(
    force: Annotated[
        bool, typer.Option("--force", help="Even if transactions that were final are gone.")
    ] = False,
) -> None:
    """Spend again after a reorg of a final block."""
    with session.node() as node:
        node.accept_reorg(force=force)
    output.show({"halted": False}, "Spending is allowed.")
