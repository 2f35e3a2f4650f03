"""Which coins are too small to defend on chain. Anybody can send us any number of those."""

from __future__ import annotations

from itertools import islice

from arknode.actors.policy import Policy
from arknode.actors.rules.inheritance import HOP
from arknode.messages.coins import Vtxo
from arknode.storage.coins import COINS
from arknode.storage.rotation import FEE_RATE
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

_SWEEP_VBYTES, _STEP_VBYTES = 125, 250
"""Lower bounds: for the final spend, and for publishing one ancestor with its fee child."""
_MOST_SHARERS = 32


def is_kept_for_assets(vtxo: Vtxo, policy: Policy) -> bool:
    """Its worth is in assets that an exit would abandon, so it never exits unasked."""
    return bool(vtxo.assets) and vtxo.amount < policy.small_coin


def is_negligible(view: View, vtxo: Vtxo, policy: Policy) -> bool:
    """An exit would gain nothing, even if other coins paid for all the ancestry that they share.

    From `small_coin` up no coin is, since a fee rate can fall again.
    """
    if vtxo.amount >= policy.small_coin or vtxo.assets:
        return False
    rate = float(FEE_RATE.get(view, "") or policy.fallback_fee_rate or 1)
    swept = vtxo.amount - _SWEEP_VBYTES * rate
    if swept < TERMS.need(view).dust:
        return True
    sharers = sum(1 for _ in islice(COINS.keys(view, f"{vtxo.outpoint.txid}:"), _MOST_SHARERS))
    return swept * max(1, sharers) <= (HOP if vtxo.preconfirmed else 1) * _STEP_VBYTES * rate
