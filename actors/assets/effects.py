"""Looking an asset up.

Its id is the hash of the transaction that issued it, so that transaction's metadata needs no trust.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace

from arknode.actors.assets.port import AssetIndex
from arknode.actors.effects.environment import Environment
from arknode.actors.runtime.outbox import Emit
from arknode.messages.assets import AssetDetails, LookUpAsset
from arknode.messages.errors import ArknodeError, NotFound, Refused
from arknode.protocol.asset_metadata import Metadata
from arknode.protocol.assets import issuance_of
from arknode.protocol.errors import ProtocolError
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import ancestor


def look_up(env: Environment, effect: LookUpAsset, _: Emit) -> AssetDetails:
    asset, issued = effect.asset, None
    with contextlib.suppress(ProtocolError):
        issued = (tx := _transaction(env, asset[:64])) and issuance_of(tx, asset)
    try:
        listed = env.operator.extension(AssetIndex).details(asset)
    except ArknodeError as error:
        if not issued and isinstance(error, Refused):
            raise NotFound(f"the operator knows no asset {asset}") from None
        if not issued:
            raise
        listed = AssetDetails(asset)
    if not issued:
        return listed
    return replace(listed, metadata=Metadata.of(issued.metadata), verified=True)


def _transaction(env: Environment, txid: str) -> Tx | None:
    with env.store.read() as view:
        if known := ancestor(view, txid):
            return known.tx
    with contextlib.suppress(Refused):  # A private indexer shows it only to its owners.
        if psbt := env.operator.virtual_txs([txid]).get(txid):
            return psbt.tx
    return None
