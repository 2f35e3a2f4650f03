"""Which coins are too small to defend on chain. Anybody can send us any number of those."""

from __future__ import annotations

from itertools import islice

from arknode.actors.policy import Policy
from arknode.actors.rules.inheritance import HOP
from arknode.messages.coins import Vtxo
from arknode.messages.transfer import Finalizing
from arknode.protocol.exit import publishing_fee
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ark_spender, exit_path
from arknode.storage.coins import COINS
from arknode.storage.exits import is_confirmed
from arknode.storage.rotation import FEE_RATE
from arknode.storage.transfers import OPEN_TRANSFERS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

_SWEEP_VBYTES, _STEP_VBYTES = 125, 250
"""Lower bounds: for the final spend, and for publishing one ancestor with its fee child."""
_MOST_SHARERS = 32


def at_stake(view: View, vtxo: Vtxo, policy: Policy) -> dict[Outpoint, int]:
    """The inputs of a signed payment that needs this coin and others, if it is worth publishing.

    Once any of them is swept, the operator can take the rest through their checkpoints.
    """
    txid = ark_spender(view, vtxo.outpoint)
    session = OPEN_TRANSFERS.get(view, txid) if txid and not vtxo.swept else None
    if not (session and isinstance(session.phase, Finalizing) and len(session.plan.inputs) > 1):
        return {}
    inputs = {coin.outpoint: coin.amount for coin in session.plan.inputs}
    if session.plan.packet and sum(inputs.values()) < policy.small_coin:
        return {}  # As with one coin, so few sats do not justify abandoning assets.
    path = (step.tx for id, step in exit_path(view, txid).items() if not is_confirmed(view, id))
    return inputs if publishing_fee(path, _rate(view, policy)) < sum(inputs.values()) else {}


def is_kept_for_assets(view: View, vtxo: Vtxo, policy: Policy) -> bool:
    """Its worth is in assets that an exit would abandon, so it never exits unasked."""
    return (
        bool(vtxo.assets) and vtxo.amount < policy.small_coin and not at_stake(view, vtxo, policy)
    )


def is_negligible(view: View, vtxo: Vtxo, policy: Policy) -> bool:
    """An exit would gain nothing, even if other coins paid for all the ancestry that they share.

    From `small_coin` up no coin is, since a fee rate can fall again.
    """
    if vtxo.amount >= policy.small_coin or vtxo.assets or at_stake(view, vtxo, policy):
        return False
    rate = _rate(view, policy)
    swept = vtxo.amount - _SWEEP_VBYTES * rate
    if swept < TERMS.need(view).dust:
        return True
    sharers = sum(1 for _ in islice(COINS.keys(view, f"{vtxo.outpoint.txid}:"), _MOST_SHARERS))
    return swept * max(1, sharers) <= (HOP if vtxo.preconfirmed else 1) * _STEP_VBYTES * rate


def _rate(view: View, policy: Policy) -> float:
    return float(FEE_RATE.get(view, "") or policy.fallback_fee_rate or 1)
