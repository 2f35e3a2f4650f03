"""What commands print: results on stdout, and everything else on stderr.

Labels and error text come from other people, so every line is made inert on its way out.
"""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from arknode.cli import invocation
from arknode.dump.inert import inert as inert


def show(data: Mapping[str, object], *parts: str | Iterable[str]) -> None:
    """A command's result: `data` under --json, and otherwise the parts, each a line or lines."""
    if invocation.wants_json():
        import json

        _write("stdout", json.dumps(data))
    else:
        for part in parts:
            for line in [part] if isinstance(part, str) else part:
                _write("stdout", line)
    _flush("stdout")


def file(text: str) -> None:
    """A result that another program reads: in UTF-8, whatever the terminal's encoding."""
    if visit := invocation.visit():
        visit.said.append(("file", text))
        return
    sys.stdout.flush()
    if buffer := getattr(sys.stdout, "buffer", None):
        buffer.write(text.encode())
    else:
        sys.stdout.write(text)
    sys.stdout.flush()


def note(line: str) -> None:
    """A remark that is no part of the result."""
    _write("stderr", line)
    _flush("stderr")


def repeat(said: Iterable[Sequence[str]]) -> None:
    """Print what a command said as a `Visit`."""
    for kind, text in said:
        if kind == "file":
            file(text)
        elif kind == "stderr":
            _flush("stdout")
            note(text)
        else:
            _write("stdout", text)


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
    from rich.cells import cell_len

    body = [[inert(str(cell)) for cell in row] for row in rows]
    if not body:
        yield empty
        return
    lines = [[name.upper() for name in columns], *body]
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        padded = zip(columns, line, gaps, strict=True)
        yield "  ".join(
            gap + cell if name in right else cell + gap for name, cell, gap in padded
        ).rstrip()


@contextlib.contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, and nothing elsewhere. Yields a function that changes its text."""
    if visit := invocation.visit():
        visit.doing = text
        yield lambda text: setattr(visit, "doing", text)
        return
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


def _flush(name: str) -> None:
    if not invocation.visit():
        getattr(sys, name).flush()


def _write(name: str, line: str) -> None:
    if visit := invocation.visit():
        visit.said.append((name, line))
        return
    stream = getattr(sys, name)
    encoding = stream.encoding or "utf-8"
    stream.write(inert(line).encode(encoding, "backslashreplace").decode(encoding) + "\n")
