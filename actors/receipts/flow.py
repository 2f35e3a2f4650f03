"""What receipts bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.receipts import following
from arknode.actors.receipts.actor import OWNERS, Receipts
from arknode.actors.receipts.settler import Settler
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action
from arknode.messages.chain import Header
from arknode.messages.codec import Record, decode
from arknode.messages.receipts import Judge
from arknode.messages.scanner import TxNews
from arknode.messages.vtxo import (
    RECEIPTS,
    Admit,
    Engage,
    ForfeitRequest,
    Release,
    ReserveForfeit,
    ReserveSpend,
    VtxoEvent,
)
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import find_coin
from arknode.storage.receipts import CARRIERS, CARRIERS_DUE, SOURCES
from arknode.storage.runtime import MAIL
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import EVENTUALITIES

_IDLE = (Admit, Engage, ForfeitRequest, Release, ReserveForfeit, ReserveSpend)
"""What happens to a coin and changes no finality."""


def _knows(view: View, receipt: Action) -> bool:
    """A commitment under its coin is watched, or the news of one is on its way."""
    coin = find_coin(view, receipt.outputs[0]) if receipt.outputs else None
    mail = (decode(each.body, Record) for each in MAIL.values(view) if each.to in OWNERS)
    followed = {news.txid for news in mail if isinstance(news, TxNews)}
    followed |= {watch.txid for watch in EVENTUALITIES.values(view) if watch.owner in OWNERS}
    return bool(coin and followed.intersection(coin.vtxo.commitments))


def _on_block(turn: Turn, header: Header) -> None:
    if any(following.due(turn.txn, turn.now)):
        turn.tell(RECEIPTS, Judge(due=True))


def _on_coin(turn: Turn, outpoint: Outpoint, event: VtxoEvent) -> None:
    if not isinstance(event, _IDLE) and CARRIERS.has(turn.txn, outpoint):
        turn.tell(RECEIPTS, Judge(carriers=(outpoint,)))


def _check_carriers(view: View) -> Iterator[Finding]:
    rows = list(CARRIERS.items(view))
    yield from compare(view, SOURCES, {f"{c.spent_by} {at}": "" for at, c in rows if c.spent_by})
    due = {f"{ordinal(c.due)} {at}": "" for at, c in rows if c.due is not None}
    yield from compare(view, CARRIERS_DUE, due)


FLOW = Flow(
    actors=lambda policy: [Receipts(policy), Settler(policy)],
    on_block=_on_block,
    on_coin=_on_coin,
    knows=dict.fromkeys(OWNERS, _knows),
    checks=(_check_carriers,),
)
