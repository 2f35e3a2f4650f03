"""The watched ancestors of all coins as one graph, in which each is kept once.

Adding or removing a coin touches only the ancestors that no other coin shares.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from arknode.messages.chain import Block
from arknode.messages.fraud import Watched
from arknode.protocol.ancestry import Role
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.fraud import ALARMS, ANSWERED, BELOW, GUARDED, TOPS, TURNS, WATCHED
from arknode.storage.txn import Txn, View, ordinal


def add(txn: Txn, outpoint: Outpoint) -> None:
    BELOW.put(txn, f"{outpoint.txid} {outpoint}")
    waiting = [outpoint.txid]
    while waiting:
        if WATCHED.has(txn, txid := waiting.pop()):
            continue
        ancestor = ANCESTORS.need(txn, txid).ancestor
        in_tree, spends = ancestor.role is Role.TREE, ancestor.tx.inputs[0].outpoint
        WATCHED.put(txn, txid, Watched(ancestor.parents, in_tree, spends, ancestor.delay))
        for parent in ancestor.parents:
            BELOW.put(txn, f"{parent} {txid}")
        above = [WATCHED.get(txn, parent) for parent in ancestor.parents]
        if not above or any(parent and parent.confirmed for parent in above):
            _reached(txn, txid)
        waiting += ancestor.parents


def remove(txn: Txn, outpoint: Outpoint) -> None:
    BELOW.delete(txn, f"{outpoint.txid} {outpoint}")
    ANSWERED.delete(txn, outpoint)
    waiting = [outpoint.txid]
    while waiting:
        watched = WATCHED.get(txn, txid := waiting.pop())
        if watched and BELOW.is_empty(txn, f"{txid} "):
            WATCHED.delete(txn, txid)
            ALARMS.delete(txn, txid)
            dequeue(txn, txid)
            for parent in watched.parents:
                BELOW.delete(txn, f"{parent} {txid}")
            waiting += watched.parents


def place(txn: Txn, txid: str, block: Block | None) -> bool:
    """Note the block that it is in now. True if that is news."""
    old = WATCHED.need(txn, txid)
    if block == old.block:
        return False
    WATCHED.put(txn, txid, replace(old, confirmed=True, block=block))
    if not old.confirmed:
        _go_below(txn, txid)
    return True


def ask_again_for_blocks(txn: Txn) -> None:
    """Older stores noted that a spent VTXO or its checkpoint had confirmed, but not where."""
    for leaf in ALARMS.keys(txn):
        for txid in (leaf, *children(txn, leaf)):
            if (watched := WATCHED.need(txn, txid)).confirmed and not watched.block:
                enqueue(txn, txid, 0)


def _go_below(txn: Txn, txid: str) -> None:
    """A reorg needs no undoing: what is below still cannot confirm unseen."""
    for name in _below(txn, txid):
        if ":" not in name:
            _reached(txn, name)
        elif not GUARDED.has(txn, name):
            ANSWERED.delete(txn, name)  # Its exit needs no fee coin now, so it is tried again.


def children(view: View, txid: str) -> list[str]:
    return [name for name in _below(view, txid) if ":" not in name]


def dependants(view: View, txids: Iterable[str]) -> Iterator[tuple[Outpoint, str]]:
    """Each coin below them once, with the first of them that it descends from."""
    seen = set[str]()
    for txid in txids:
        waiting = [txid]
        while waiting:
            if ":" in (name := waiting.pop()):
                yield Outpoint(name), txid
            elif name not in seen:
                seen.add(name)
                waiting += reversed(_below(view, name))


def enqueue(txn: Txn, txid: str, round: int) -> None:
    dequeue(txn, txid)
    TOPS.put(txn, txid, key := f"{ordinal(round)} {txid}")
    TURNS.put(txn, key, txid)


def dequeue(txn: Txn, txid: str) -> None:
    if key := TOPS.get(txn, txid):
        TOPS.delete(txn, txid)
        TURNS.delete(txn, key)


def _below(view: View, txid: str) -> list[str]:
    return [key.partition(" ")[2] for key in BELOW.keys(view, f"{txid} ")]


def _reached(txn: Txn, txid: str) -> None:
    """A parent is on chain. If that is a checkpoint's, it is a VTXO that its owner can take back.

    The watch goes on below it, since a coin that cannot exit yet may be swept or cut off meanwhile.
    """
    watched = WATCHED.need(txn, txid)
    if not watched.confirmed:
        enqueue(txn, txid, 0)
    stored = None if watched.in_tree else ANCESTORS.get(txn, txid)
    if stored and stored.ancestor.role is Role.CHECKPOINT:
        ALARMS.put(txn, watched.spends.txid)
