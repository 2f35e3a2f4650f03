"""The command with which the devnet issues an asset."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import output
from arknode.cli.devnet_client import URL, Url, post


def issue(
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="An Ark address.")],
    units: Annotated[int, typer.Argument(metavar="UNITS")],
    name: Annotated[str, typer.Option(metavar="TEXT", help="For its metadata.")] = "",
    ticker: Annotated[str, typer.Option(metavar="TEXT", help="For its metadata.")] = "",
    decimals: Annotated[int, typer.Option(metavar="N", help="For its metadata.")] = 0,
    url: Url = URL,
) -> None:
    """Have a stranger issue a new asset to an address."""
    said = {"name": name, "ticker": ticker, "decimals": str(decimals)}
    reply = post(url, "issue", {"address": address, "units": units, "metadata": said})
    output.show(reply, str(reply.get("asset")))
