"""The exit policy of the wallet's own VTXOs."""

from __future__ import annotations

from arknode.actors.rules.exit_policy import ExitResolver, Sweepable
from arknode.actors.scripts import tree_of
from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.exit import STANDARD, Target
from arknode.protocol.exit import exit_coin
from arknode.storage.coins import VTXOS
from arknode.storage.txn import View


class StandardResolver(ExitResolver):
    kinds = (STANDARD,)

    def resolve(self, view: View, target: Target) -> Sweepable:
        if target.reference:
            raise InvalidInput("the standard exit policy takes no reference")
        coin = VTXOS.get(view, target.outpoint)
        if coin is None:
            raise NotFound(f"the wallet has no unspent VTXO {target.outpoint}")
        lock = coin.vtxo.lock
        spend = exit_coin(target.outpoint, coin.vtxo.amount, tree_of(lock), [lock.owner])
        return Sweepable(spend, {lock.owner: lock.key})
