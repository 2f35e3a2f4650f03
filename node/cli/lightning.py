"""The commands for Lightning. `arknode pay` does the paying."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import invocation, output, session
from arknode.cli.addresses import draw_qr
from arknode.cli.options import MONEY, Label, MaxFee
from arknode.cli.output import sats, when

if TYPE_CHECKING:
    from arknode.api.lightning_views import SolverInfo, SwapInfo

app = typer.Typer()
commands = typer.Typer()
app.add_typer(
    commands,
    name="lightning",
    help="Be paid over Lightning, and follow swaps.",
    rich_help_panel=MONEY,
)


@commands.command()
def use(
    card: Annotated[str, typer.Argument(metavar="CARD", help="A signed card: a file or a URL.")],
) -> None:
    """Add a solver, which swaps between Ark and Lightning."""
    with session.node() as node:
        solver = node.lightning.use(card)
    output.show(solver.as_json(), [f"Using {_described(solver)}", f"Its key is {solver.key}"])


@commands.command()
def drop(solver: Annotated[str, typer.Argument(metavar="SOLVER", help="Its name or key.")]) -> None:
    """Ask a solver for no more quotes. Its open swaps go on."""
    with session.node() as node:
        dropped = node.lightning.drop(solver)
    output.show(dropped.as_json(), [f"Dropped {dropped.name}"])


@commands.command()
def solvers() -> None:
    """List the solvers that are asked for quotes."""
    with session.reader() as wallet:
        found = wallet.lightning.solvers()
    lines = [*map(_described, found)] or ["No solver is set: see `arknode lightning use`."]
    output.show({"solvers": [each.as_json() for each in found]}, lines)


@commands.command()
def invoice(
    amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="Such as 21000 or '0.001 BTC'.")],
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="A repeat gives the same invoice.")
    ] = None,
    label: Label = None,
    max_fee: MaxFee = None,
    payer_pays_fee: Annotated[
        bool, typer.Option("--payer-pays-fee", help="Add the fee, so that all of AMOUNT arrives.")
    ] = False,
    qr: Annotated[bool, typer.Option("--qr", help="With a QR code.")] = False,
) -> None:
    """Get a Lightning invoice that pays this wallet."""
    with session.online(key) as node:
        swap = node.lightning.invoice(
            amount.strip(), key=key, label=label, max_fee=max_fee, payer_pays_fee=payer_pays_fee
        )
        is_unattended = node.runs_here
    lines = [
        f"Fee {sats(swap.fee)}: the payer sends {sats(swap.amount)}, "
        f"and {sats(swap.lockup_amount)} arrives.",
        f"It can be paid until {when(swap.expires_at)}.",
    ]
    if is_unattended:
        lines.append("The payer waits until this wallet claims it: start `arknode run`.")
    output.show(swap.as_json(), lines, swap.invoice)
    if qr and not invocation.wants_json():
        draw_qr(swap.invoice.upper())


@commands.command()
def show(
    swap: Annotated[str, typer.Argument(metavar="SWAP", help="Its id, invoice or payment hash.")],
) -> None:
    """Show how one swap stands."""
    with session.reader() as wallet:
        it = wallet.lightning.swap(swap)
    rows = {
        "Swap": f"{it.id}: {it.direction}, {it.status}",
        "Amount": f"{sats(it.amount)}, with a fee of {sats(it.fee)} to {it.solver}",
        "Invoice": it.invoice,
        "Operation": it.operation,
        "Preimage": it.preimage,
        "Locked": it.lockups and f"{', '.join(it.lockups)}, refundable from {when(it.refund_at)}",
        "Problem": it.problem and it.problem.message,
    }
    output.show(it.as_json(), [f"{name:<10} {value}" for name, value in rows.items() if value])


@commands.command()
def swaps(
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Show at most this many.")] = 50,
) -> None:
    """List swaps, newest first."""
    with session.reader() as wallet:
        found = wallet.lightning.swaps(limit=limit)
    columns = ("id", "created", "direction", "status", "amount", "fee")
    table = output.table(columns, map(_row, found), right=columns[4:], empty="No swaps.")
    output.show({"swaps": [each.as_json() for each in found]}, table)


def _row(it: SwapInfo) -> tuple[str, ...]:
    return it.id, when(it.created_at), it.direction, it.status, sats(it.amount), sats(it.fee)


def _described(solver: SolverInfo) -> str:
    pays, receives = (
        f"{sats(least)} to {sats(most)}" if most else "nothing"
        for least, most in (
            (solver.min_pay, solver.max_pay),
            (solver.min_receive, solver.max_receive),
        )
    )
    fee = f"{solver.fee_bps / 100:g}% + {sats(solver.fee_flat)}"
    return f"{solver.name}: pays {pays} and receives {receives}, for about {fee}"
