"""Tables that live in memory and, given a directory, are mirrored in SQLite."""

from __future__ import annotations

import dataclasses
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgpack

from arknode.devnet.errors import DevnetError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx

K = TypeVar("K", bound=str)
V = TypeVar("V")

_FORMAT = 1
_OUTPOINT, _TX, _FIRST_RECORD = 0, 1, 2


class Table(Mapping[K, V]):
    """A mapping, in order of first insertion, that remembers which keys changed."""

    def __init__(self) -> None:
        self._rows: dict[K, V] = {}
        self.changed: dict[K, None] = {}

    def __getitem__(self, key: K) -> V:
        return self._rows[key]

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[K]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, key: K, value: V) -> None:
        self._rows[key] = value
        self.changed[key] = None

    def discard(self, key: K) -> None:
        if key in self._rows:
            del self._rows[key]
            self.changed[key] = None


class Journal:
    """`commit` writes the changed rows of all its tables in one synced transaction.

    A record is stored as its position in `kinds` and its fields, so only append to either.
    """

    def __init__(self, directory: Path | None, kinds: Sequence[type]) -> None:
        self._kinds = kinds
        self._tables: dict[str, Table[Any, Any]] = {}
        self._path = directory and directory / "operator.sqlite"
        self._db: sqlite3.Connection | None = None
        if self._path is not None:
            try:
                self._db = _connect(self._path)
            except (OSError, sqlite3.Error) as cause:
                raise DevnetError(f"cannot open {self._path}: {cause}") from cause

    def table(self, name: str) -> Table[Any, Any]:
        table = self._tables[name] = Table[Any, Any]()
        if self._db is not None:
            query = "SELECT key, value FROM rows WHERE name = ? ORDER BY rowid"
            try:
                for key, value in self._db.execute(query, (name,)):
                    table.put(self._unpack(key), self._unpack(value))
            except (sqlite3.Error, ValueError, TypeError, IndexError) as cause:
                self.close()
                raise DevnetError(f"{self._path} is damaged: {cause}") from cause
            table.changed.clear()
        return table

    def commit(self) -> None:
        changed = {name: table for name, table in self._tables.items() if table.changed}
        if self._db is not None and changed:
            with self._db:
                for name, table in changed.items():
                    self._write(self._db, name, table)
        for table in changed.values():
            table.changed.clear()

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def _write(self, db: sqlite3.Connection, name: str, table: Table[Any, Any]) -> None:
        for key in table.changed:
            if key in table:
                db.execute(
                    "INSERT INTO rows VALUES (?, ?, ?) "
                    "ON CONFLICT (name, key) DO UPDATE SET value = excluded.value",
                    (name, self._pack(key), self._pack(table[key])),
                )
            else:
                db.execute("DELETE FROM rows WHERE name = ? AND key = ?", (name, self._pack(key)))

    def _pack(self, value: object) -> bytes:
        return bytes(msgpack.packb(value, default=self._extend, strict_types=True))

    def _extend(self, value: Any) -> object:
        if isinstance(value, tuple):
            return list(value)
        if isinstance(value, Outpoint):
            return msgpack.ExtType(_OUTPOINT, value.encode())
        if isinstance(value, Tx):
            return msgpack.ExtType(_TX, value.serialize())
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return msgpack.ExtType(_FIRST_RECORD + self._kinds.index(type(value)), self._pack(fields))

    def _unpack(self, data: bytes) -> Any:
        return msgpack.unpackb(data, ext_hook=self._restore, use_list=False, strict_map_key=False)

    def _restore(self, code: int, data: bytes) -> object:
        if code == _OUTPOINT:
            return Outpoint(data.decode())
        if code == _TX:
            return Tx.parse(data)
        return self._kinds[code - _FIRST_RECORD](*self._unpack(data))


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o600))  # It holds the operator's keys.
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        if (found := db.execute("PRAGMA user_version").fetchone()[0]) not in (0, _FORMAT):
            raise DevnetError(f"{path} has format {found}; this version reads format {_FORMAT}")
        db.executescript(
            f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            CREATE TABLE IF NOT EXISTS rows (name TEXT, key BLOB, value BLOB, UNIQUE (name, key));
            PRAGMA user_version = {_FORMAT};
            """
        )
    except BaseException:
        db.close()
        raise
    return db
