"""The commands that look after webhooks."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from arknode.cli import invocation, output, secret, session
from arknode.cli.options import WALLET

app = typer.Typer()
commands = typer.Typer()
app.add_typer(commands, name="webhook", help="Post events to a server.", rich_help_panel=WALLET)

Name = Annotated[str, typer.Argument(metavar="NAME", help="As the dump will show it.")]


@commands.command()
def add(
    name: Name,
    endpoint: Annotated[str | None, typer.Argument(metavar="[URL]", show_default=False)] = None,
    url_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a URL that holds a secret.")
    ] = None,
    after: Annotated[
        int | None, typer.Option(metavar="CURSOR", help="Post the events past this cursor too.")
    ] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow plain http beyond loopback.")
    ] = False,
) -> None:
    """Add a webhook, and show the secret that signs its messages."""
    if (endpoint is None) == (url_file is None):
        raise invocation.usage("give a URL, or else --url-file")
    target = endpoint if endpoint is not None else secret.given(url_file, "") or ""
    with session.node() as node:
        made = node.webhooks.add(name, target, after=after, insecure=insecure)
    output.show(made.as_json(), output.fields(made.as_json()), "Give the secret to the receiver.")


@commands.command("list")
def list_webhooks() -> None:
    """List the webhooks, with how far each has come."""
    with session.reader() as wallet:
        found = wallet.webhooks.list()
    rows = (
        (w.name, w.origin, w.state, w.cursor, f"{w.lag} s", w.problem.message if w.problem else "")
        for w in found
    )
    output.show(
        {"webhooks": [hook.as_json() for hook in found]},
        output.table(("name", "to", "state", "cursor", "lag", "problem"), rows, empty="None."),
    )


@commands.command()
def remove(name: Name) -> None:
    """Post nothing more to a webhook, and forget its secret."""
    with session.node() as node:
        node.webhooks.remove(name)
    output.show({"removed": name}, f"Webhook {name} is removed.")


@commands.command()
def retry(name: Name) -> None:
    """Try a webhook's next event at once, also if it has stopped."""
    with session.node() as node:
        node.webhooks.retry(name)
    output.show({"retried": name}, f"Webhook {name} goes on; see `arknode webhook list`.")
