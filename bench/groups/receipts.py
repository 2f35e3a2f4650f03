"""A burst of payments to one listening wallet, each from a coin and a transaction of its own."""

from __future__ import annotations

import contextlib
import os
import statistics
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.delay import Delay
from arknode.protocol.offchain import build_transfer
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import default_tree
from bench import sdk
from bench.measure import Clock, Row, Spent, note_cpu, spending
from bench.stage import NINETY_DAYS, WAIT, Stage, check, expect, stage

SATS = 1_000


def run(scratch: Path, count: int = 1_000) -> list[Row]:
    """Each burst has a new operator. The SDK has only one, which takes it most of a minute."""
    bursts: dict[str, list[Spent]] = {"the node": [], "the SDK": []}
    for number, receive in enumerate((_ours, _theirs, _ours, _ours)):
        with stage(scratch / str(number), "wall", batch_expiry=NINETY_DAYS) as network:
            bursts["the node" if receive is _ours else "the SDK"].append(receive(network, count))
    note_cpu("a receipt", bursts)
    ours, theirs = (statistics.median(each.rate for each in side) for side in bursts.values())
    return [Row(f"receipts credited in a burst of {count:,}, vs the SDK", ours, theirs, 2)]


def _ours(network: Stage, count: int) -> Spent:
    """Until each is verified, on disk and announced."""
    with network.wallet("payee") as node:
        network.call(_submit, node.address(), count)
        node.sync(WAIT)
        received = (event for event in node.events(follow=True) if event.kind == "received")
        with _burst(network, time.process_time) as spent:
            spent.operations = len({event.outpoints for event in islice(received, count)})
        check(spent.operations == count, "a receipt was announced twice")
        expect(node, count * SATS)
    return spent


def _theirs(network: Stage, count: int) -> Spent:
    """Until its store lists each. It tells its host much later, which is not waited for."""
    with sdk.running() as peer:
        address = peer("wallet", operatorUrl=network.operator_url, esploraUrl=network.esplora_url)
        peer("listen")
        network.call(_submit, address, count)
        with _burst(network, lambda: peer("cpuSeconds")) as spent:
            held = peer("stored", count=count, seconds=WAIT)
            spent.operations = count
        check(held == count * SATS, f"the SDK holds {held} sat, not {count * SATS}")
    return spent


@contextlib.contextmanager
def _burst(network: Stage, cpu: Clock) -> Iterator[Spent]:
    """From the moment at which the operator has finalized the last payment."""
    with spending(cpu, network.cpu_seconds) as spent:
        finalizing = network.call(_finalize)
        yield spent
    spent.seconds -= finalizing.seconds
    spent.operator_cpu -= finalizing.cpu


_unfinished: list[tuple[str, list[str]]] = []
"""In the operator's process: each payment's id, and its signed checkpoints."""


def _submit(devnet: Any, address: str, count: int) -> None:
    """The payers' side is done beforehand, so that only the payee is timed."""
    operator, payee = devnet.operator, ArkAddress.decode(address)
    payments = operator._payments
    secrets = {schnorr.xonly_key(secret): secret for secret in map(os.urandom, [32] * count)}
    delay = Delay.from_api(operator.settings.exit_delay)
    trees = [default_tree(key, payee.signer, delay) for key in secrets]
    coins = operator.grant([TxOut(SATS, tree.output_script) for tree in trees])

    def sign(key: bytes, digest: bytes) -> bytes:
        return schnorr.sign(secrets[key], digest)

    for key, tree, coin in zip(secrets, trees, coins, strict=True):
        spends, paid = [Spend.collaborative(coin.outpoint, SATS, tree)], TxOut(SATS, payee.script)
        built = build_transfer(spends, [paid], payments.context.checkpoint_script)
        payments.accept(built.ark_tx.signed([key], sign), built.checkpoints)
        cosigned = operator.records.psbt(built.checkpoints[0].txid)
        _unfinished.append((built.txid, [cosigned.signed([key], sign).to_base64()]))


def _finalize(devnet: Any) -> Spent:
    """The operator serves nothing meanwhile, so all its events leave together."""
    with spending(time.process_time, time.process_time) as spent:
        for txid, checkpoints in _unfinished:
            devnet.operator._payments.finalize(txid, checkpoints)
    return spent
