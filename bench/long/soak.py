"""100,000 operations between two running nodes, over months of the development network's time."""

from __future__ import annotations

import gc
import statistics
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from arknode import Node
from arknode.storage.actions import HISTORY, SEQUENCES
from bench.measure import Row, note, resident
from bench.stage import WAIT, Stage, check, expect, file_size, stage

OPERATIONS = 100_000
COINS, SATS = 20, 100_000
BURSTS = 10
"""In each, one wallet pays from every coin, and the other pays it all back."""
PAYOUTS, RECIPIENTS = 3, 50
"""In each, every coin pays many small outputs, which the payee merges in a round and pays back."""
DAYS = 4
HISTORY_TABLES = (
    *("action", "action_key", "event", "history"),
    *("vtxo_ended", "transfer_ended", "round_ended", "commitment"),
)


@dataclass(frozen=True)
class Sample:
    operations: int
    blocks: int
    """Python's live allocations, for both nodes."""
    resident: float
    tables: Counter[str]
    file: int

    @property
    def history(self) -> int:
        return sum(self.tables[name] for name in HISTORY_TABLES)

    @property
    def rest(self) -> int:
        return self.tables.total() - self.history


def run(scratch: Path) -> list[Row]:
    samples: list[Sample] = []
    with stage(scratch) as network, network.wallet("a") as a, network.wallet("b") as b:
        network.grant(a.address(), SATS, COINS)
        expect(a, COINS * SATS)
        while not samples or samples[-1].operations < OPERATIONS:
            _cycle(network, a, b, len(samples))
            samples.append(sample := _sample(a, b))
            note(
                f"{sample.operations:,} operations: {sample.blocks:,} allocations, "
                f"{sample.resident:.0f} MB resident, {sample.history / 1e6:.1f} MB of history, "
                f"{sample.rest / 1e6:.1f} MB else, files of {sample.file / 1e6:.0f} MB"
            )
        for node in (a, b):
            audit = node.audit()
            check(not audit.problems and not audit.unowned, f"the audit found {audit}")
    fifth = len(samples) // 5  # The traces, which have a cap, take the first three to reach it.
    early, late = samples[-2 * fifth : -fifth], samples[-fifth:]
    for name, size in samples[-1].tables.most_common():
        note(f"{name}: {early[-1].tables[name]:,} bytes, then {size:,}")
    figures = {
        "live allocations": lambda sample: sample.blocks,
        "stored bytes that are not history": lambda sample: sample.rest,
        "bytes of history an operation": lambda sample: sample.history / sample.operations,
    }
    return [
        Row(
            f"soak, last fifth vs the one before: {name}",
            statistics.mean(map(figure, late)),
            statistics.mean(map(figure, early)),
            1.05,
            "",
            at_most=True,
        )
        for name, figure in figures.items()
    ]


def _cycle(network: Stage, a: Node, b: Node, number: int) -> None:
    for turn in range(BURSTS + PAYOUTS):
        key, is_payout = f"{number} {turn}", turn >= BURSTS
        _pay_all(a, b, key, RECIPIENTS if is_payout else 1)
        if is_payout:
            b.refresh(all=True, merge=True).result(WAIT)
        _pay_all(b, a, key, 1)
    a.refresh(all=True).result(WAIT)
    network.advance(DAYS * 86_400)
    expect(a, COINS * SATS)
    expect(b, 0)


def _pay_all(payer: Node, payee: Node, key: str, outputs: int) -> None:
    recipients = [(payee.address(), SATS // outputs)] * outputs
    events = payee.events(after=_cursor(payee), follow=True)
    for payment in [payer.send(recipients, key=f"{key} {coin}") for coin in range(COINS)]:
        payment.result(WAIT)
    arrivals = (event.amount for event in events if event.kind == "received")
    check(sum(islice(arrivals, COINS * outputs)) == COINS * SATS, "a payment is short")


def _cursor(node: Node) -> int:
    with node._link.store.read() as view:
        return SEQUENCES.get(view, "event")


def _sample(*nodes: Node) -> Sample:
    tables, operations = Counter[str](), 0
    for node in nodes:
        with node._link.store.read() as view:
            operations += HISTORY.count(view)
            for key, value in view.scan(b"", b"\0"):
                tables[key.partition(b"/")[0].decode()] += len(key) + len(value)
    gc.collect()
    files = sum(map(file_size, nodes))
    return Sample(operations, sys.getallocatedblocks(), resident(), tables, files)
