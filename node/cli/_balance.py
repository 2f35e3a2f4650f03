"""The balance, with no parser and no `Reader`, which first defines every kind of record."""

from __future__ import annotations

import contextlib
import time

from arknode.cli import invocation, output
from arknode.engine.socket_client import SocketClient
from arknode.home.layout import read_store
from arknode.storage.absence import off_until
from arknode.storage.balance import node_time, read_balance, scan_problem


def stored() -> tuple[dict[str, int], str, int | None]:
    """With any reason why it may be too low, and until when the wallet may stay off."""
    directory = invocation.directory()
    with (
        contextlib.closing(SocketClient(directory)) as client,
        read_store(directory, client.hold).read() as view,
    ):
        now = node_time(view, time.time())
        return read_balance(view, now).as_json(), scan_problem(view), off_until(view, now)


def show(buckets: dict[str, int], doubt: str, until: int | None) -> None:
    if doubt:
        output.warn(doubt)
    width = len(output.sats(buckets["total"]))
    rows = {name: output.sats(amount).rjust(width) for name, amount in buckets.items()}
    data = {**buckets, "off_until": until, **({"scan_problem": doubt} if doubt else {})}
    output.show(data, output.fields(rows), absence(until))


def absence(until: int | None) -> list[str]:
    return [f"The wallet may stay off until {output.when(until)}."] if until else []
