"""What the on-chain wallet brings to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.onchain import effects
from arknode.actors.onchain.actor import Onchain
from arknode.messages.actions import Action
from arknode.messages.onchain import ONCHAIN, Phase
from arknode.storage import onchain
from arknode.storage.txn import View


def _knows(view: View, action: Action) -> bool:
    paid = (action.id in spend.batched for spend in onchain.SPENDS.values(view))
    return onchain.SPENDS.has(view, action.id) or any(paid)


def _will_book(view: View, txid: str) -> bool:
    spend = onchain.spend_with_version(view, txid)
    return spend is not None and spend.phase is not Phase.DROPPED


def check_spends(view: View) -> Iterator[Finding]:
    spends = list(onchain.SPENDS.values(view))
    yield from compare(view, onchain.IN_PHASE, {f"{s.phase} {s.action}": "" for s in spends})
    yield from compare(view, onchain.SPEND_OF, {id: s.action for s in spends for id in s.txids})


FLOW = Flow(
    actors=lambda policy: [Onchain(policy)],
    handlers=effects.handlers,
    knows={ONCHAIN: _knows},
    will_book=_will_book,
    checks=(check_spends,),
)
