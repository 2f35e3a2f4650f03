"""Which scripts a look asks about for payments that are in no block yet.

A server tells of its mempool script by script, so a large wallet cannot ask about them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from arknode.actors.scanner.outputs import ON_CHAIN, all_scripts
from arknode.actors.scripts import current_lock, find_own
from arknode.messages.coins import Purpose
from arknode.storage.rotation import change_epoch
from arknode.storage.txn import View
from arknode.storage.wallet import LAST_INDEX, SCRIPTS_FOR

LIKELY = 20


def likely_paid(view: View) -> list[bytes]:
    """All of a small wallet's. Else the first address of each kind, and the newest ones."""
    keys = chain.from_iterable(SCRIPTS_FOR.keys(view, f"{purpose} ") for purpose in ON_CHAIN)
    if len(list(islice(keys, LIKELY + 1))) <= LIKELY:
        return all_scripts(view)
    epoch, scripts = change_epoch(view), list[bytes]()
    for purpose in ON_CHAIN:
        newest = LAST_INDEX.get(view, f"{epoch} {purpose}")
        indexes = (0, *range(newest, 0, -1)[: LIKELY // len(ON_CHAIN) - 1])
        scripts += (current_lock(view, purpose, index, epoch).script for index in indexes)
    return [script for script in scripts if find_own(view, script)]


def next_in_turn(view: View, last: str) -> tuple[str, list[bytes]]:
    """The place after `last` in a rotation over all the scripts, and the script that is there."""
    keys = chain.from_iterable(_after(view, purpose, last) for purpose in sorted(ON_CHAIN))
    key = next(keys, "") or (next_in_turn(view, "")[0] if last else "")
    return key, [bytes.fromhex(key.partition(" ")[2])] if key else []


def _after(view: View, purpose: Purpose, last: str) -> Iterator[str]:
    within = f"{purpose} "
    if last > within and not last.startswith(within):
        return iter(())
    start = last.removeprefix(within) if last.startswith(within) else ""
    return (key for key, _ in SCRIPTS_FOR.items(view, within, start) if key != last)
