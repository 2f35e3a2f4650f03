"""What looking inside costs with 100,000 VTXOs: `python -m bench.dump`."""

from __future__ import annotations

import hashlib
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from arknode.messages.codec import encode
from arknode.messages.coins import Expired, Live
from arknode.messages.runtime import Flight, Lane, Timer, Trace
from arknode.messages.vtxo import WAKE, Tick, vtxo_address
from arknode.protocol.outpoint import Outpoint
from arknode.sim.world import World
from arknode.storage import runtime as tables
from arknode.storage import traces
from arknode.storage.coins import VTXOS, reindex
from arknode.storage.txn import Txn, ordinal

COINS = 100_000


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, World(Path(directory)) as world:
        node = world.wallet("large")
        node.grant(10_000)
        payment = node.send(node.address(new=True), 5_000).result()
        with node.process.store.write() as txn:
            _fill(txn, Outpoint(payment.outputs[0]))
            _report("noting a live effect", lambda: _note_flight(txn), 10_000)
        _report("first page", node.dump)
        _report("middle page", lambda: node.dump(after="vtxo/8"))
        _report("one state", lambda: node.dump(state="expired"))
        _report("web page", node.dump_html)
        _report("trace", lambda: node.trace(payment.id), 100)
        tracemalloc.start()
        node.dump()
        print(f"memory for a page: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")


def _fill(txn: Txn, outpoint: Outpoint) -> None:
    """Copies of one real coin, of which one in a thousand has expired; and a full trace table."""
    model = VTXOS.need(txn, outpoint)
    for number in range(COINS - VTXOS.count(txn)):
        copy = Outpoint.of(hashlib.sha256(b"%d" % number).hexdigest(), 0)
        vtxo = replace(model.vtxo, outpoint=copy, expires_at=model.vtxo.expires_at + number)
        coin = replace(model, vtxo=vtxo, state=Live() if number % 1000 else Expired())
        VTXOS.put(txn, copy, coin)
        reindex(txn, None, coin)
        tables.set_timer(txn, vtxo_address(copy), WAKE, Timer(number, vtxo.expires_at, Tick()))
    for number in range(traces.KEPT - traces.TURNS.count(txn)):
        cause = f"operation {number // 20}"
        trace = Trace(cause, 0, 1, "", "wallet", "Submit", "-", "-")
        traces.file(txn, [(cause, COINS + number, encode(trace))])


def _note_flight(txn: Txn) -> None:
    tables.FLIGHTS.put(txn, ordinal(1), Flight(1, "round/1", "Listen", Lane.BATCH, "id", 0.0))
    tables.FLIGHTS.delete(txn, ordinal(1))


def _report(name: str, call: Callable[[], object], times: int = 1) -> None:
    seconds = min(timeit.repeat(call, timer=time.process_time, number=times, repeat=3)) / times
    print(f"{name}: {seconds * 1000:.3g} ms")


if __name__ == "__main__":
    main()
