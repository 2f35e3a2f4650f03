"""Following receipts through the coins that carry them.

A receipt that is spent lives on in its change, and is as final as the weakest such coin. Each
spend adds one link, so a payment costs the same however many receipts its coins carry. Only a
change of finality is passed back along the links.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.receipts.judging import judge
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Finality, Status
from arknode.messages.coins import Spent
from arknode.messages.frozen import replace
from arknode.messages.receipts import Carrier
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS
from arknode.storage.balance import expiry_time
from arknode.storage.coins import ENDED_VTXOS, VTXOS
from arknode.storage.receipts import CARRIERS, CARRIERS_DUE, SOURCES
from arknode.storage.receiver import INCOMING
from arknode.storage.txn import Txn, View, ordinal


def start(txn: Txn, receipt: Action) -> Outpoint:
    at = receipt.outputs[0]
    old = CARRIERS.get(txn, at)
    _store(txn, at, old, replace(old or Carrier(), receipt=receipt.id))
    return at


def due(view: View, now: float) -> Iterable[Outpoint]:
    end = ordinal(expiry_time(view, now) + 1)
    keys = takewhile(lambda key: key < end, CARRIERS_DUE.keys(view))
    return (Outpoint(key.partition(" ")[2]) for key in keys)


def void(txn: Txn, commitment: str) -> list[Outpoint]:
    """Mark the carriers that hang from a dead commitment."""
    coins = (VTXOS.get(txn, key) for key in CARRIERS.keys(txn))
    dead = [coin.vtxo.outpoint for coin in coins if coin and commitment in coin.vtxo.commitments]
    for at in dead:
        CARRIERS.put(txn, at, replace(CARRIERS.need(txn, at), void=True))
    return dead


def follow(turn: Turn, changed: Iterable[Outpoint], policy: Policy) -> None:
    """Judge these carriers and all that depend on them, and then tell of each receipt once."""
    txn, waiting, found = turn.txn, dict.fromkeys(changed), dict[str, Finality]()
    while waiting:
        at = waiting.popitem()[0]
        if (old := CARRIERS.get(txn, at)) is None:
            continue
        if not old.spent_by and (heirs := _link(txn, at, old)) is not None:
            waiting |= dict.fromkeys((at, *heirs))  # The last is judged first.
            continue
        new = judge(txn, at, old, turn.now, policy)
        _store(txn, at, old, new)
        if old.receipt:
            found[old.receipt] = new.finality if new else Finality.SETTLED
        if new is None or new.finality is not old.finality:
            spent = SOURCES.keys(txn, f"{at.txid} ")
            waiting |= dict.fromkeys(Outpoint(key.partition(" ")[2]) for key in spent)
    receipts = (ACTIONS.need(txn, id) for id in found)
    for receipt in sorted(receipts, key=lambda receipt: receipt.seq):
        if receipt.status is Status.SUCCESSFUL and receipt.is_receipt:
            ledger.set_finality(turn, receipt, found[receipt.id])


def change_of(view: View, txid: str) -> list[Outpoint]:
    """Our outputs of a transaction, spent or not."""
    return [Outpoint(key) for table in (VTXOS, ENDED_VTXOS) for key in table.keys(view, f"{txid}:")]


def _link(txn: Txn, at: Outpoint, carrier: Carrier) -> list[Outpoint] | None:
    """If it has been spent, hand what it carries to its change, and give the new carriers."""
    coin = ENDED_VTXOS.get(txn, at)
    if coin is None or not isinstance(coin.state, Spent):
        return None
    txid = coin.state.by
    unverified = (
        claim for key, claim in INCOMING.items(txn, f"{txid}:") if not VTXOS.has(txn, key)
    )
    if any(not claim.is_stuck for claim in unverified):
        return None
    heirs = [heir for heir in change_of(txn, txid) if not CARRIERS.has(txn, heir)]
    for heir in heirs:
        CARRIERS.put(txn, heir, Carrier())
    SOURCES.put(txn, f"{txid} {at}")
    _store(txn, at, carrier, replace(carrier, spent_by=txid, due=None))
    return heirs


def _store(txn: Txn, at: Outpoint, old: Carrier | None, new: Carrier | None) -> None:
    if new == old:
        return
    if old and old.due is not None:
        CARRIERS_DUE.delete(txn, f"{ordinal(old.due)} {at}")
    if new:
        CARRIERS.put(txn, at, new)
        if new.due is not None:
            CARRIERS_DUE.put(txn, f"{ordinal(new.due)} {at}")
    elif old:
        CARRIERS.delete(txn, at)
        SOURCES.delete(txn, f"{old.spent_by} {at}")
