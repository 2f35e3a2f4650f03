"""What the on-chain wallet brings to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.onchain import effects
from arknode.actors.onchain.actor import Onchain
from arknode.actors.rules.mirroring import Stake, has_key, pays
from arknode.actors.rules.routes import Payments, Place, Route
from arknode.messages.actions import Action, PayRoute
from arknode.messages.onchain import ONCHAIN, Order, Phase, SendAll, SpendOnchain
from arknode.messages.pay import Quotes
from arknode.messages.runtime import Job
from arknode.protocol.tx import Tx
from arknode.storage import onchain
from arknode.storage.txn import View


def _knows(view: View, action: Action) -> bool:
    paid = (action.id in spend.batched for spend in onchain.SPENDS.values(view))
    return onchain.SPENDS.has(view, action.id) or any(paid)


def _will_book(view: View, txid: str) -> bool:
    spend = onchain.spend_with_version(view, txid)
    return spend is not None and spend.phase is not Phase.DROPPED


def _stake(view: View, job: Job) -> Stake | None:
    """Only a payment's first way out counts: an exit may be waiting for a repeat or a bump."""
    for raw in job.effect.txs if isinstance(job.effect, SendAll) else ():
        spend = onchain.spend_with(view, Tx.parse(raw).txid)
        if spend is None or spend.promoted or spend.order.lifts or not pays(view, spend.action):
            continue
        if not (spend.cancels or (spend.versions and has_key(view, spend.action))):
            return Stake.PAYMENT
    return None


def check_spends(view: View) -> Iterator[Finding]:
    spends = list(onchain.SPENDS.values(view))
    yield from compare(view, onchain.IN_PHASE, {f"{s.phase} {s.action}": "" for s in spends})
    yield from compare(view, onchain.SPEND_OF, {id: s.action for s in spends for id in s.txids})


def _route(view: View, paid: Payments, quotes: Quotes | None) -> SpendOnchain | None:
    rate = quotes.fee_rate if quotes else None
    return None if rate is None else SpendOnchain(Order(paid), rate)


FLOW = Flow(
    actors=lambda policy: [Onchain(policy)],
    handlers=effects.handlers,
    knows={ONCHAIN: _knows},
    will_book=_will_book,
    stake=_stake,
    routes=(Route(50, PayRoute.ONCHAIN, Place.CHAIN, Place.CHAIN, _route),),
    checks=(check_spends,),
)
