"""Who can still need a stored transaction, other than its stored children."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.flow import Flows
from arknode.actors.policy import Policy
from arknode.actors.rules.finality import is_final
from arknode.messages.coins import Forfeited
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS, CLAIMS, OPEN
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.coins import ENDED_VTXOS, VTXOS
from arknode.storage.txn import View
from arknode.storage.wallet import TIP


class Needs:
    """Good for one turn."""

    def __init__(self, view: View, policy: Policy, flows: Flows) -> None:
        self._view, self._policy, self._flows = view, policy, flows
        self._tip = TIP.need(view).header.block
        self._in_use = {outpoint.txid for outpoint in _in_use(view)}
        self._in_use.update(txid for flow in flows for txid in flow.needed(view))

    def __contains__(self, txid: str) -> bool:
        view = self._view
        return (
            txid in self._in_use
            or any(not table.is_empty(view, f"{txid}:") for table in (VTXOS, CLAIMS))
            or any(flow.keeps(view, txid) for flow in self._flows)
            or self._can_return(txid)
        )

    def _can_return(self, txid: str) -> bool:
        """A reorg gives back a forfeited coin, which must then be able to exit."""
        states = (coin.state for coin in ENDED_VTXOS.values(self._view, f"{txid}:"))
        ids = {state.commitment for state in states if isinstance(state, Forfeited)}
        batches = (COMMITMENTS.get(self._view, id) for id in ids)
        return any(each and not is_final(each.block, self._tip, self._policy) for each in batches)


def _in_use(view: View) -> Iterator[Outpoint]:
    for id in OPEN.keys(view):
        action = ACTIONS.need(view, id)
        yield from (*action.inputs, *action.outputs)
