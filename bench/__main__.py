"""python -m bench [NAME...]: measure, print each row, and write bench/results.json."""

from __future__ import annotations

import argparse
import importlib
import json
import pkgutil
import tempfile
import time
from pathlib import Path
from types import ModuleType

from rich.console import Console
from rich.table import Column, Table

from bench import groups, long
from bench.measure import Row, note

HERE = Path(__file__).parent
KEYS = ("name", "ours", "peer", "ratio", "target", "met")


def main() -> None:
    usual = _modules(groups)
    known = usual | _modules(long)
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument(
        "--dir", type=Path, default=HERE, help="for scratch files; a sync is free on a RAM disk"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no group {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if not arguments.dir.is_dir():
        parser.error(f"{arguments.dir} is not a directory")
    rows: list[Row] = []
    started = time.monotonic()
    for name in arguments.names or usual:
        with tempfile.TemporaryDirectory(prefix=".scratch-", dir=arguments.dir) as scratch:
            for row in importlib.import_module(known[name]).run(Path(scratch)):
                work, ours, peer, ratio, target, met = _cells(row)
                note(f"{work}: {ours} beside {peer} is {ratio}; target {target}, met: {met}")
                rows.append(row)
                results = [{key: getattr(each, key) for key in KEYS} for each in rows]
                (HERE / "results.json").write_text(json.dumps(results, indent=2) + "\n")
        note(f"{name} ended at {time.monotonic() - started:.0f} s\n")
    Console().print(_table(rows))


def _modules(package: ModuleType) -> dict[str, str]:
    found = pkgutil.iter_modules(package.__path__)
    return {module.name: f"{package.__name__}.{module.name}" for module in found}


def _table(rows: list[Row]) -> Table:
    figures = (Column(name, justify="right", no_wrap=True) for name in KEYS[1:])
    table = Table("work", *figures, box=None)
    for row in rows:
        table.add_row(*_cells(row))
    return table


def _cells(row: Row) -> tuple[str, ...]:
    target = f"{'<=' if row.at_most else '>='} {_figure(row.target)}"
    measured = (_figure(value) + row.unit for value in (row.ours, row.peer))
    return row.name, *measured, _figure(row.ratio), target, "yes" if row.met else "NO"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
