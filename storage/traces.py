"""The turns of recent operations, filed so that one operation's lie together."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice

from arknode.messages.runtime import Trace
from arknode.storage.meta import META
from arknode.storage.txn import Counters, Index, Table, Txn, View, ordinal

TURNS = Table("trace", Trace)  # By "<folder><order>".
LENGTHS = Counters("trace_length")  # Turns ever filed in each folder.
FOLDERS = Index("trace_folder")  # "<order><folder>", so oldest first.

KEPT = 50_000
KEPT_EACH = 2_000
"""So that one operation that retries for days does not push out all the others."""


Filed = tuple[str, int, bytes]
"""A cause, the turn's place among all turns, and its encoded `Trace`."""


def file(txn: Txn, turns: Iterable[Filed]) -> None:
    """Each turn past the limits takes the place of an old one."""
    by_cause: dict[str, list[Filed]] = {}
    for turn in turns:
        by_cause.setdefault(turn[0], []).append(turn)
    added = 0
    for cause, filed in by_cause.items():
        folder = _folder(cause)
        txn.put_all(TURNS.prefix + folder.encode(), {order: data for _, order, data in filed})
        length = LENGTHS.add(txn, folder, len(filed))
        if length == len(filed):
            FOLDERS.put(txn, ordinal(filed[0][1]) + folder)
        added += len(filed) - _drop(txn, folder, min(len(filed), length - KEPT_EACH))
    if added:
        _make_room(txn, added)


def _make_room(txn: Txn, added: int) -> None:
    room = max(0, KEPT - META.get(txn, "traces"))
    if room:
        META.add(txn, "traces", min(room, added))
    excess = added - room
    while excess > 0 and (oldest := FOLDERS.first_key(txn)):
        folder = oldest[16:]
        excess -= _drop(txn, folder, excess)
        if TURNS.is_empty(txn, folder):
            FOLDERS.delete(txn, oldest)
            LENGTHS.delete(txn, folder)


def _drop(txn: Txn, folder: str, most: int) -> int:
    """Its oldest turns. Returns how many."""
    keys = list(islice(TURNS.keys(txn, folder), most)) if most > 0 else []
    return sum(TURNS.delete(txn, key) for key in keys)


def filed_under(view: View, cause: str) -> Iterator[tuple[str, bytes]]:
    """Undecoded turns in order. A key's last 16 digits order it among all turns."""
    return TURNS.raw(view, _folder(cause))


def ever_filed(view: View, cause: str) -> int:
    return LENGTHS.get(view, _folder(cause))


def latest(view: View) -> Iterator[tuple[str, bytes]]:
    """The oldest kept turn of each trace, the trace that began last first."""
    for key, _ in FOLDERS.raw(view, reverse=True):
        yield from islice(TURNS.raw(view, key[16:]), 1)


def is_filed_under(key: str, cause: str) -> bool:
    return key.startswith(_folder(cause))


def _folder(cause: str) -> str:
    """A host's cause may be any text, of any length."""
    return hashlib.blake2b(cause.encode(errors="replace"), digest_size=8).hexdigest()
