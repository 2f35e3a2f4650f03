"""The commands that spend the on-chain wallet."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import files, operations, output, secret, session
from arknode.cli.options import (
    MONEY,
    All,
    Amount,
    DryRun,
    Key,
    Label,
    MaxFee,
    OnchainAddress,
    OperationId,
)

if TYPE_CHECKING:
    from arknode.api.operation import Operation
    from arknode.node import Node

app = typer.Typer()
_MAX_KEY_BYTES = 256


class When(enum.StrEnum):
    NOW = "now"
    LATER = "later"
    NEVER = "never"


Coins = Annotated[
    list[str] | None, typer.Option("--coin", metavar="OUTPOINT", help="Use this coin; repeatable.")
]
FeeRate = Annotated[
    float | None, typer.Option("--fee-rate", metavar="SAT/VB", help="Else it is estimated.")
]
Broadcast = Annotated[
    When, typer.Option(help="`later` leaves it to `sync` or `run`, and `never` to you.")
]
External = Annotated[
    bool, typer.Option("--psbt", help="Print a PSBT for another signer; then use `submit-psbt`.")
]
UseReserve = Annotated[
    bool, typer.Option("--use-reserve", help="Also spend what is kept for the fees of an exit.")
]


@app.command(rich_help_panel=MONEY)
def spend_onchain(
    address: OnchainAddress,
    amount: Amount = None,
    all: All = False,
    coins: Coins = None,
    fee_rate: FeeRate = None,
    broadcast: Broadcast = When.NOW,
    external: External = False,
    label: Label = None,
    key: Key = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
    use_reserve: UseReserve = False,
) -> None:
    """Pay from the on-chain wallet. It needs no operator."""
    with session.node() as node:
        operation = node.spend_onchain(
            address,
            amount,
            all=all,
            coins=coins,
            fee_rate=fee_rate,
            broadcast=broadcast,
            external_signer=external,
            key=key,
            label=label,
            max_fee=max_fee,
            dry_run=dry_run,
            use_reserve=use_reserve,
        )
        _report(node, operation)


@app.command(rich_help_panel=MONEY)
def sweep(
    address: Annotated[
        str | None, typer.Argument(metavar="ADDRESS", help="Also empty the on-chain wallet to it.")
    ] = None,
    coins: Coins = None,
    fee_rate: FeeRate = None,
    broadcast: Broadcast = When.NOW,
    external: External = False,
    label: Label = None,
    key: Key = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
    use_reserve: UseReserve = False,
) -> None:
    """Take back the deposits that are past their timelock."""
    with session.node() as node:
        operation = node.sweep(
            address,
            coins=coins,
            fee_rate=fee_rate,
            broadcast=broadcast,
            external_signer=external,
            key=key,
            label=label,
            max_fee=max_fee,
            dry_run=dry_run,
            use_reserve=use_reserve,
        )
        _report(node, operation)


@app.command(rich_help_panel=MONEY)
def bump(
    id: OperationId, fee_rate: FeeRate = None, max_fee: MaxFee = None, dry_run: DryRun = False
) -> None:
    """Raise the fee of an on-chain transaction that waits for a block."""
    with session.node() as node:
        _report(node, node.bump(id, fee_rate=fee_rate, max_fee=max_fee, dry_run=dry_run))


@app.command(rich_help_panel=MONEY)
def psbt(id: OperationId) -> None:
    """Print again the PSBT that an operation waits to have signed."""
    with session.node() as node:
        text = node.psbt(id)
    output.show({"id": id, "psbt": text}, text)


@app.command(rich_help_panel=MONEY)
def submit_psbt(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Base64 or binary; - for stdin.")],
) -> None:
    """Verify a signed PSBT, and carry on with its operation."""
    from arknode.protocol.psbt import MAX_PSBT_BYTES

    data = files.read(file, MAX_PSBT_BYTES)
    with session.node() as node:
        _report(node, node.submit_psbt(data))


@app.command(rich_help_panel=MONEY)
def reject(id: OperationId) -> None:
    """Give up an on-chain transaction that is unsent or refused, and all that spend it."""
    with session.node() as node:
        movement = node.reject(id).movement
    output.show(movement.as_json(), operations.describe(movement))


@app.command(rich_help_panel=MONEY)
def import_key(fee_rate: FeeRate = None, label: Label = None, max_fee: MaxFee = None) -> None:
    """Move the coins under a private key (WIF, on stdin) into the on-chain wallet."""
    if secret.can_prompt():
        wif = secret.ask("Private key (WIF)")
    else:
        wif = files.read_stdin(_MAX_KEY_BYTES)
    with session.node() as node:
        operations.report(node.import_key(wif, fee_rate=fee_rate, label=label, max_fee=max_fee))


def _report(node: Node, operation: Operation) -> None:
    """With whatever the user has to carry elsewhere."""
    from arknode.messages.onchain import AWAITS_PSBT

    movement = operations.wait(operation)
    waiting = movement.status == "pending" and movement.id
    if waiting and movement.waiting_for == AWAITS_PSBT:
        text = node.psbt(operation)
        operations.report(operation, {"psbt": text}, "Sign this, then use `submit-psbt`:", text)
    elif waiting and movement.raw_tx:
        operations.report(operation, None, "Signed transaction:", movement.raw_tx.hex())
    else:
        operations.report(operation)
