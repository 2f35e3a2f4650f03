"""Everyday work in a large wallet, beside the same in one of 1,000 VTXOs."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path

from arknode import Node
from arknode.actors.exit.reserve import MOST_PRICED, PRICED_PER_BLOCK
from bench.measure import Row, note, resident, timed
from bench.stage import WAIT, Stage, check, expect, file_size, stage

SMALL = 1_000
SATS = 10_000
LEAVES_PER_BATCH = 1_000
ROUNDS = 15
QUIET_HOURS = 4
"""A node asks again about the last three hours, so coins that young would be news on every pass."""
HEAP_MB = 100


def compare(scratch: Path, count: int, per_leaf: int = 1) -> list[Row]:
    with stage(scratch) as network:
        with network.wallet("payee") as node:
            payee = node.address()
        large, small = (_fill(network, size, per_leaf) for size in (count, SMALL))
        rounds = [[_visit(network, each, payee) for each in (large, small)] for _ in range(ROUNDS)]
        for _ in range(MOST_PRICED // PRICED_PER_BLOCK):  # So that it prices its exits again too.
            network.mine()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, heap = _with_peak(fresh, partial(_pay_and_list, large, payee))
        with Node.open(large) as node:
            expect(node, count * SATS - (ROUNDS + 1) * 1_000)
    note(f"{count:,} VTXOs: the daily pass over the whole index takes {seconds:.1f} s")
    rows = []
    for work in rounds[0][0]:
        ours, peer = (statistics.median(pair[side][work] for pair in rounds) for side in (0, 1))
        name = f"{work}: {count:,} VTXOs vs {SMALL:,}"
        rows.append(Row(name, ours * 1000, peer * 1000, 2, " ms", at_most=True))
    return [*rows, Row(f"peak heap: {count:,} VTXOs", heap, HEAP_MB, 1, " MB", at_most=True)]


def _fill(network: Stage, count: int, per_leaf: int) -> Path:
    """The operator grants the coins, and the node finds and verifies each as any other payment."""
    per_batch = min(count, LEAVES_PER_BATCH * per_leaf, 10_000)
    with network.wallet(f"of-{count}", automatic=False) as node:
        node.sync()
        for _ in range(count // per_batch):
            network.grant(node.address(), SATS, per_batch, per_leaf)
        network.advance(QUIET_HOURS * 3600)
        started, cpu = time.perf_counter(), time.process_time()
        node.sync()

        check(node.balance().spendable == count * SATS, f"the wallet lacks some of {count} VTXOs")
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        size = file_size(node) / 1e6
        note(f"{count:,} VTXOs: received in {seconds:.1f} s ({cpu:.1f} of CPU), {size:,.0f} MB")
        return node.directory


def _visit(network: Stage, directory: Path, payee: str) -> dict[str, float]:
    """One wallet is open at a time, so that neither pays for the other's background work."""
    started = time.perf_counter()
    with Node.open(directory) as node:
        node.sync(WAIT)
        seconds = {"open and catch up": time.perf_counter() - started}
        seconds["balance"] = statistics.median(timed(node.balance) for _ in range(200))
        network.mine()
        seconds["one block"] = timed(node.sync)
        seconds["one payment"] = timed(lambda: node.send(payee, 1_000).result(WAIT))
    return seconds


def _pay_and_list(directory: Path, payee: str) -> float:
    """Gives the seconds that the listing took."""
    with Node.open(directory) as node:
        node.sync()
        node.send(payee, 1_000).result(WAIT)
        seconds = timed(partial(node.sync, full=True))
        node.balance()
    return seconds


def _with_peak(fresh: ProcessPoolExecutor, work: Callable[[], float]) -> tuple[float, float]:
    """Its result, and the most megabytes that it adds to a process: Python's heap, and C's too.

    It is watched from outside, since tracing allocations makes the work five times as slow.
    """
    pid = fresh.submit(_loaded).result()
    if not (before := resident(pid)):
        fresh.submit(tracemalloc.start).result()
    peak, done = before, fresh.submit(work)
    while wait([done], timeout=0.005).not_done:
        peak = max(peak, resident(pid))
    traced = fresh.submit(tracemalloc.get_traced_memory).result()[1] / 1e6
    return done.result(), max(peak - before, traced)


def _loaded() -> int:
    """The process that runs this has imported what this module does."""
    return os.getpid()
