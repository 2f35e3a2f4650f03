"""Commands that look inside a node."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from arknode.cli import files, invocation, output, session
from arknode.cli.options import INSPECT, OperationId
from arknode.messages.errors import InvalidInput

if TYPE_CHECKING:
    from arknode.dump.difference import Change
    from arknode.dump.model import Dump

app = typer.Typer()

WATCH_SECONDS = 1.0
_LARGEST_DUMP = 1 << 30
_PAGE_MARK = b"<title>arknode dump</title>"

Redact = Annotated[
    bool, typer.Option("--redact", help="Hide coins, addresses, amounts, labels and dates.")
]


@app.command(rich_help_panel=INSPECT)
def dump(
    actor: Annotated[str, typer.Argument(help="An address, or the start of one.")] = "",
    kind: Annotated[str, typer.Option(help="Only actors of this kind.")] = "",
    state: Annotated[str, typer.Option(help="Only actors in this state.")] = "",
    limit: Annotated[int, typer.Option(min=1, help="Actors on a page.")] = 100,
    after: Annotated[str, typer.Option(metavar="ADDRESS", help="Where the last page ended.")] = "",
    redact: Redact = False,
    watch: Annotated[bool, typer.Option("--watch", help="Go on to print each change.")] = False,
    diff: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Show changes since this JSON dump; or between two."),
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a web page.")] = None,
) -> None:
    """Show every actor, and what the money is waiting for."""
    from arknode.dump import difference, text

    saved = diff or []
    if watch + bool(saved) + bool(html) > 1 or len(saved) > 2:
        raise invocation.usage("give one of --watch, --html and --diff (which takes two at most)")
    if len(saved) == 2:
        _show_changes(difference.between(_load(saved[0]), _load(saved[1])))
        return
    filters: dict[str, Any] = {"kind": kind, "state": state, "limit": limit, "after": after}
    with session.reader() as reader:

        def take() -> Dump:
            return reader.dump(actor, redact=redact, **filters)

        if html:
            _write(html, reader.dump_html(actor, redact=redact, **filters))
            output.show({"html": str(html)}, f"Wrote {html}")
        elif saved:
            _show_changes(difference.between(_load(saved[0]), take()))
        else:
            taken = take()
            output.show(taken.as_json(), text.render(taken).splitlines())
            if watch:
                _watch(taken, take)


@app.command(rich_help_panel=INSPECT)
def trace(
    id: OperationId,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="As a sequence diagram.")] = False,
    redact: Redact = False,
) -> None:
    """Show the messages that one operation caused."""
    from arknode.dump import sequence

    with session.reader() as reader:
        found = reader.trace(id, redact=redact)
    if mermaid:
        diagram = sequence.mermaid(found)
        output.show({**found.as_json(), "mermaid": diagram}, diagram.splitlines())
    else:
        output.show(found.as_json(), sequence.render(found).splitlines())


@app.command("dead-letters", rich_help_panel=INSPECT)
def dead_letters(
    retry: Annotated[int | None, typer.Option(metavar="SEQ", help="Deliver it again.")] = None,
    drop: Annotated[int | None, typer.Option(metavar="SEQ", help="Forget it for good.")] = None,
) -> None:
    """List the messages that an actor could not handle; retry or drop one."""
    if retry is not None and drop is not None:
        raise invocation.usage("give --retry or --drop, not both")
    if retry is not None:
        with session.node() as node:
            node.retry_dead_letter(retry)
        output.show({"retried": retry}, f"Dead letter {retry} is back in its mailbox.")
    elif drop is not None:
        with session.node() as node:
            node.drop_dead_letter(drop)
        output.show({"dropped": drop}, f"Dead letter {drop} is dropped.")
    else:
        from arknode.dump import text

        with session.reader() as reader:
            letters = reader.dead_letters()
        rows = ((x.seq, output.when(x.at), x.address, x.type, x.error) for x in letters)
        columns = ("seq", "when", "to", "message", "reason")
        data = {"dead_letters": [letter.as_json() for letter in letters]}
        details = (line for x in letters for line in ("", *text.dead_letter(x).splitlines()))
        output.show(data, output.table(columns, rows, empty="No dead letters."), details)


def _watch(last: Dump, take: Callable[[], Dump]) -> None:
    from arknode.dump import difference

    stopping = threading.Event()
    with session.on_stop(stopping.set):
        while not stopping.wait(WATCH_SECONDS):
            taken = take()
            if changes := difference.between(last, taken):
                time = f"{taken.at:.0f}" if taken.redacted else output.when(taken.at)
                data = {"at": taken.at, "changes": [change.as_json() for change in changes]}
                output.show(data, "", time, map(str, changes))
            last = taken


def _show_changes(changes: list[Change]) -> None:
    data = {"changes": [change.as_json() for change in changes]}
    output.show(data, [str(change) for change in changes] or ["Nothing has changed."])


def _load(path: Path) -> Any:
    try:
        return json.loads(files.read(path, _LARGEST_DUMP))
    except (ValueError, RecursionError):
        raise InvalidInput(f"{path} is not JSON; save a dump with `arknode --json dump`") from None


def _write(path: Path, page: str) -> None:
    """It takes the place of an earlier page, and of no other file."""
    path = path.expanduser()
    if path.is_file() and _PAGE_MARK in files.read(path, 1024):
        path.unlink()
    files.create(path, page.encode())
