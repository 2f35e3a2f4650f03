"""The commands for invoices."""

from __future__ import annotations

import contextlib
import json
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from arknode.cli import invocation, operations, output, session
from arknode.cli.addresses import advise_gap, draw_qr, read_page
from arknode.cli.options import MONEY, DryRun, Label, MaxFee
from arknode.cli.output import sats, when

if TYPE_CHECKING:
    from arknode.api.invoice_views import Invoice

app = typer.Typer()
commands = typer.Typer()
app.add_typer(
    commands, name="invoice", help="Ask for an amount, and follow it.", rich_help_panel=MONEY
)

Id = Annotated[str, typer.Argument(metavar="ID", help="As `arknode invoice list` shows it.")]
Qr = Annotated[bool, typer.Option("--qr", help="With a QR code.")]


@commands.command()
def create(
    amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="Such as 21000 or '0.001 BTC'.")],
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="A repeat gives the same invoice.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For history. The payer sees it too.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="After 900 seconds, or 15m, 2h or 7d.")
    ] = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="JSON", help="An object that only you see.")
    ] = None,
    onchain: Annotated[
        bool | None,
        typer.Option(help="Offer an on-chain address. Unless said, if a restore would find it."),
    ] = None,
    lightning: Annotated[
        bool | None, typer.Option(help="Offer Lightning. Unless said, if a solver serves it.")
    ] = None,
    qr: Qr = False,
) -> None:
    """Make an invoice, with one URI for every way to pay it."""
    attached = None if metadata is None else _parsed(metadata)
    with session.node() as node:
        made = node.invoices.create(
            amount.strip(),
            key=key,
            label=label,
            expires=expires,
            metadata=attached,
            onchain=onchain,
            lightning=lightning,
        )
        gap = advise_gap(node)
    _show(made, qr, gap)


@commands.command()
def show(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", show_default=False)] = None,
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="The one made under this key.")
    ] = None,
    qr: Qr = False,
) -> None:
    """Show an invoice, with its payments and refunds."""
    if (id is None) == (key is None):
        raise invocation.usage("say which invoice: either ID or --key KEY")
    with session.reader() as wallet:
        _show(wallet.invoices.get(id, key=key), qr)


@commands.command("list")
def list_invoices(
    status: Annotated[
        str | None, typer.Option(metavar="WORD", help="Such as open, paid or expired.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show at most this many.")
    ] = None,
    before: Annotated[
        int | None, typer.Option(min=0, metavar="CURSOR", help="The page before this cursor.")
    ] = None,
) -> None:
    """List invoices, newest first."""
    with session.reader() as wallet:
        read = partial(wallet.invoices.list, status=status and status.lower(), before=before)
        page, cursor = read_page(read, limit)
    rows = (
        (it.id, when(it.created_at), it.status, sats(it.amount), sats(it.paid), it.label)
        for it in page
    )
    columns = ("id", "created", "status", "amount", "paid", "label")
    output.show(
        {"invoices": [it.as_json() for it in page], "next": cursor},
        output.table(columns, rows, right=columns[3:5], empty="No invoices."),
        [] if cursor is None else [f"More: add --before {cursor}"],
    )


@commands.command()
def wait(
    id: Id,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Give up after this long.")
    ] = None,
    settled: Annotated[bool, typer.Option("--settled", help="Until it is settled too.")] = False,
) -> None:
    """Wait until an invoice is paid, and fail if it expires or is cancelled."""
    from arknode.messages.errors import ArknodeError

    with session.node(catch_up=True, automatic=True) as node, output.progress("Waiting"):
        ended = node.invoices.wait(id, timeout, settled=settled)
    if not ended.status.is_paid:
        raise ArknodeError(f"invoice {id} is {ended.status}", f"invoice_{ended.status}")
    _show(ended)


@commands.command()
def cancel(id: Id) -> None:
    """Withdraw an invoice that is not paid in full."""
    with session.node(catch_up=True) as node:
        _show(node.invoices.cancel(id))


@commands.command()
def refund(
    id: Id,
    to: Annotated[
        str, typer.Argument(metavar="DEST", help="An Ark or on-chain address, or a bitcoin: URI.")
    ],
    amount: Annotated[
        str | None, typer.Argument(metavar="[AMOUNT]", help="Else all that can be refunded.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="A repeat pays nothing. Else refund-ID."),
    ] = None,
    label: Label = None,
    max_fee: MaxFee = None,
    dry_run: DryRun = False,
) -> None:
    """Pay back some or all of what an invoice was paid."""
    from arknode.api.invoices import refund_key

    with session.online(key or refund_key(id)) as node:
        pay_back = partial(node.invoices.refund, id, to, amount and amount.strip())
        operations.report(pay_back(key=key, label=label, max_fee=max_fee, dry_run=dry_run))


def _parsed(metadata: str) -> dict[str, Any]:
    from arknode.messages.errors import InvalidInput

    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(metadata), dict):
            return parsed
    raise InvalidInput("--metadata takes a JSON object, such as '{\"order\": 17}'")


def _show(it: Invoice, qr: bool = False, more: dict[str, int] | None = None) -> None:
    sums = ("paid", "pending", "settled", "refunded")
    rows = {
        "id": it.id,
        "status": it.status,
        "amount": sats(it.amount),
        **{name: sats(value) for name in sums if (value := getattr(it, name))},
        "due": sats(it.due) if 0 < it.due < it.amount else "",
        "label": it.label,
        "key": it.key,
        "metadata": json.dumps(it.metadata, ensure_ascii=False) if it.metadata else "",
        "created": when(it.created_at),
        "expires": when(it.expires_at),
        "address": it.address,
        "on chain": it.onchain_address,
        "uri": it.uri,
        "payments": [
            f"{when(p.paid_at)}  {sats(p.amount)}, {p.finality}{', late' if p.late else ''}"
            for p in it.payments
        ],
        "refunds": [f"{r.operation}  {sats(r.amount)}, {r.status}" for r in it.refunds],
    }
    output.show({**it.as_json(), **(more or {})}, output.fields(rows))
    if qr and not invocation.wants_json():
        draw_qr(it.due_uri or it.uri)
