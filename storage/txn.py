"""Transactions over the store's one ordered keyspace, and typed tables on top of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any, Generic, TypeVar
from zlib import crc32

import lmdb

from arknode.messages.codec import Record, encode_row, recall
from arknode.messages.errors import InvalidInput
from arknode.storage.checksum import SOUND, TRAILER, Damaged, name_of, seal
from arknode.storage.integrity import Integrity

V = TypeVar("V", bound=Record)

TxnError = lmdb.Error
"""Ruins the whole transaction, so no handler may treat it as its own failure."""

MAX_KEY = 511
_PAGE = 64
_LONG, _MAX_LONG_ROWS = 4096, 1024
_MAX_KNOWN = 4096


class View:
    """A consistent snapshot. Values go in and come out plain: checksums stay in here."""

    __slots__ = ("_clear", "_integrity", "_sealed", "_txn")

    def __init__(self, txn: Any, integrity: Integrity, sealed: bool) -> None:
        self._txn, self._integrity, self._sealed = txn, integrity, sealed
        self._clear = None if integrity.is_all_clear else integrity.clear

    def commit(self) -> int:
        """The number of the commit that it shows."""
        return int(self._txn.id())

    def get(self, key: bytes) -> bytes | None:
        if self._clear:
            self._clear(key)
        stored: bytes | None = self._txn.get(key)
        if stored is None:
            self._following(key)
            return None
        if self._sealed and crc32(stored, crc32(key)) == SOUND:  # `_plain`, less a call.
            return stored[:-TRAILER]
        return self._plain(key, stored)

    def scan(
        self, prefix: bytes, start: bytes = b"", reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield keys (less the prefix) and values from `start` on, or from just below it.

        No cursor is held across a yield, so the caller may write while it scans.
        """
        position = prefix + (start or (b"\xff" * 9 if reverse else b""))
        size = 2
        while page := self._page(prefix, position, reverse, size):
            for key, value in page:
                yield key[len(prefix) :], value
            if len(page) < size:
                return
            position = page[-1][0] + (b"" if reverse else b"\0")
            size = min(4 * size, _PAGE)  # Most callers stop after a few rows.

    def first_key(self, prefix: bytes) -> bytes | None:
        if self._clear:
            self._clear(prefix)
        key = self._following(prefix)
        return key if key is not None and key.startswith(prefix) else None

    def count(self, prefix: bytes) -> int:
        total, clear = 0, self._clear
        if clear:
            clear(prefix)
        with self._txn.cursor() as cursor:
            for key in cursor.iternext(values=False) if self._seek(cursor, prefix) else ():
                if not key.startswith(prefix):
                    self._vouch(cursor)
                    break
                if clear:
                    clear(key)
                total += 1
        return total

    def _page(
        self, prefix: bytes, position: bytes, reverse: bool, size: int
    ) -> list[tuple[bytes, bytes]]:
        page: list[tuple[bytes, bytes]] = []
        if clear := self._clear:
            clear(position)
        with self._txn.cursor() as cursor:
            found = self._seek(cursor, position)
            if reverse:
                found = cursor.prev() if found else cursor.last()
            while found:
                if not (key := cursor.key()).startswith(prefix):
                    self._vouch(cursor)
                    break
                page.append((key, self._plain(key, cursor.value())))
                if len(page) == size:
                    break
                if clear:
                    clear(key)
                found = cursor.prev() if reverse else cursor.next()
        return page

    def _following(self, key: bytes) -> bytes | None:
        """The first key from this one on. The rows on both sides are sound, and in order."""
        cursor = self._txn.cursor()
        after = self._vouch(cursor) if cursor.set_range(key) else None
        is_right = after is None or after >= key
        if cursor.last() if after is None else cursor.prev():
            is_right = self._vouch(cursor) < key and is_right
        cursor.close()
        if not is_right:
            raise self._out_of_order(key)
        return after

    def _seek(self, cursor: Any, key: bytes) -> bool:
        """To the first row from this key on, for the caller to check; the one before is checked.

        A search that a damaged key has misled ends beside that key, or between the wrong rows.
        """
        found: bool = cursor.set_range(key)
        is_right = not found or cursor.key() >= key
        if cursor.prev() if found else cursor.last():
            is_right = self._vouch(cursor) < key and is_right
            cursor.next()
        elif found:
            cursor.first()
        if not is_right:
            raise self._out_of_order(key)
        return found

    def _out_of_order(self, key: bytes) -> Damaged:
        return self._integrity.found(Damaged(f"the keys near {name_of(key)} are out of order"))

    def _vouch(self, cursor: Any) -> bytes:
        """The key under the cursor, once its checksum holds. A long value is read only once."""
        key: bytes = cursor.key()
        long_rows = self._integrity.long_rows
        if key in long_rows:
            return key
        stored = cursor.value()
        if crc32(stored, crc32(key)) != SOUND:
            self._plain(key, stored)
        if len(stored) > _LONG + TRAILER:
            if len(long_rows) > _MAX_LONG_ROWS:
                long_rows.clear()
            long_rows.add(key)
        return key

    def _plain(self, key: bytes, stored: bytes) -> bytes:
        if not self._sealed:
            return stored
        if crc32(stored, crc32(key)) == SOUND:
            return stored[:-TRAILER]
        try:
            return self._integrity.unseal(key, stored)
        except Damaged as error:
            raise self._integrity.found(error) from None


class Txn(View):
    """A write transaction that can be wound back to any earlier point within it."""

    __slots__ = ("_known", "bulk", "ruin", "undo")

    def __init__(self, txn: Any, integrity: Integrity, sealed: bool) -> None:
        super().__init__(txn, integrity, sealed)
        self._known: dict[bytes, bytes | None] = {}
        """Rows that it has checked or written, and keys that it has found absent."""
        self.undo: list[tuple[bytes, bytes | None]] = []
        self.bulk: list[bytes] = []
        """The keys that `put_all` and `delete_all` changed, which `undo` leaves out."""
        self.ruin: Exception | None = None
        """The error that spoilt this transaction, kept in case a handler swallows it."""

    def get(self, key: bytes) -> bytes | None:
        known = self._known
        if key in known:
            return known[key]
        if len(known) > _MAX_KNOWN:
            known.clear()
        value = View.get(self, key)
        if value is None or len(value) <= _LONG:
            known[key] = value
        return value

    def put(self, key: bytes, value: bytes) -> None:
        if len(key) > MAX_KEY:  # LMDB's own complaint would fail every turn in the batch.
            raise InvalidInput(f"a name or key is too long to store: {key[:40]!r}...")
        if self._clear:
            self._clear(key)
        known, stored = self._known, seal(key, value) if self._sealed else value
        try:
            if key in known:
                self._txn.put(key, stored)
                old = known.pop(key)
            elif (old := self._txn.replace(key, stored)) is not None:
                old = self._plain(key, old)
        except TxnError as error:
            self.ruin = self.ruin or error
            raise
        self.undo.append((key, old))
        if len(value) <= _LONG and len(known) < _MAX_KNOWN:
            known[key] = value

    def put_all(self, prefix: bytes, rows: Mapping[int, bytes]) -> None:
        """Rows under their numbers, in one call of LMDB. It cannot be wound back."""
        keys = self._numbered(prefix, rows)
        stored = map(seal, keys, rows.values()) if self._sealed else rows.values()
        with self._txn.cursor() as cursor:
            cursor.putmulti(zip(keys, stored, strict=True))

    def delete_all(self, prefix: bytes, numbers: Iterable[int]) -> None:
        """The rows under these numbers, unread. It cannot be wound back."""
        for key in filterfalse(self._txn.delete, self._numbered(prefix, numbers)):
            self._following(key)

    def delete(self, key: bytes) -> bool:
        known = self._known
        if key in known and known[key] is None:
            return False
        if self._clear:
            self._clear(key)
        try:
            old = self._txn.pop(key)
        except TxnError as error:
            self.ruin = self.ruin or error
            raise
        if old is None:
            self._following(key)
            if len(known) < _MAX_KNOWN:
                known[key] = None
            return False
        if key in known:
            self.undo.append((key, known[key]))
            known[key] = None
        else:
            self.undo.append((key, self._plain(key, old)))
        return True

    def rollback(self, mark: int) -> None:
        """Undo every write made since `undo` had that length."""
        while len(self.undo) > mark:
            key, old = self.undo.pop()
            self._known.pop(key, None)
            if old is None:
                self._txn.delete(key)
            else:
                self._txn.put(key, seal(key, old) if self._sealed else old)

    def add_checksums(self) -> None:
        """To every row of a store that has none. No value changes, so there is nothing to undo."""
        if not self._sealed:
            self._integrity.check_all()
            for key, value in self.scan(b""):
                self._txn.put(key, seal(key, value))
            self._sealed = True

    def _numbered(self, prefix: bytes, numbers: Iterable[int]) -> list[bytes]:
        """The keys of rows that are about to change."""
        keys = [prefix + b"%016x" % number for number in numbers]
        if self._clear:
            for key in keys:
                self._clear(key)
        for key in self._known.keys() & keys:
            del self._known[key]
        self.bulk += keys
        return keys


def ordinal(number: float) -> str:
    """A key part that sorts as the whole number does."""
    return f"{max(0, int(number)):016x}"


class _Keyspace:
    def __init__(self, name: str) -> None:
        self.name = name
        self.prefix = name.encode() + b"/"

    def has(self, view: View, key: str) -> bool:
        return view.get(self.prefix + key.encode()) is not None

    def delete(self, txn: Txn, key: str) -> bool:
        return txn.delete(self.prefix + key.encode())

    def raw(
        self, view: View, within: str = "", start: str = "", reverse: bool = False
    ) -> Iterator[tuple[str, bytes]]:
        """Rows whose key begins with `within`; `start` is the rest of the first key."""
        for key, value in view.scan(self.prefix + within.encode(), start.encode(), reverse):
            yield within + key.decode(), value

    def keys(self, view: View, within: str = "") -> Iterator[str]:
        return (key for key, _ in self.raw(view, within))

    def count(self, view: View, within: str = "") -> int:
        return view.count(self.prefix + within.encode())

    def is_empty(self, view: View, within: str = "") -> bool:
        return self.first_key(view, within) is None

    def first_key(self, view: View, within: str = "") -> str | None:
        key = view.first_key(self.prefix + within.encode())
        return None if key is None else key[len(self.prefix) :].decode()


class Table(_Keyspace, Generic[V]):
    """Records of one type under text keys."""

    def __init__(self, name: str, row: type[V]) -> None:
        super().__init__(name)
        self.row = row

    def get(self, view: View, key: str = "") -> V | None:
        data = view.get(self.prefix + key.encode())
        return None if data is None else recall(data, self.row)

    def need(self, view: View, key: str = "") -> V:
        """A row that the caller knows to exist; its absence is damage or a bug."""
        row = self.get(view, key)
        if row is None:
            raise LookupError(f"the store has no {self.name} record {key}".rstrip())
        return row

    def put(self, txn: Txn, key: str, row: V) -> None:
        txn.put(self.prefix + key.encode(), encode_row(row))

    def items(
        self, view: View, within: str = "", start: str = "", reverse: bool = False
    ) -> Iterator[tuple[str, V]]:
        for key, data in self.raw(view, within, start, reverse):
            yield key, recall(data, self.row)

    def values(self, view: View, within: str = "") -> Iterator[V]:
        return (row for _, row in self.items(view, within))


class Index(_Keyspace):
    """Short text values under text keys."""

    def get(self, view: View, key: str) -> str | None:
        data = view.get(self.prefix + key.encode())
        return None if data is None else str(data.decode())

    def put(self, txn: Txn, key: str, value: str = "") -> None:
        txn.put(self.prefix + key.encode(), value.encode())

    def items(
        self, view: View, within: str = "", start: str = "", reverse: bool = False
    ) -> Iterator[tuple[str, str]]:
        return ((key, data.decode()) for key, data in self.raw(view, within, start, reverse))


class Counters(_Keyspace):
    """Integers under text keys; an absent one is zero."""

    def get(self, view: View, key: str) -> int:
        return int(view.get(self.prefix + key.encode()) or 0)

    def put(self, txn: Txn, key: str, value: int) -> None:
        txn.put(self.prefix + key.encode(), b"%d" % value)

    def add(self, txn: Txn, key: str, change: int = 1) -> int:
        value = self.get(txn, key) + change
        self.put(txn, key, value)
        return value
