"""The commands that look after a wallet's mirror."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from arknode.cli import invocation, output, session
from arknode.cli.options import WALLET
from arknode.home.layout import SPARE_ADDRESSES

app = typer.Typer()
commands = typer.Typer()
app.add_typer(
    commands, name="mirror", help="Look after the copy on another disk.", rich_help_panel=WALLET
)

Where = Annotated[
    Path | None,
    typer.Argument(metavar="[DIR]", help="Else the wallet's own mirror.", show_default=False),
]


@commands.command()
def status() -> None:
    """Say how the mirror stood when the node last used it."""
    with session.reader() as wallet:
        found = wallet.mirror.status()
    if found is None:
        output.show({"mirror": None}, "No mirror: set `mirror` in arknode.toml to keep one.")
        return
    state = "current" if found.current else f"{found.lag:.0f} s behind"
    output.show(
        {"mirror": found.as_json()},
        f"The mirror at {found.path} is {state}{'' if found.on else ', and off'}.",
        ["Payments wait for it."] if found.on and found.waits else [],
        [f"Problem: {found.problem.message}"] if found.problem else [],
    )


@commands.command()
def verify(path: Where = None) -> None:
    """Read the whole mirror, and check every part of it."""
    with session.reader() as wallet:
        copy = wallet.mirror.verify(path)
    output.show(
        copy.as_json(),
        f"The mirror at {copy.path} holds the whole wallet as of {output.when(copy.taken_at)}.",
    )


@commands.command()
def reset(path: Where = None) -> None:
    """Have the mirror written afresh. An old one is renamed, and never deleted."""
    with session.reader() as wallet:
        kept = wallet.mirror.reset(path)
    output.show(
        {"set_aside": kept and str(kept)},
        [f"The old mirror is kept as {kept}."] if kept else [],
        "A running node begins a new one within a minute; otherwise run `arknode sync`.",
    )


def restore_from(source: Path, spare: int | None) -> None:
    """It needs no server and no passphrase: the wallet catches up when it is first opened."""
    from arknode.reader import Reader

    directory = invocation.directory()
    spare = SPARE_ADDRESSES if spare is None else spare
    copy = Reader.restore_mirror(source, directory, spare_addresses=spare)
    if copy.damaged:
        output.warn("the mirror is damaged, and whatever it held after that time is lost")
    with session.reader() as wallet:
        network, balance = wallet.network, wallet.balance()
    output.show(
        {"network": network, "balance": balance.as_json(), "mirror": copy.as_json()},
        f"Restored the {network} wallet in {directory} as of {output.when(copy.taken_at)}: "
        f"{output.sats(balance.total)}.",
        "Never run it beside the original. Next: `arknode sync`, or with the operator gone, "
        "`arknode exit --all`.",
    )
