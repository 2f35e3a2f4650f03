"""What we take from the indexer's row for a coin that we hold.

None of it is proof, and none of it moves a deadline. It is how the operator will price and judge
the coin in a round.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.messages.coins import Assets, Vtxo
from arknode.messages.errors import Refused
from arknode.messages.notes import is_note
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.vtxo import Amend
from arknode.protocol.fees import FeeInput


def as_listed(vtxo: Vtxo, row: IndexedVtxo) -> Vtxo:
    """A row takes no asset away: an event may leave them out, and a refresh would burn them."""
    return replace(
        vtxo,
        called_swept=vtxo.called_swept or row.swept,
        listed_birth=row.created_at,
        listed_expiry=row.expires_at,
        assets=at_least(vtxo.assets, row.assets),
    )


def at_least(known: Assets, listed: Assets) -> Assets:
    """The operator lets a coin move only with all that it lists, though the rest is never shown."""
    return known if any(dict(listed).get(asset, 0) < units for asset, units in known) else listed


def amendment(vtxo: Vtxo) -> Amend:
    return Amend(
        called_swept=vtxo.called_swept,
        listed_birth=vtxo.listed_birth,
        listed_expiry=vtxo.listed_expiry,
        assets=vtxo.assets,
    )


def is_outdated(vtxo: Vtxo, row: IndexedVtxo, terms: Terms) -> bool:
    """Dates count only where fees depend on them, to spare a write for each payment's change."""
    listed = as_listed(vtxo, row)
    if terms.fees.reads("birth", "expiry"):
        return listed != vtxo
    return (listed.called_swept, listed.assets) != (vtxo.called_swept, vtxo.assets)


def fee_input(vtxo: Vtxo) -> FeeInput:
    """Until the indexer has given its dates, ours stand in."""
    swept = vtxo.swept or vtxo.called_swept
    return FeeInput(
        vtxo.amount,
        vtxo.listed_expiry or vtxo.expires_at,
        vtxo.listed_birth or vtxo.created_at,
        "recoverable" if swept else "note" if is_note(vtxo.lock) else "vtxo",
    )


def carries_assets(vtxo: Vtxo) -> Refused:
    message = f"VTXO {vtxo.outpoint} carries assets, and this would lose them"
    return Refused(f"{message}; a refresh keeps them, and frees any spare sats", "carries_assets")
