"""The commands that give out addresses, and list them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from arknode.cli import invocation, output, session
from arknode.cli.options import WALLET

if TYPE_CHECKING:
    from arknode.api.address_views import AddressInfo
    from arknode.reader import Reader

app = typer.Typer()

PAGE = 50
_MAX_LABELS_BYTES = 32 << 20


@app.command(rich_help_panel=WALLET)
def address(
    boarding: Annotated[bool, typer.Option("--boarding", help="For deposits to board.")] = False,
    onchain: Annotated[bool, typer.Option("--onchain", help="For the on-chain wallet.")] = False,
    new: Annotated[bool, typer.Option("--new", help="A fresh one.")] = False,
    label: Annotated[
        str, typer.Option(metavar="TEXT", help="A fresh one, whose payments carry this label.")
    ] = "",
    amount: Annotated[
        str | None, typer.Option(metavar="SATS", help="A fresh one that asks for this much.")
    ] = None,
    uri: Annotated[bool, typer.Option("--uri", help="As a BIP21 URI.")] = False,
    qr: Annotated[bool, typer.Option("--qr", help="With a QR code.")] = False,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="This many fresh ones.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A fresh one for the label on each line.")
    ] = None,
) -> None:
    """Show an address to be paid at: an Ark one, unless asked otherwise."""
    from arknode.api import inputs
    from arknode.protocol.uri import payment_uri

    is_ark = not (boarding or onchain)
    if boarding and onchain:
        raise invocation.usage("choose --boarding or --onchain, not both")
    if count or labels:
        if uri or qr or amount is not None or (labels and (count or label)):
            raise invocation.usage("give --labels alone, or --count with at most a --label")
        _make_many(_read_labels(labels) if labels else count or 0, label, boarding, onchain)
        return
    if not is_ark and amount is not None and not (uri or qr):
        raise invocation.usage("on chain, --amount only goes into a --uri or --qr")
    asked = None if amount is None else inputs.sats(amount)
    with session.node() as node:
        if label or (is_ark and asked):
            text = node.receive(label, asked, boarding=boarding, onchain=onchain)
        else:
            text = node.address(boarding=boarding, onchain=onchain, new=new)
        advice = advise_gap(node)
    link = payment_uri(text if is_ark else None, None if is_ark else text, asked, label)
    shown = link if uri or (qr and (asked or label)) else text
    output.show({"address": text, "uri": link, **advice}, shown)
    if qr and not invocation.wants_json():
        draw_qr(shown)


@app.command(rich_help_panel=WALLET)
def addresses(
    kind: Annotated[
        str | None, typer.Option(metavar="WORD", help="ark, boarding or onchain.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="TEXT", help="Exactly this label.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show at most this many.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="The page after this cursor.")
    ] = None,
) -> None:
    """List the addresses that were given out, oldest first."""
    with session.reader() as wallet:
        read = partial(wallet.addresses, kind=kind and kind.lower(), label=label, after=after)
        page, cursor = read_page(read, limit)
    rows = ((each.address, each.kind, each.label) for each in page)
    output.show(
        {"addresses": [each.as_json() for each in page], "next": cursor},
        output.table(("address", "kind", "label"), rows, empty="No addresses."),
        [] if cursor is None else [f"More: add --after {cursor}"],
    )


def read_page(read: Callable[..., list[Any]], limit: int | None) -> tuple[list[Any], Any]:
    """With its last row's cursor, if there are more."""
    # A program that asks for no limit must not take a page for the whole list.
    limit = limit or (None if invocation.wants_json() else PAGE)
    found = read(limit=limit and min(limit, sys.maxsize - 1) + 1)
    page = found[:limit]
    return page, page[-1].cursor if len(found) > len(page) else None


def _make_many(wanted: list[str] | int, label: str, boarding: bool, onchain: bool) -> None:
    from arknode.api.inputs import MAX_ITEMS

    if isinstance(wanted, int):
        wanted = [label] * min(wanted, MAX_ITEMS + 1)
    with session.node() as node:
        made = node.new_addresses(wanted, boarding=boarding, onchain=onchain)
        advice = advise_gap(node)
    output.show({"addresses": [each.as_json() for each in made], **advice}, map(_line, made))


def _line(made: AddressInfo) -> str:
    return f"{made.address}  {made.label}".rstrip()


def _read_labels(path: Path) -> list[str]:
    from arknode.home import files
    from arknode.messages.errors import InvalidInput

    if len(data := files.read(path, _MAX_LABELS_BYTES)) > _MAX_LABELS_BYTES:
        raise InvalidInput(f"{path} is larger than {_MAX_LABELS_BYTES} bytes", "too_large")
    lines = (line.strip() for line in files.decode(data, str(path)).split("\n"))
    return [line for line in lines if line]


def advise_gap(wallet: Reader) -> dict[str, int]:
    gap = wallet.restore_gap()
    for alert in wallet.health().alerts if gap else ():
        if alert.code == "restore_gap":
            output.warn(alert.message)
    return {"gap": gap} if gap else {}


def draw_qr(text: str) -> None:
    import segno

    # Half blocks make a code a quarter of the size, where the terminal can show them.
    compact = (sys.stdout.encoding or "").lower().startswith("utf")
    segno.make_qr(text).terminal(sys.stdout, border=2, compact=compact)
