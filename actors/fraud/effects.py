"""Asking the chain whether the top of each watched path has moved, and following one that has."""

from __future__ import annotations

from arknode.actors.environment import Environment
from arknode.actors.fraud import forest
from arknode.actors.rivals import first_spender
from arknode.messages.fraud import Inspect, Inspected, Moved
from arknode.protocol.ancestry import Ancestor
from arknode.storage.ancestry import ancestor
from arknode.storage.fraud import WATCHED

MAX_FOLLOWED = 50
"""Transactions below a top that one inspection follows. The rest are first in the next."""


def inspect(env: Environment, wanted: Inspect) -> Inspected:
    chain, tip = env.chain, env.chain.tip().block
    quiet, moved = list[str](), list[Moved]()
    waiting = list(reversed(wanted.tops))
    room = MAX_FOLLOWED
    while waiting:
        watched, below = _read(env, txid := waiting.pop())
        if watched is None:
            continue
        spender, swept = first_spender(chain, watched)
        if spender is None or spender.block is None:
            quiet.append(txid)
            continue
        moved.append(Moved(txid, spender, swept))
        if spender.txid == txid:
            waiting += below[:room]
            room -= len(below[:room])
    return Inspected(tip, tuple(quiet), tuple(moved))


def _read(env: Environment, txid: str) -> tuple[Ancestor | None, list[str]]:
    with env.store.read() as view:
        if not WATCHED.has(view, txid):
            return None, []
        return ancestor(view, txid), forest.children(view, txid)
