"""The balance, with no parser and no `Reader`, which first defines every kind of record."""

from __future__ import annotations

import contextlib
import time

from arknode.cli import invocation, output
from arknode.engine.socket_client import SocketClient
from arknode.home.layout import read_store
from arknode.storage.balance import node_time, read_balance, scan_problem


def stored() -> tuple[dict[str, int], str]:
    """With any reason why it may be too low."""
    directory = invocation.directory()
    with (
        contextlib.closing(SocketClient(directory)) as client,
        read_store(directory, client.hold).read() as view,
    ):
        return read_balance(view, node_time(view, time.time())).as_json(), scan_problem(view)


def show(buckets: dict[str, int], doubt: str) -> None:
    if doubt:
        output.warn(doubt)
    width = len(output.sats(buckets["total"]))
    rows = {name: output.sats(amount).rjust(width) for name, amount in buckets.items()}
    output.show({**buckets, "scan_problem": doubt} if doubt else buckets, output.fields(rows))
