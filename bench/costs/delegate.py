"""A delegate with many requests: python -m bench.costs.delegate [WAITING [DUE [FEE]]]"""

import gc
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from arknode.devnet import wire
from arknode.protocol import schnorr
from arknode.protocol.delegation import DelegateInfo, build_request
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import default_tree
from arknode.sim.delegate import SimDelegate
from arknode.sim.world import World

AMOUNT, DAY, GROUP = 10_000, 86_400, 500


def sign(secret: bytes, key: bytes, digest: bytes) -> bytes:
    return schnorr.sign(secret, digest)


def bodies(world: World, delegate: SimDelegate, owners: range, valid_at: int) -> Iterator[bytes]:
    """A request from each owner, for a real coin under a key of its own."""
    terms = delegate.process.env.operator.terms()
    info = DelegateInfo.from_json(delegate.service.handle("GET", "/v1/delegate/info", b"")[1])
    fee = [*filter(None, [info.fee_output(terms.network, terms.signers, terms.dust)])]
    for start in range(0, len(owners), GROUP):
        secrets = [(number + 1).to_bytes(32, "big") for number in owners[start : start + GROUP]]
        keys = [schnorr.xonly_key(secret) for secret in secrets]
        trees = [default_tree(key, terms.signer, terms.exit_delay, info.key[1:]) for key in keys]
        gifts = [TxOut(AMOUNT, tree.output_script) for tree in trees]
        coins = world.operator.grant(gifts, per_leaf=100)
        for secret, key, tree, coin in zip(secrets, keys, trees, coins, strict=True):
            spends = [Spend.collaborative(coin.outpoint, AMOUNT, tree)]
            outputs = [*fee, TxOut(AMOUNT - info.fee, tree.output_script)]
            request = build_request(
                spends, outputs, info.key, valid_at, terms.forfeit_script, terms.dust
            )
            yield json.dumps(request.signed([key], partial(sign, secret)).to_json()).encode()


def post(delegate: SimDelegate, requests: list[bytes]) -> float:
    start = time.process_time()
    for body in requests:
        response = delegate.handle(wire.Request("POST", "/v1/delegate", body=body))
        assert response.status == 200, response.body
    return time.process_time() - start


def report_memory(world: World, delegate: SimDelegate, held: int) -> None:
    """Of a start, and of a whole look over the requests. The devnet's answers are in it."""
    delegate.kill()
    gc.collect()
    tracemalloc.start()
    delegate.restart()
    world.run(held / 16 + 10)
    gc.collect()
    kept, peak = (size / 2**20 for size in tracemalloc.get_traced_memory())
    tracemalloc.stop()
    print(f"{held} waiting: {kept:.1f} MB of heap kept, {peak:.1f} MB at the peak", flush=True)


def main(waiting: int = 10_000, due: int = 1_000, fee: int = 0) -> None:
    with tempfile.TemporaryDirectory() as scratch, World(Path(scratch)) as world:
        delegate, soon = world.delegate(fee=fee), int(world.now) + DAY
        spent = post(delegate, list(bodies(world, delegate, range(due), soon)))
        report_memory(world, delegate, due)
        spent += post(delegate, list(bodies(world, delegate, range(due, waiting), soon + DAY)))
        report_memory(world, delegate, waiting)
        print(f"taking a request: {spent / waiting * 1000:.1f} ms of CPU", flush=True)

        world.devnet.configure(operator_limit=100)
        world.advance(soon - world.now - 1)
        before, start = set(world.operator.records.batches), time.process_time()
        status = delegate.node.delegate_server.status
        while status().requests["renewed"] < due and world.now < soon + DAY:
            world.run(5)
        ran = [batch for id, batch in world.operator.records.batches.items() if id not in before]
        failed = sum(bool(batch.failure) for batch in ran)
        print(
            f"{status().requests['renewed']} of {due} renewed in {world.now - soon:.0f} simulated"
            f" s and {time.process_time() - start:.1f} s of CPU:"
            f" {len(ran)} batches, {failed} failed"
        )
        assert status().requests["renewed"] == due and not failed
        traffic = world.devnet.operator_traffic
        print(f"the operator said 'slow down' {traffic.refused.total()} times")
        world.run(600)
        print(f"fees received: {delegate.node.balance().total} of {fee * due} sat")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
