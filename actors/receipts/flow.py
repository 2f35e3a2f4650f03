"""What receipts bring to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.receipts.actor import OWNERS, Receipts
from arknode.messages.actions import Action
from arknode.messages.codec import Record, decode
from arknode.messages.scanner import TxNews
from arknode.storage.coins import find_coin
from arknode.storage.runtime import MAIL
from arknode.storage.txn import View
from arknode.storage.wallet import EVENTUALITIES


def _knows(view: View, receipt: Action) -> bool:
    """A commitment under its coin is watched, or the news of one is on its way."""
    coin = find_coin(view, receipt.outputs[0]) if receipt.outputs else None
    mail = (decode(each.body, Record) for each in MAIL.values(view) if each.to in OWNERS)
    followed = {news.txid for news in mail if isinstance(news, TxNews)}
    followed |= {watch.txid for watch in EVENTUALITIES.values(view) if watch.owner in OWNERS}
    return bool(coin and followed.intersection(coin.vtxo.commitments))


FLOW = Flow(actors=lambda policy: [Receipts()], knows=dict.fromkeys(OWNERS, _knows))
