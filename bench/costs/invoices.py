"""What open invoices cost a node: python -m bench.costs.invoices [COUNT]"""

import contextlib
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from arknode.sim.wallet import SimNode
from arknode.sim.world import World

REPEATS = 20


def requests(node: SimNode) -> list[int]:
    return [transport.requests.total() for transport in node.process.transports]


@contextlib.contextmanager
def measured(name: str, node: SimNode, times: int = 1) -> Iterator[None]:
    """The devnet's side is in the time."""
    before, start = requests(node), time.process_time()
    yield
    spent = time.process_time() - start
    each = [f"{(new - old) / times:.1f}" for old, new in zip(before, requests(node), strict=True)]
    asked = f"{each[0]} to the operator, {each[1]} to the explorer"
    print(f"  {name}: {spent / times * 1000:.1f} ms of CPU; requests: {asked}", flush=True)


def main(count: int, onchain: bool | None) -> None:
    with tempfile.TemporaryDirectory() as scratch, World(Path(scratch)) as world:
        payer, shop = world.wallet("payer"), world.wallet("shop")
        payer.grant(*[2_000] * REPEATS)
        print(f"{count} invoices{', each with an on-chain address' if onchain else ''}")
        create = partial(shop.invoices.create, 1_000, expires="1h", onchain=onchain)
        with measured("create", shop, count):
            made = [create(key=f"o-{n}") for n in range(count)]
        world.run(5)
        shop.close()
        start = time.process_time()
        shop = world.wallet("shop")
        print(f"  open, subscribe and catch up: {(time.process_time() - start) * 1000:.0f} ms")
        with measured("block", shop, REPEATS):
            for _ in range(REPEATS):
                world.chain.mine()
                world.run(30)
        with measured("payment", shop, REPEATS):
            for invoice in made[-REPEATS:]:
                payer.pay(invoice.uri).result()
                assert shop.invoices.wait(invoice.id, 60).status == "paid"
        with measured("a page of 50", shop):
            shop.invoices.list(limit=50)
        with measured("all expire", shop):
            world.advance(3_600)
            world.run(10)
        assert not shop.invoices.list(status="open")


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (100, 10_000)):
        main(count, None)
    main(count, True)
