"""The commands that look after the HTTP API's tokens."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import output, session
from arknode.cli.options import DEVELOP, WALLET

if TYPE_CHECKING:
    from arknode.api.tokens import TokenInfo

app = typer.Typer()
commands = typer.Typer()
app.add_typer(commands, name="token", help="Let others call the HTTP API.", rich_help_panel=WALLET)

Name = Annotated[str, typer.Argument(metavar="NAME", help="As history will show it.")]


@commands.command()
def create(
    name: Name,
    scope: Annotated[
        str, typer.Option("--scope", metavar="SCOPE", help="read, receive, spend or admin.")
    ],
    max_payment: Annotated[
        str | None, typer.Option(metavar="SATS", help="The most for one payment, with its fees.")
    ] = None,
    max_day: Annotated[
        str | None, typer.Option(metavar="SATS", help="The most in any 24 hours, with fees.")
    ] = None,
    to: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Pay only this; repeatable.")
    ] = None,
) -> None:
    """Make a token, and show it this once."""
    with session.node() as node:
        made = node.tokens.create(
            name, scope, max_payment=max_payment, max_day=max_day, destinations=to or None
        )
    rows = {"name": made.name, "scope": made.scope, "limits": _limits(made), "token": made.token}
    output.show(made.as_json(), output.fields(rows), "Keep the token: it cannot be shown again.")


@commands.command("list")
def list_tokens() -> None:
    """List the tokens, with what each has spent."""
    with session.reader() as wallet:
        found = wallet.tokens.list()
    rows = (
        (t.name, t.scope, output.when(t.created_at), output.when(t.revoked_at), _limits(t))
        for t in found
    )
    output.show(
        {"tokens": [token.as_json() for token in found]},
        output.table(("name", "scope", "created", "revoked", "limits"), rows, empty="No tokens."),
    )


@commands.command()
def revoke(name: Name) -> None:
    """Refuse a token for good, and end its streams."""
    with session.node() as node:
        revoked = node.tokens.revoke(name)
    output.show(revoked.as_json(), f"Token {revoked.name} is revoked.")


@app.command(rich_help_panel=DEVELOP)
def openapi() -> None:
    """Print the HTTP API's OpenAPI document."""
    from arknode.server import openapi_document

    output.file(json.dumps(openapi_document(), indent=2) + "\n")


def _limits(token: TokenInfo) -> str:
    limits = []
    if token.max_payment is not None:
        limits.append(f"{output.sats(token.max_payment)} a payment")
    if token.max_day is not None:
        limits.append(f"{output.sats(token.max_day)} a day ({token.spent:,} spent)")
    if token.destinations:
        limits.append(f"{len(token.destinations)} destination(s)")
    return "; ".join(limits)
