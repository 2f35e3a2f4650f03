"""Options that several commands share."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import invocation

WALLET, MONEY, INSPECT, DEVELOP = "Wallet", "Moving money", "Looking inside", "Development"
"""The panels of `arknode --help`; give one to a command as `rich_help_panel`."""

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen; change nothing.")]
MaxFee = Annotated[
    str | None, typer.Option("--max-fee", metavar="SATS", help="Refuse to pay a higher fee.")
]
Vtxos = Annotated[
    list[str] | None, typer.Option("--vtxo", metavar="OUTPOINT", help="Use this coin; repeatable.")
]
Key = Annotated[
    str | None,
    typer.Option("--key", metavar="KEY", help="Idempotency key: a repeat moves no more money."),
]
Label = Annotated[str | None, typer.Option("--label", metavar="TEXT", help="A note for history.")]
All = Annotated[bool, typer.Option("--all", help="Take every coin.")]
OperationId = Annotated[str, typer.Argument(metavar="ID", help="As `arknode history` shows it.")]
OnchainAddress = Annotated[
    str, typer.Argument(metavar="ADDRESS", help="An on-chain address, or a BIP21 URI.")
]
Amount = Annotated[
    str | None,
    typer.Argument(metavar="AMOUNT", help="Such as 21000 or '0.001 BTC'; a URI may hold it."),
]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="DATE", help="From this month, day or moment, in UTC."),
]
Until = Annotated[
    str | None,
    typer.Option(
        "--until", metavar="DATE", help="To this moment, or the end of this day or month."
    ),
]


def need_coins(vtxos: list[str] | None, all: bool) -> None:
    if bool(vtxos) == all:
        raise invocation.usage("say which coins: either --all or --vtxo OUTPOINT")
