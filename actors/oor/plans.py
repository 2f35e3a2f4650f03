"""The ancestry that a plan's transactions add once they are signed."""

from __future__ import annotations

from collections.abc import Sequence

from arknode.actors.books import transfers
from arknode.messages.coins import Provenance
from arknode.messages.transfer import Plan
from arknode.protocol.ancestry import Ancestor, Role, descend
from arknode.protocol.closure import Closure
from arknode.protocol.tx import Tx
from arknode.protocol.vtxo_script import closures
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.txn import View


def provenance(view: View, plan: Plan, ark_tx: Tx, checkpoints: Sequence[Tx]) -> Provenance:
    above: dict[str, Ancestor] = {}
    for spend, tx in zip(transfers.spends(plan), checkpoints, strict=True):
        parent = {spend.outpoint.txid: ANCESTORS.need(view, spend.outpoint.txid).ancestor}
        delays = (closure.delay for closure in closures(spend.tree) if closure.delay)
        soonest = min(delays, key=lambda delay: delay.approx_seconds, default=None)
        above[tx.txid] = descend(tx, Role.CHECKPOINT, parent, soonest)
    delay = Closure.decode(plan.checkpoint_script).delay
    return Provenance({**above, ark_tx.txid: descend(ark_tx, Role.ARK, above, delay)}, {})
