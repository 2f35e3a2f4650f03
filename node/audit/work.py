"""The indexes of work in hand: spends, payouts, fee coins, the reaper and the fraud watch."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.ledger import is_reapable
from arknode.audit.findings import Finding
from arknode.audit.indexes import compare
from arknode.messages.rotation import SCHEDULER
from arknode.storage import coins, exits, fraud, onchain, rotation
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.reaper import REAPABLE
from arknode.storage.receiver import INCOMING, INCOMING_DUE, INCOMING_SETTLED
from arknode.storage.txn import View, ordinal


def check_keys(view: View) -> Iterator[Finding]:
    held = (coin.vtxo for coin in coins.VTXOS.values(view))
    expected = {f"{v.lock.key.epoch} {v.lock.signer.hex()} {v.outpoint}": "" for v in held}
    return compare(view, coins.BY_KEY, expected)


def check_spends(view: View) -> Iterator[Finding]:
    spends = list(onchain.SPENDS.values(view))
    yield from compare(view, onchain.IN_PHASE, {f"{s.phase} {s.action}": "" for s in spends})
    yield from compare(view, onchain.SPEND_OF, {s.txid: s.action for s in spends if s.txid})


def check_queues(view: View) -> Iterator[Finding]:
    actions = (ACTIONS.need(view, id) for id in OPEN.keys(view))
    yield from compare(view, REAPABLE, {a.id: str(a.updated_at) for a in actions if is_reapable(a)})
    for index in (rotation.PAYOUTS, rotation.RETURNS):
        for key in index.keys(view):
            if OPEN.get(view, key.rpartition(" ")[2]) != SCHEDULER:
                yield Finding("index_mismatch", f"{index.name} {key}", "nothing is queued for it")


def check_incoming(view: View) -> Iterator[Finding]:
    rows = list(INCOMING.items(view))
    due = {f"{ordinal(row.due)} {key}": "" for key, row in rows if row.due is not None}
    settled = {f"{row.vtxo.settled_by} {key}": "" for key, row in rows if row.vtxo.settled_by}
    yield from compare(view, INCOMING_DUE, due)
    yield from compare(view, INCOMING_SETTLED, settled)


def check_fee_coins(view: View) -> Iterator[Finding]:
    for key in exits.FEE_COINS.keys(view):
        if not coins.UTXOS.has(view, key):
            yield Finding("index_mismatch", f"{exits.FEE_COINS.name} {key}", "its coin is gone")


def check_watch(view: View) -> Iterator[Finding]:
    yield from compare(view, fraud.TURNS, {key: txid for txid, key in fraud.TOPS.items(view)})
    for key, coin in coins.VTXOS.items(view):
        vtxo = coin.vtxo
        noted = fraud.CHANGED.has(view, key) or fraud.BELOW.has(view, f"{vtxo.outpoint.txid} {key}")
        if vtxo.preconfirmed and not vtxo.swept and not noted:
            yield Finding("unowned", f"vtxo {key}", "the fraud watch does not follow its ancestors")


CHECKS = (check_keys, check_spends, check_queues, check_incoming, check_fee_coins, check_watch)
