"""The commands that back VTXOs up, and take them back in."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from arknode.cli import files, operations, output, session
from arknode.cli.options import WALLET, DryRun, Label, Vtxos

app = typer.Typer()


@app.command(rich_help_panel=WALLET)
def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")], vtxos: Vtxos = None
) -> None:
    """Write VTXOs to a package that, with the seed, is all that their exit needs."""
    from arknode.protocol.package import parse_package

    with session.node() as node:
        data = node.export_vtxos(vtxos)
    files.create(file, data)
    entries = parse_package(data).vtxos
    amount = sum(entry.amount for entry in entries)
    output.show(
        {"file": str(file), "vtxos": [entry.outpoint for entry in entries], "amount": amount},
        f"Wrote {len(entries)} VTXO(s), worth {output.sats(amount)}, to {file}.",
    )


@app.command("import", rich_help_panel=WALLET)
def import_vtxos(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `export`; - for stdin.")],
    label: Label = None,
    dry_run: DryRun = False,
) -> None:
    """Verify a package against the chain, and take in its VTXOs."""
    from arknode.protocol.package import MAX_PACKAGE_BYTES

    data = files.read(file, MAX_PACKAGE_BYTES)
    with session.node() as node:
        operations.report(node.import_vtxos(data, label=label, dry_run=dry_run))
