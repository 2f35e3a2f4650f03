"""The command that changes the seed file's passphrase."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from arknode.cli import invocation, output, secret, session
from arknode.cli.options import WALLET
from arknode.messages.errors import InvalidInput

app = typer.Typer()

_MIRROR_SECONDS = 60


@app.command(rich_help_panel=WALLET)
def passphrase(
    new_passphrase_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Else $ARKNODE_NEW_PASSPHRASE, else a prompt."),
    ] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Leave the seed file unencrypted; not on mainnet.")
    ] = False,
) -> None:
    """Change the passphrase of the seed file. The words and the addresses stay."""
    from arknode.api import passphrase as changing

    if remove and new_passphrase_file:
        raise invocation.usage("give --new-passphrase-file or --remove, not both")
    with session.reader() as wallet:
        old = secret.passphrase()
        changing.change(wallet._link, old, None if remove else _chosen(new_passphrase_file))
        mirror, state = wallet.mirror.status(), None
        if mirror:
            with output.progress("Waiting for the mirror"):
                is_done = changing.await_mirror(wallet._link, _MIRROR_SECONDS)
            state = "rewritten" if is_done else "stale"
    if mirror and state == "stale":
        when = "until a node has rewritten it: keep that passphrase, and run a node with the mirror"
        output.warn(f"the mirror at {mirror.path} opens with the old passphrase {when}")
    output.show(
        {"encrypted": not remove, "mirror": state},
        "The seed file is unencrypted." if remove else "The passphrase is changed.",
        ["The mirror has the new seed file."] if state == "rewritten" else [],
        "Earlier backups still open as they did: take a new one, and destroy those.",
    )


def _chosen(file: Path | None) -> str:
    if given := secret.given(file, "ARKNODE_NEW_PASSPHRASE"):
        return given
    advice = "give --new-passphrase-file, or set ARKNODE_NEW_PASSPHRASE; nothing was changed"
    chosen = secret.ask("New passphrase", advice)
    if secret.ask("Repeat it") != chosen:
        raise InvalidInput("the two passphrases differ; nothing was changed")
    return chosen
