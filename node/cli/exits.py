"""The commands that leave Ark without the operator."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import files, invocation, operations, output, session
from arknode.cli.onchain import FeeRate
from arknode.cli.options import INSPECT, MONEY, All, DryRun, Key, MaxFee, Vtxos, need_coins
from arknode.messages.errors import NotFound

if TYPE_CHECKING:
    from arknode.api.exit_views import ExitInfo
    from arknode.reader import Reader

app = typer.Typer()


@app.command("exit", rich_help_panel=MONEY)
def exit_(
    all: All = False,
    vtxos: Vtxos = None,
    to: Annotated[
        str | None,
        typer.Option("--to", metavar="ADDRESS", help="Sweep here, not to the on-chain wallet."),
    ] = None,
    key: Key = None,
    max_fee: MaxFee = None,
    fee_rate: FeeRate = None,
    dry_run: DryRun = False,
    abandon: Annotated[
        bool, typer.Option("--abandon-assets", help="Take coins even if that loses assets.")
    ] = False,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write the signed transactions to a new file."),
    ] = None,
) -> None:
    """Take coins on chain with no help from the operator. The on-chain wallet pays the fees."""
    need_coins(vtxos, all)
    if export is not None:
        if dry_run or any(option is not None for option in (to, key, max_fee, fee_rate)):
            raise invocation.usage("--export starts nothing, so it goes only with --all or --vtxo")
        _export(vtxos, export)
        return
    from arknode.api.views import as_json

    with session.node() as node:
        operation = node.exit(
            vtxos,
            all=all,
            to=to,
            key=key,
            max_fee=max_fee,
            dry_run=dry_run,
            fee_rate=fee_rate,
            abandon_assets=abandon,
        )
        if dry_run:
            quote = node.exit_quote(
                vtxos, all=all, to=to, fee_rate=fee_rate, abandon_assets=abandon
            )
            operations.report(operation, {"quote": as_json(quote)})
            return
        data, lines = steps_of(operations.wait(operation).inputs, node)
        operations.report(operation, data, *lines)


@app.command(rich_help_panel=INSPECT)
def exits(
    ended: Annotated[bool, typer.Option("--ended", help="List finished exits too.")] = False,
) -> None:
    """Show each step of the exits under way."""
    with session.reader() as wallet:
        found = wallet.exits(ended=ended)
    output.show(_as_json(found), _lines(found) if found else "No exits.")


def steps_of(coins: Iterable[str], wallet: Reader) -> tuple[dict[str, object], Iterator[str]]:
    """The exits of an operation's coins, as JSON and as lines."""
    wanted = set(coins)
    own = [info for info in wallet.exits(ended=True) if info.outpoint in wanted]
    return _as_json(own), _lines(own)


def _as_json(infos: Iterable[ExitInfo]) -> dict[str, object]:
    return {"exits": [info.as_json() for info in infos]}


def _lines(infos: Iterable[ExitInfo]) -> Iterator[str]:
    for info in infos:
        waits = f", waiting for {info.waiting_for}" if info.waiting_for else ""
        trouble = f" ({info.problem.message})" if info.problem else ""
        phase = info.phase.replace("_", " ")
        yield ""
        yield f"{info.outpoint}, {output.sats(info.amount)}: {phase}{waits}{trouble}"
        rows = [(s.role, s.state, s.height or "", s.fee or "", s.txid) for s in info.steps]
        columns = ("step", "state", "block", "fee", "txid")
        yield from (f"  {line}" for line in output.table(columns, rows, right=("block", "fee")))


def _export(vtxos: list[str] | None, path: Path) -> None:
    with session.reader() as wallet:
        txs, network = wallet.export_exit(vtxos), wallet.network
    if not txs:
        raise NotFound("the wallet has no VTXO to export")
    content = {"network": network.value, "transactions": [tx.as_json() for tx in txs]}
    files.create(path, json.dumps(content, indent=1).encode() + b"\n")
    output.show(
        {"file": str(path), "transactions": len(txs)},
        f"Wrote {len(txs)} signed transactions to {path}, in the order of their broadcast.",
        "Once they have confirmed, `arknode exit` sweeps the coins.",
    )
