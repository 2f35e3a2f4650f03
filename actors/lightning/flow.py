"""What Lightning swaps bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding
from arknode.actors.flow import Flow
from arknode.actors.lightning import effects, paying, receiving
from arknode.actors.lightning.registry import Registry
from arknode.actors.lightning.swap import Paying, Receiving
from arknode.actors.lightning.template import LockupResolver, LockupTemplate
from arknode.actors.rules.routes import Payments, Place, Route
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import PayRoute
from arknode.messages.chain import Header
from arknode.messages.lightning import LOCKUP, PayQuoted, Quoted, Quoting, Wake
from arknode.messages.pay import Quotes
from arknode.storage.coins import COINS, OUTSIDE_BALANCE, find_custom
from arknode.storage.lightning import LOOKING, REFUND_TIMES, check_unpaid, open_swaps
from arknode.storage.receiver import CONTRACTS
from arknode.storage.txn import View, ordinal


def _by_swap(view: View, paid: Payments, quotes: Quotes | None) -> PayQuoted | None:
    check_unpaid(view, paid[0].script)
    return PayQuoted(quotes.swap) if quotes and quotes.swap else None


def _on_block(turn: Turn, tip: Header) -> None:
    """A refund opens by the chain's time, which no timer follows."""
    for key, actor in REFUND_TIMES.items(turn.txn):
        if key >= ordinal(tip.median_time + 1):
            break
        turn.tell(actor, Wake())


def check_lockups(view: View) -> Iterator[Finding]:
    noted = set[str]()
    for swap in open_swaps(view):
        noted |= {each.outpoint for each in swap.lockups}
        for at in (each.outpoint for each in swap.lockups if not find_custom(view, each.outpoint)):
            yield Finding("unowned", swap.actor, f"its lockup {at} is not kept")
        is_watched = swap.offer and CONTRACTS.has(view, swap.offer.script.hex())
        if not (is_watched or isinstance(swap.phase, Quoting | Quoted)):
            yield Finding("unowned", swap.actor, "its script is not watched")
    for key in OUTSIDE_BALANCE.keys(view):
        custom = coin.vtxo.lock.custom if (coin := COINS.get(view, key)) else None
        if custom and custom.template == LOCKUP and key not in noted:
            yield Finding("unowned", f"vtxo {key}", "it is a lockup of no open swap")


FLOW = Flow(
    actors=lambda policy: [Registry(), Paying(policy), Receiving(policy)],
    handlers=effects.handlers,
    diagrams=(paying.MACHINE.diagram, receiving.MACHINE.diagram),
    on_block=_on_block,
    templates=(LockupTemplate(),),
    exit_resolvers=(LockupResolver(),),
    is_quiet=LOOKING.is_empty,
    checks=(check_lockups,),
    routes=(Route(25, PayRoute.LIGHTNING, Place.ARK, Place.LIGHTNING, _by_swap),),
)
