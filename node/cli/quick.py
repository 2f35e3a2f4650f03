"""`arknode balance` without the argument parser, whose import costs more than the answer."""

from __future__ import annotations

import contextlib
import time

from arknode.cli import invocation, output


def run(args: list[str]) -> bool:
    """False for anything but a plain `balance`, which is left to the full parser."""
    words: list[str] = []
    directory = None
    rest = iter(args)
    for arg in rest:
        if arg == "--dir":
            if (directory := next(rest, "-")).startswith("-"):
                return False
        elif arg.startswith("--dir="):
            directory = arg.removeprefix("--dir=")
        elif arg != "--json":
            words.append(arg)
    if words != ["balance"]:
        return False
    if directory is not None:
        invocation.given["dir"] = directory
    show_balance()
    return True


def show_balance() -> None:
    from arknode.home.layout import open_store
    from arknode.storage.balance import clock_offset, read_balance, scan_problem

    with contextlib.closing(open_store(invocation.directory())) as store, store.read() as view:
        buckets = read_balance(view, time.time() + clock_offset(view)).as_json()
        doubt = scan_problem(view)
    if doubt:
        output.warn(doubt)
    width = len(output.sats(buckets["total"]))
    rows = {name: output.sats(amount).rjust(width) for name, amount in buckets.items()}
    output.show({**buckets, "scan_problem": doubt} if doubt else buckets, output.fields(rows))
