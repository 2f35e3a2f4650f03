"""What the VTXOs bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.vtxo.actor import VtxoActor
from arknode.actors.vtxo.diagram import DIAGRAM
from arknode.storage import coins
from arknode.storage.balance import BY_CATEGORY, Category
from arknode.storage.txn import View


def check_keys(view: View) -> Iterator[Finding]:
    held = (coin.vtxo for coin in coins.VTXOS.values(view))
    expected = {f"{v.lock.key.epoch} {v.lock.signer.hex()} {v.outpoint}": "" for v in held}
    return compare(view, coins.BY_KEY, expected)


FLOW = Flow(
    actors=lambda policy: [VtxoActor(policy)],
    diagram=DIAGRAM,
    is_quiet=lambda view: BY_CATEGORY.is_empty(view, f"{Category.ASKING} "),
    checks=(check_keys,),
)
