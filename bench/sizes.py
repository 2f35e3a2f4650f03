"""Everyday work in a large wallet, beside the same in one of 1,000 VTXOs."""

from __future__ import annotations

import multiprocessing
import statistics
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from arknode import Node
from bench.measure import Row, note, timed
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
        network.advance(QUIET_HOURS * 3600)
        for directory in (small, large):
            with Node.open(directory, automatic=False) as node:
                seconds = timed(partial(node.sync, full=True))
        rounds = [[_visit(network, each, payee) for each in (large, small)] for _ in range(ROUNDS)]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            heap = fresh.submit(_heap, large, payee).result()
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


def _heap(directory: Path, payee: str) -> float:
    tracemalloc.start()
    with Node.open(directory) as node:
        node.sync()
        node.send(payee, 1_000).result(WAIT)
        node.sync(full=True)
        node.balance()
    return tracemalloc.get_traced_memory()[1] / 1e6
