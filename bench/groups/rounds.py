"""Rounds under load: many coins that fall due together, and a flood of mail."""

from __future__ import annotations

import statistics
import threading
import time
from pathlib import Path

from arknode import Node
from arknode.messages.coins import Purpose
from arknode.messages.errors import Overloaded
from arknode.messages.wallet import WALLET, NewAddress
from bench.measure import Row, note, timed
from bench.stage import WAIT, Stage, check, expect, stage

SATS = 10_000
ROUNDS = 3
DAY = 86_400
SESSION = 30
"""Seconds that the operator allows for a whole batch."""


def run(scratch: Path) -> list[Row]:
    with stage(scratch, session_seconds=SESSION) as network:
        pairs = [[_refresh(network, n, count) for count in (1_000, 100)] for n in range(ROUNDS)]
        flooded = _in_a_flood(network)
        check(network.failed_batches() == 0, "a batch missed its deadline")
    many, few = (statistics.median(side) for side in zip(*pairs, strict=True))
    return [
        Row("refresh 1,000 VTXOs vs 100, no batch failed", many, few, 12, " s", at_most=True),
        Row("a round in a flood of mail vs its deadline", flooded, SESSION, 1, " s", at_most=True),
    ]


def _refresh(network: Stage, number: int, count: int) -> float:
    """From the node's noticing the time until it has renewed every coin, unasked."""
    with network.wallet(f"{count}-{number}") as node:
        network.grant(node.address(), SATS, count)
        expect(node, count * SATS)
        old = {vtxo.outpoint for vtxo in node.vtxos()}
        network.advance(6.25 * DAY)
        started = time.perf_counter()
        while node.sync(WAIT).pending:
            check(time.perf_counter() < started + WAIT, "the refresh does not end")
        seconds = time.perf_counter() - started
        expect(node, count * SATS)
        check(old.isdisjoint(vtxo.outpoint for vtxo in node.vtxos()), "a coin was not renewed")
        check(all(each.status == "successful" for each in node.history()), "a refresh failed")
    return seconds


def _in_a_flood(network: Stage) -> float:
    """The operator holds the batch until the node is refusing mail, and the flood goes on."""
    with network.wallet("flooded") as node, network.wallet("other") as other:
        for wallet in (node, other):
            network.grant(wallet.address(), SATS, 20)
            expect(wallet, 20 * SATS)
        network.configure(min_intents=2, gather_seconds=WAIT)
        refresh, flood = node.refresh(all=True), _Flood(node)
        flood.start()
        try:
            check(flood.refused.wait(WAIT), "the flood was never refused")
            seconds = timed(lambda: other.refresh(all=True).result(WAIT))
        finally:
            flood.over.set()
            flood.join()
        refresh.result(WAIT)
        note(f"flood: {flood.taken:,} messages taken and {flood.refusals:,} refused")
    return seconds


class _Flood(threading.Thread):
    """A public call waits for its own commit, so this goes beneath it and waits for nothing."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._dispatcher = node._link.inside()[0]
        self.refused, self.over = threading.Event(), threading.Event()
        self.taken = self.refusals = 0

    def run(self) -> None:
        while not self.over.is_set():
            try:
                self._dispatcher.submit(WALLET, NewAddress(Purpose.VTXO, False))
                self.taken += 1
            except Overloaded:
                self.refusals += 1
                self.refused.set()
                self.over.wait(0.001)
