"""The turns of recent operations, filed so that one operation's lie together."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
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


def file(txn: Txn, cause: str, order: int, turn: Trace) -> None:
    """Each turn past the limits takes the place of an old one."""
    folder = _folder(cause)
    TURNS.put(txn, folder + ordinal(order), turn)
    length = LENGTHS.add(txn, folder)
    if length == 1:
        FOLDERS.put(txn, ordinal(order) + folder)
    if length > KEPT_EACH:
        TURNS.delete(txn, TURNS.first_key(txn, folder) or "")
    elif META.get(txn, "traces") < KEPT:
        META.add(txn, "traces")
    elif oldest := FOLDERS.first_key(txn):
        folder = oldest[16:]
        TURNS.delete(txn, TURNS.first_key(txn, folder) or "")
        if TURNS.is_empty(txn, folder):
            FOLDERS.delete(txn, oldest)
            LENGTHS.delete(txn, folder)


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
