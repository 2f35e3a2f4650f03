"""What delegating brings to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.delegation import effects, inquiry, renewal_machine, request_machine
from arknode.actors.delegation.keeper import Keeper
from arknode.actors.delegation.renewal import RenewalActor
from arknode.actors.delegation.request import RequestActor
from arknode.actors.flow import Flow
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action
from arknode.messages.chain import Header
from arknode.messages.delegation import DELEGATION, CoinChanged, TermsChanged
from arknode.messages.disputes import DisputeCause
from arknode.messages.vtxo import Engage, ForfeitRequest, ReserveForfeit, ReserveSpend, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS
from arknode.storage.balance import Category
from arknode.storage.coins import VTXOS, coins_in
from arknode.storage.delegate_keys import KEY_IN_USE
from arknode.storage.delegation import (
    AT_WORK,
    COVERS,
    MANDATES,
    NAMED_IN,
    WAITING,
    delegating,
)
from arknode.storage.runtime import MAIL, STATES
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

_HOLDS = (Engage, ForfeitRequest, ReserveForfeit, ReserveSpend)
"""An operation that has taken a coin may yet fail, so its request stands until the coin is gone."""


def _on_coin(turn: Turn, outpoint: Outpoint, event: VtxoEvent) -> None:
    if isinstance(event, _HOLDS) or not STATES.has(turn.txn, DELEGATION):
        return
    if KEY_IN_USE.has(turn.txn, "") or not NAMED_IN.is_empty(turn.txn, f"{outpoint} "):
        turn.tell(DELEGATION, CoinChanged(outpoint))


def _has_new_terms(view: View) -> bool:
    state = delegating(view)
    return state.delegate is not None and state.terms != TERMS.need(view)


def _on_block(turn: Turn, header: Header) -> None:
    if _has_new_terms(turn.txn):
        turn.tell(DELEGATION, TermsChanged())


def _closer(view: View) -> str:
    """Change that is left undelegated would cut short the time that the wallet may stay off."""
    if not STATES.has(view, DELEGATION):
        return ""
    state = delegating(view)
    is_moving = any(not ACTIONS.need(view, id).parked for id in state.moves)
    is_at_work = not AT_WORK.is_empty(view) or (state.hurried and state.asking)
    is_waiting = any(not row.not_before for row in WAITING.values(view))
    has_mail = any(mail.to == DELEGATION for mail in MAIL.values(view))
    is_busy = is_moving or is_at_work or is_waiting or has_mail or _has_new_terms(view)
    return DELEGATION if is_busy else ""


def _returning(view: View, action: Action) -> int:
    is_move = action.id in delegating(view).moves and not action.request
    coin = VTXOS.get(view, action.inputs[0]) if is_move else None
    return coin.vtxo.amount if coin else 0


def _awaited(view: View) -> int:
    """Coins that seem to be in the delegate's batch."""
    held = (coin.vtxo for coin in coins_in(view, Category.HELD) if coin.vtxo.lock.delegate)
    return sum(vtxo.amount for vtxo in held if vtxo.dispute.cause is DisputeCause.CALLED_SPENT)


def check_requests(view: View) -> Iterator[Finding]:
    named = {f"{at} {id}": "" for id, mandate in MANDATES.items(view) for at in mandate.outpoints}
    yield from compare(view, NAMED_IN, named)
    for key, cover in COVERS.items(view):
        if cover.request and f"{key} {cover.request}" not in named:
            yield Finding("index_mismatch", f"{COVERS.name} {key}", "its request is gone")


FLOW = Flow(
    actors=lambda policy: [
        Keeper(policy),
        RequestActor(),
        inquiry.InquiryActor(policy),
        RenewalActor(policy),
    ],
    handlers=effects.handlers,
    diagrams=(request_machine.MACHINE.diagram, renewal_machine.MACHINE.diagram),
    on_block=_on_block,
    on_coin=_on_coin,
    may_book=inquiry.may_book,
    withholds=inquiry.withholds,
    returning=_returning,
    awaited=_awaited,
    is_quiet=lambda view: AT_WORK.is_empty(view) and not delegating(view).asking,
    closer=_closer,
    checks=(check_requests,),
)
