"""Commands that look inside a node."""

from __future__ import annotations

from typing import Annotated

import typer

from arknode.cli import output, session
from arknode.cli.options import INSPECT

app = typer.Typer()


@app.command(rich_help_panel=INSPECT)
def dump(
    actor: Annotated[str, typer.Argument(help="An address, or the start of one.")] = "",
    kind: Annotated[str, typer.Option(help="Only actors of this kind.")] = "",
    state: Annotated[str, typer.Option(help="Only actors in this state.")] = "",
    limit: Annotated[int, typer.Option(min=0, help="Actors on a page.")] = 100,
    after: Annotated[str, typer.Option(metavar="ADDRESS", help="Where the last page ended.")] = "",
) -> None:
    """Show every actor, and what the money is waiting for."""
    from arknode.dump import text

    with session.reader() as reader:
        taken = reader.dump(actor, kind=kind, state=state, limit=limit, after=after)
    output.show(taken.as_json(), text.render(taken).splitlines())
