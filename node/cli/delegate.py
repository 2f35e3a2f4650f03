"""The commands for delegated renewal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import output, session
from arknode.cli.options import MONEY
from arknode.cli.output import sats, when

if TYPE_CHECKING:
    from arknode.api.delegation_views import DelegationStatus

app = typer.Typer()
commands = typer.Typer()
app.add_typer(
    commands,
    name="delegate",
    help="Have coins renewed while the wallet is off.",
    rich_help_panel=MONEY,
)

_TRUST = (
    "It sees your coins, and alone it can take nothing but its fee.",
    "Together with the operator it could take them, until this wallet next refreshes them itself.",
)


@commands.command()
def use(
    server: Annotated[str, typer.Argument(metavar="URL", help="Of the delegate's API.")],
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="Refuse unless it has this key.")
    ] = None,
    max_fee: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="What its fee may rise to; else what it is now."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show its terms.")] = False,
) -> None:
    """Pin a delegate, and keep every coin delegated to it."""
    with session.node() if dry_run else session.online() as node:
        it = node.delegation.use(server, key=key, max_fee=max_fee, dry_run=dry_run)
    terms = [
        f"{'Would use' if dry_run else 'Using'} the delegate at {it.url}",
        f"Its fee is {sats(it.fee)} for each renewal of a group of coins, beside the operator's.",
        *_TRUST,
        f"Write its key beside your words, as a restore needs it: {it.key}",
    ]
    output.show(it.as_json(), terms, () if dry_run else _standing(it))


@commands.command()
def status() -> None:
    """Show what is delegated, and how long the wallet may stay off."""
    with session.reader() as wallet:
        it, requests = wallet.delegation.status(), wallet.delegation.requests()
    head = f"Delegate {it.url}, key {it.key}, fee {sats(it.fee)}"
    columns = ("renews", "status", "coins", "amount", "fees")
    rows = (
        (when(each.valid_at), each.status, str(len(each.coins)), sats(each.amount), sats(each.fee))
        for each in requests
        if each.status != "superseded"
    )
    output.show(
        {**it.as_json(), "requests": [each.as_json() for each in requests]},
        head if it.url else "No delegate is in use: see `arknode delegate use`.",
        _standing(it),
        output.table(columns, rows, right=columns[2:], empty="No requests.") if it.url else (),
    )


@commands.command()
def stop() -> None:
    """Delegate no more, and take the delegated coins back."""
    with session.node(catch_up=True) as node:
        it = node.delegation.stop()
    output.show(it.as_json(), "No delegate is in use.", _standing(it))


def _standing(it: DelegationStatus) -> Iterator[str]:
    if it.url:
        yield f"{sats(it.delegated)} is delegated, and {sats(it.undelegated)} is not."
    if it.unrevoked:
        yield f"{sats(it.unrevoked)} is not taken back yet: `arknode run` goes on with that."
    if it.off_until:
        yield f"The wallet may stay off until {when(it.off_until)}."
    if it.off_until_alone and it.off_until_alone != it.off_until:
        yield f"If the delegate does nothing, only until {when(it.off_until_alone)}."
    if it.problem:
        yield f"Problem: {it.problem.message}"
