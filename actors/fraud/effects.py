"""Asking the chain whether the top of each watched path has moved, and following one that has."""

from __future__ import annotations

from arknode.actors.environment import Environment
from arknode.actors.fraud import forest
from arknode.messages.fraud import Inspect, Inspected, Moved, Watched
from arknode.protocol.exit import is_operator_sweep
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
        spender = chain.spender(watched.spends)
        if spender is None or spender.block is None:
            quiet.append(txid)
        elif spender.txid == txid:
            moved.append(Moved(txid, spender))
            waiting += below[:room]
            room -= len(below[:room])
        else:
            tx = chain.transaction(spender.txid)
            swept = tx is not None and is_operator_sweep(tx, watched.spends, watched.lifetime)
            moved.append(Moved(txid, spender, swept))
    return Inspected(tip, tuple(quiet), tuple(moved))


def _read(env: Environment, txid: str) -> tuple[Watched | None, list[str]]:
    with env.store.read() as view:
        below = [id for id in forest.children(view, txid) if WATCHED.need(view, id).in_tree]
        return WATCHED.get(view, txid), below
