"""Asking the chain whether the top of each watched path has moved, and following one that has."""

from __future__ import annotations

from functools import partial

from arknode.actors.effects.chain_reading import Questions, blocks_back_to
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.rivals import first_spender
from arknode.actors.fraud import forest
from arknode.actors.ports import Chain
from arknode.messages.chain import Sighting
from arknode.messages.errors import Unreachable
from arknode.messages.fraud import Inspect, Inspected, Moved, Sift, Sifted
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ancestor
from arknode.storage.fraud import TOPS, WATCHED
from arknode.storage.txn import View
from arknode.storage.wallet import TIP

MAX_FOLLOWED = 50
"""Transactions below a top that one inspection follows. The rest are first in the next."""


def sift(env: Environment, wanted: Sift) -> Sifted:
    try:
        blocks = [block for _, block in blocks_back_to(env.chain, wanted.tip, wanted.last, 0)]
    except Unreachable:
        return Sifted(wanted.tip, None)
    if not blocks or blocks[-1].previous != wanted.last.hash:  # A reorg.
        return Sifted(wanted.tip, None)
    with env.store.read() as view:
        touched = tuple(
            txid
            for txid in TOPS.keys(view)
            if any(block.spends(at) for at in _inputs(view, txid) for block in blocks)
        )
    return Sifted(wanted.tip, touched)


def _inputs(view: View, txid: str) -> list[Outpoint]:
    watched = WATCHED.need(view, txid)
    stored = None if watched.in_tree else ancestor(view, txid)
    return [txin.outpoint for txin in stored.tx.inputs] if stored else [watched.spends]


def inspect(env: Environment, wanted: Inspect) -> Inspected:
    with env.store.read() as view:
        tip = TIP.need(view).header.block  # An older one only understates a depth.
    questions = Questions("the ancestors of some preconfirmed coins", env.chain)
    quiet, moved = list[str](), list[Moved]()
    waiting = list(reversed(wanted.tops))
    room = MAX_FOLLOWED
    while waiting:
        watched, was_mined, below = _read(env, txid := waiting.pop())
        if watched is None:
            continue
        answer = questions.ask(partial(_spender, env.chain, watched, was_mined), None)
        if answer is None:
            continue
        spender, swept = answer
        if spender is None or spender.block is None:
            quiet.append(txid)
            continue
        moved.append(Moved(txid, spender, swept))
        if spender.txid == txid:
            waiting += below[:room]
            room -= len(below[:room])
    return Inspected(tip, tuple(quiet), tuple(moved), questions.problem)


def _spender(chain: Chain, step: Ancestor, was_mined: bool) -> tuple[Sighting | None, bool]:
    """For one that was in a block, a single request shows that it still is."""
    seen = chain.sighting(step.tx.txid) if was_mined else None
    return (seen, False) if seen and seen.block else first_spender(chain, step)


def _read(env: Environment, txid: str) -> tuple[Ancestor | None, bool, list[str]]:
    """The step, whether it was last seen in a block, and the steps to follow it by."""
    with env.store.read() as view:
        if not (watched := WATCHED.get(view, txid)):
            return None, False, []
        below = [] if watched.confirmed else forest.children(view, txid)
        return ancestor(view, txid), watched.block is not None, below
