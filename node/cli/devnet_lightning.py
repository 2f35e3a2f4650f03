"""The commands that play everybody else on a devnet's Lightning network."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from arknode.cli import output
from arknode.cli.devnet_client import URL, Url, post

commands = typer.Typer()

Invoice = Annotated[str, typer.Argument(metavar="INVOICE")]
_STATES = {
    "open": "It is not paid.",
    "held": "The payment is held until the payee claims it.",
    "settled": "It is paid. The preimage is {preimage}",
    "failed": "It was cancelled, and any payment went back.",
}


@commands.command()
def invoice(
    amount: Annotated[str, typer.Argument(metavar="SATS")],
    description: Annotated[str, typer.Option(metavar="TEXT")] = "",
    url: Url = URL,
) -> None:
    """Make an invoice of an outside node, for a wallet to pay."""
    from arknode.api import inputs

    body = {"sats": inputs.sats(amount.strip()), "description": description}
    reply = post(url, "lightning/invoice", body)
    output.show(reply, str(reply.get("invoice")))


@commands.command()
def pay(invoice: Invoice, url: Url = URL) -> None:
    """Pay a wallet's invoice from an outside node."""
    _show(post(url, "lightning/pay", {"invoice": invoice}))


@commands.command()
def status(invoice: Invoice, url: Url = URL) -> None:
    """Show what Lightning knows of an invoice."""
    _show(post(url, "lightning/status", {"invoice": invoice}))


@commands.command()
def faults(
    wanted: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FAULT]...", help="Such as slow=60, silent, short, greedy, lying."),
    ] = None,
    url: Url = URL,
) -> None:
    """Give the solver these faults and no others. With none, it behaves again."""
    reply = post(url, "lightning/faults", {"faults": wanted or []})
    names = (name if value is True else f"{name}={value}" for name, value in reply.items())
    output.show(reply, f"The solver's faults: {', '.join(names) or 'none'}.")


def _show(reply: dict[str, Any]) -> None:
    output.show(reply, _STATES.get(str(reply.get("state")), "").format(**reply))
