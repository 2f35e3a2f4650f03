"""A former owner who publishes a VTXO that they have spent, and tries to take it back."""

from __future__ import annotations

import contextlib
import random

from arknode.actors.scripts import tree_of
from arknode.devnet.chain import BlockRefused, Rejected
from arknode.devnet.operator.records import Vtxo
from arknode.protocol.exit import exit_coin, sweep
from arknode.protocol.tx import Tx
from arknode.sim.run import Run
from arknode.storage.wallet import SCRIPTS

HIDEOUT = b"\x00\x14" + b"\xff" * 20


def publish_spent(run: Run, rng: random.Random, *, paid_on: bool = False) -> Vtxo | None:
    """Have a miner take the whole path of one. With `paid_on`, of one that made a payment."""
    records = run.world.operator.records
    spent = [
        vtxo
        for vtxo in records.vtxos.values()
        if vtxo.spent_by
        and not (vtxo.swept or vtxo.unrolled or records.is_pending(vtxo))
        and (vtxo.ark_txid or not paid_on)
    ]
    if spent:
        vtxo = rng.choice(spent[-6:])
        with contextlib.suppress(BlockRefused):  # A commitment is not in a block.
            run.world.chain.mine_block(list(_unpublished(run, vtxo.outpoint.txid, {}).values()))
            return vtxo
    return None


def try_to_take(run: Run, vtxo: Vtxo) -> None:
    """It works once the exit delay has passed, unless somebody has published the checkpoint."""
    for user in run.users:
        with user.node.process.store.read() as view:
            own = SCRIPTS.get(view, vtxo.script.hex())
        if own:
            lock, signer = own.lock, user.signer
            coin = exit_coin(vtxo.outpoint, vtxo.amount, tree_of(lock), [lock.owner])
            draft = sweep([coin], HIDEOUT, 0)
            signatures = signer.sign(draft.psbt, {lock.owner: lock.key})
            with contextlib.suppress(BlockRefused, Rejected):
                run.world.chain.mine_block([draft.finalize(signatures)])


def _unpublished(run: Run, txid: str, found: dict[str, Tx]) -> dict[str, Tx]:
    """Parents first."""
    records = run.world.operator.records
    if txid in records.txs and txid not in found and not run.world.chain.confirmations(txid):
        tx = records.psbt(txid).finalize()
        for txin in tx.inputs:
            _unpublished(run, txin.outpoint.txid, found)
        found[txid] = tx
    return found
