"""What an exit of every coin and lockup would need on chain, priced as a quote prices it.

A small wallet is priced when asked. A larger one is priced by a worker, the more rarely the larger
it is, so that no payment, block or health check costs more as the wallet grows.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import islice

from arknode.actors.exit.pricing import Pricing
from arknode.actors.exit.rates import last_known
from arknode.actors.exit.standard import StandardResolver
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import Resolvers
from arknode.actors.rules.worth import at_stake, is_kept_for_assets
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Vtxo
from arknode.messages.exit import MeasureReserve, Reserve, Target
from arknode.storage.actions import SEQUENCES
from arknode.storage.ancestry import ark_spender
from arknode.storage.coins import VTXOS
from arknode.storage.exits import RESERVE, find_job
from arknode.storage.lightning import owed_lockups
from arknode.storage.runtime import FLIGHTS
from arknode.storage.txn import View
from arknode.storage.wallet import TIP, tip_height

PRICED_AT_ONCE = 50
MOST_PRICED = 2_000
"""They come in the order of their txids, so this many are a fair sample of any more."""
PRICED_PER_BLOCK = 100


def needed(view: View, policy: Policy) -> tuple[int, float]:
    """Sats, and the fee rate that they are for."""
    rate, stored = min(last_known(view), policy.max_fee_rate), RESERVE.get(view)
    if stored and _is_large(view):
        return math.ceil(stored.sats * rate / stored.rate), rate
    return _price(view, rate, PRICED_AT_ONCE, policy), rate


def kept(view: View, policy: Policy) -> int:
    """Whoever switches automatic exits off funds each exit when they ask for it."""
    return needed(view, policy)[0] if policy.automatic_exit else 0


def is_stale(view: View) -> bool:
    if not _is_large(view):
        return False
    if (stored := RESERVE.get(view)) is None:
        return True
    changed = (stored.events, stored.rate) != (SEQUENCES.get(view, "event"), last_known(view))
    return changed and tip_height(view) >= stored.good_until


def ask_for_measure(turn: Turn) -> None:
    if stored := RESERVE.get(turn.txn):
        RESERVE.put(turn.txn, "", replace(stored, good_until=tip_height(turn.txn) + 1))
    if not is_measuring(turn.txn):
        turn.effect(MeasureReserve())


def is_measuring(view: View) -> bool:
    return any(flight.effect == MeasureReserve.__name__ for flight in FLIGHTS.values(view))


def measure(view: View, policy: Policy) -> Reserve:
    rate, count = last_known(view), VTXOS.count(view)
    priced = min(count, MOST_PRICED)
    sats = _price(view, rate, priced, policy) * count // max(1, priced)
    good_until = tip_height(view) + priced // PRICED_PER_BLOCK
    return Reserve(sats, rate, SEQUENCES.get(view, "event"), good_until)


def _is_large(view: View) -> bool:
    return any(islice(VTXOS.keys(view), PRICED_AT_ONCE, None))


def _price(view: View, rate: float, most: int, policy: Policy) -> int:
    resolvers = Resolvers()
    resolvers.add([StandardResolver()])
    pricing = Pricing(view, b"", rate, resolvers)
    vtxos = [coin.vtxo for coin in islice(VTXOS.values(view), most)]
    pricing.add(Target(vtxo.outpoint) for vtxo in vtxos if _may_exit(view, vtxo, policy))
    for vtxo in vtxos:
        if inputs := at_stake(view, vtxo, policy):
            pricing.add_path(ark_spender(view, vtxo.outpoint), sum(inputs.values()))
    for lockup in (vtxo for vtxo in owed_lockups(view) if _may_exit(view, vtxo, policy)):
        # Once a spend of it is signed, the way out is through that.
        pricing.add_path(ark_spender(view, lockup.outpoint) or lockup.outpoint.txid, lockup.amount)
    return pricing.fee_coins_needed


def _may_exit(view: View, vtxo: Vtxo, policy: Policy) -> bool:
    """`Pricing` counts the jobs that are under way by itself. A swept coin needs a round."""
    job = find_job(view, vtxo.outpoint)
    expired = 0 < vtxo.expires_at <= TIP.need(view).header.median_time
    lapsed = vtxo.swept or (expired and vtxo.called_swept)
    stays = lapsed or is_kept_for_assets(view, vtxo, policy)
    return not stays and (job is None or job.retriable or not job.vetted)
