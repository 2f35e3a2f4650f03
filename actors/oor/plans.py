"""A plan's transactions, and the ancestry that they add once signed."""

from __future__ import annotations

from arknode.messages.coins import Provenance
from arknode.messages.transfer import Plan, Signed
from arknode.protocol.ancestry import Ancestor, Role, descend
from arknode.protocol.closure import Closure
from arknode.protocol.psbt import Psbt
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.txn import View


def provenance(view: View, plan: Plan, signed: Signed) -> Provenance:
    checkpoints: dict[str, Ancestor] = {}
    for coin, raw in zip(plan.inputs, signed.checkpoints, strict=True):
        tx, txid = Psbt.parse(raw).finalize(), coin.outpoint.txid
        parent = {txid: ANCESTORS.need(view, txid).ancestor}
        checkpoints[tx.txid] = descend(tx, Role.CHECKPOINT, parent, coin.lock.delay)
    tx, delay = Psbt.parse(signed.ark_tx).finalize(), Closure.decode(plan.checkpoint_script).delay
    return Provenance({**checkpoints, tx.txid: descend(tx, Role.ARK, checkpoints, delay)}, {})
