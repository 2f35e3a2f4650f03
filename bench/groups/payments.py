"""Whole payments over HTTP: their rate beside the SDK's, and their cost deep in a chain."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from arknode import Node
from bench import sdk
from bench.distance import far
from bench.measure import Clock, Row, Spent, note_cpu, spending, timed
from bench.stage import NINETY_DAYS, WAIT, Stage, check, expect, stage

COINS, SATS, PRICE = 16, 1_000_000, 1_000
ROUND_TRIP, WARM_UP = 0.1, 4
EARLY, LATE, AROUND = 10, 200, 7
"""Each figure is the median of the payments that many places either side."""


def run(scratch: Path) -> Iterator[Row]:
    with stage(scratch, "wall", batch_expiry=NINETY_DAYS) as network:
        near = {"one at a time": (1, 5), f"{COINS} at once": (COINS, 10)}
        yield from _rates(network, "near", network.operator_url, near, rounds=5, seconds=0.5)
        with far(network.operator_url, ROUND_TRIP) as url:
            cases = {f"{COINS} at once, {ROUND_TRIP * 1000:.0f} ms away": (COINS, 12)}
            yield from _rates(network, "far", url, cases, rounds=3, seconds=2)
        yield _depth(network)


def _rates(
    network: Stage,
    name: str,
    url: str,
    cases: Mapping[str, tuple[int, float]],
    rounds: int,
    seconds: float,
) -> list[Row]:
    """Each case is how many payments are asked for at once, and its target."""
    with network.wallet(f"{name}-payee") as payee:
        to = payee.address()
    with (
        sdk.running() as peer,
        network.wallet(f"{name}-payer", operator=url) as node,
        ThreadPoolExecutor(COINS) as callers,
    ):
        peer_address = peer("wallet", operatorUrl=url, esploraUrl=network.esplora_url)
        for address in (node.address(), peer_address):
            network.grant(address, SATS, COINS)
        expect(node, COINS * SATS)
        deadline = time.monotonic() + 30
        while peer("available") < COINS * SATS:
            check(time.monotonic() < deadline, "the SDK does not see its coins")

        def ours(count: int) -> int:
            """`send` returns once it is stored, so those that are at once have a thread each."""
            start = callers.map if count > 1 else map
            return len(
                [each.result(WAIT) for each in start(node.send, [to] * count, [PRICE] * count)]
            )

        def theirs(count: int) -> int:
            return len(peer("send", address=to, sats=PRICE, count=count))

        def take_turn(pay: Callable[[int], int], cpu: Clock, count: int) -> Spent:
            with spending(cpu, network.cpu_seconds) as spent:
                until = time.perf_counter() + seconds
                while time.perf_counter() < until:
                    spent.operations += pay(count)
            return spent

        paid, rows = ours(COINS) + theirs(WARM_UP), []
        for case, (count, target) in cases.items():
            sides = (ours, time.process_time), (theirs, lambda: peer("cpuSeconds"))
            turns = [[take_turn(*side, count) for side in sides] for _ in range(rounds)]
            spents = dict(zip(("the node", "the SDK"), zip(*turns, strict=True), strict=True))
            note_cpu(f"a payment, {case}", spents)
            paid += sum(spent.operations for turn in turns for spent in turn)
            rates = (statistics.median(each.rate for each in side) for side in spents.values())
            rows.append(Row(f"payments, {case}, vs the SDK", *rates, target))
    with Node.open(payee.directory) as node:
        expect(node, paid * PRICE)
    return rows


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
