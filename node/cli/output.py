"""What commands print: results on stdout, and everything else on stderr.

Labels and error text come from other people, so every line is made inert on its way out.
"""

from __future__ import annotations

import contextlib
import json
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TextIO

from arknode.cli import invocation
from arknode.dump.inert import inert as inert

_NEVER_WRAP = 1_000_000  # An outpoint or an address must stay whole to be copied.


def show(data: Mapping[str, object], *parts: str | Iterable[str]) -> None:
    """A command's result: `data` under --json, and otherwise the parts, each a line or lines."""
    if invocation.wants_json():
        _write(sys.stdout, json.dumps(data))
    else:
        for part in parts:
            for line in [part] if isinstance(part, str) else part:
                _write(sys.stdout, line)
    sys.stdout.flush()


def note(line: str) -> None:
    """A remark that is no part of the result."""
    _write(sys.stderr, line)
    sys.stderr.flush()


def warn(message: str) -> None:
    note(f"warning: {message}")


def failure(code: str, message: str, data: Mapping[str, object] | None = None) -> None:
    message = " ".join(message.splitlines())
    if invocation.wants_json():
        show({**(data or {}), "error": {"code": code, "message": message}})
    else:
        note(f"error: {message}")


def fields(rows: Mapping[str, object]) -> Iterator[str]:
    """Names beside values. An empty value is left out, and a list takes a line for each item."""
    width = max((len(name) for name, value in rows.items() if value or value == 0), default=0)
    for name, value in rows.items():
        items = value if isinstance(value, list | tuple) else [value]
        for number, item in enumerate(item for item in items if item not in ("", None)):
            yield f"{'' if number else name:{width}}  {item}"


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    empty: str = "None.",
) -> Iterator[str]:
    """Aligned lines under a header. The columns named in `right` are aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for name in columns:
        grid.add_column(Text(name.upper()), justify="right" if name in right else "left")
    for row in rows:
        grid.add_row(*(Text(inert(str(cell))) for cell in row))
    if not grid.row_count:
        yield empty
        return
    for line in Console(width=_NEVER_WRAP).render_lines(grid, pad=False):
        yield "".join(segment.text for segment in line).rstrip()


@contextlib.contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, and nothing elsewhere. Yields a function that changes its text."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", Text(inert(text)))
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield lambda text: spinner.update(text=Text(inert(text)))


def sats(amount: int, *, signed: bool = False) -> str:
    return f"{amount:+,} sat" if signed and amount else f"{amount:,} sat"


def when(timestamp: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(timestamp)) if timestamp else ""


def _write(stream: TextIO, line: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(inert(line).encode(encoding, "backslashreplace").decode(encoding) + "\n")
