"""Whole payments over HTTP: their rate beside the SDK's, and their cost deep in a chain."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from pathlib import Path

from arknode import Node
from bench import sdk
from bench.measure import Row, Step, interleave, note, timed
from bench.stage import NINETY_DAYS, WAIT, Stage, check, expect, stage

COINS, SATS, PRICE = 16, 1_000_000, 1_000
EARLY, LATE, AROUND = 10, 200, 7
"""Each figure is the median of the payments that many places either side."""


def run(scratch: Path) -> list[Row]:
    with stage(scratch, "wall", batch_expiry=NINETY_DAYS) as network:
        return [*_rates(network), _depth(network)]


def _rates(network: Stage) -> list[Row]:
    with network.wallet("payee") as node:
        payee = node.address()
    with sdk.running() as peer, network.wallet("payer") as node:
        urls = {"operatorUrl": network.operator_url, "esploraUrl": network.esplora_url}
        for address in (node.address(), peer("wallet", **urls)):
            network.grant(address, SATS, COINS)
        expect(node, COINS * SATS)
        deadline = time.monotonic() + 30
        while peer("available") < COINS * SATS:
            check(time.monotonic() < deadline, "the SDK does not see its coins")
        paid = 0

        def ours(count: int) -> int:
            nonlocal paid
            for payment in [node.send(payee, PRICE) for _ in range(count)]:
                payment.result(WAIT)
            paid += count
            return count

        def theirs(count: int) -> int:
            nonlocal paid
            paid += count
            return len(peer("send", address=payee, sats=PRICE, count=count))

        cases = {
            "ours": lambda: ours(1),
            "sdk": lambda: theirs(1),
            "ours at once": lambda: ours(COINS),
            "sdk at once": lambda: theirs(COINS),
        }
        rate = interleave(cases, rounds=7, seconds=0.3)
        ours_ms = _cpu_ms(cases["ours"], time.process_time)
        theirs_ms = _cpu_ms(cases["sdk"], lambda: peer("cpuSeconds"))
        note(f"CPU for a payment: {ours_ms:.1f} ms in the node, {theirs_ms:.1f} ms in the SDK")
    with Node.open(node.directory.with_name("payee")) as node:
        expect(node, paid * PRICE)
    return [
        Row("payments, one at a time, vs the SDK", rate["ours"], rate["sdk"], 3),
        Row(f"payments, {COINS} at once, vs the SDK", rate["ours at once"], rate["sdk at once"], 3),
    ]


def _cpu_ms(pay: Step, clock: Callable[[], float], count: int = 20) -> float:
    started = clock()
    paid = sum(pay() for _ in range(count))
    return (clock() - started) / paid * 1000


class _Chain:
    """One coin that two running nodes pass back and forth."""

    def __init__(self, network: Stage, a: Node, b: Node) -> None:
        network.grant(a.address(), SATS)
        expect(a, SATS)
        self._ends = [(node, node.address(), node.events(follow=True)) for node in (a, b)]
        self._await_arrival(0)

    def pay(self) -> None:
        """Until the payer has finished, and the payee has verified and stored the coin."""
        payment = self._ends[0][0].send(self._ends[1][1], SATS)
        self._await_arrival(1)
        payment.result(WAIT)
        self._ends.reverse()

    @property
    def depth(self) -> int:
        return self._ends[0][0].vtxos()[0].depth

    def _await_arrival(self, end: int) -> None:
        next(event for event in self._ends[end][2] if event.kind == "received")


def _depth(network: Stage) -> Row:
    with (
        network.wallet("a") as a,
        network.wallet("b") as b,
        network.wallet("c") as c,
        network.wallet("d") as d,
    ):
        deep, shallow = _Chain(network, a, b), _Chain(network, c, d)
        for chain, place in ((deep, LATE), (shallow, EARLY)):
            for _ in range(place - AROUND - 1):
                chain.pay()
        pairs = [(timed(deep.pay), timed(shallow.pay)) for _ in range(2 * AROUND + 1)]
        check(deep.depth > 2 * LATE, "the chain was cut short by a refresh")
    late, early = (statistics.median(side) * 1000 for side in zip(*pairs, strict=True))
    return Row("the 200th payment in a chain vs the 10th", late, early, 1.5, " ms", at_most=True)
