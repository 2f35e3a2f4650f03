"""Reading rows that may be damaged, or of a type that only a host program knows."""

from __future__ import annotations

import dataclasses
import enum
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

import msgpack

from arknode.actors.runtime import shapes
from arknode.dump.model import Unreadable, Word
from arknode.messages.codec import RECORDS, CodecError, Record, decode
from arknode.messages.runtime import Problem
from arknode.storage.txn import Table, View

V = TypeVar("V", bound=Record)

UNREADABLE = "Unreadable"
_ITEMS, _DEPTH, _BYTES, _TEXT = 8, 6, 40, 400


@dataclasses.dataclass(frozen=True, slots=True)
class Foreign:
    """Stands for an instance of a class that only a host program has."""

    name: str
    tag: str
    fields: dict[str, Any]


class Rows:
    """A snapshot in which a bad row is noted and passed over."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.unreadable: dict[tuple[str, str], Unreadable] = {}

    def get(self, table: Table[V], key: str = "") -> V | None:
        data = self.view.get(table.prefix + key.encode())
        return None if data is None else self.decode(table, key, data)

    def items(self, table: Table[V], within: str = "") -> Iterator[tuple[str, V]]:
        for key, data in table.raw(self.view, within):
            if (row := self.decode(table, key, data)) is not None:
                yield key, row

    def values(self, table: Table[V], within: str = "") -> Iterator[V]:
        return (row for _, row in self.items(table, within))

    def decode(self, table: Table[V], key: str, data: bytes) -> V | None:
        try:
            return decode(data, table.row)
        except CodecError as error:
            self.note(table.name, key, error.message)
            return None

    def note(self, table: str, key: str, error: str) -> None:
        table, _, key = f"{table}/{key}".partition("/")  # Some tables are parts of another.
        self.unreadable[table, key] = Unreadable(table, key, error)


def untyped(data: bytes) -> list[Any] | None:
    """A record's tag, version and fields, without the help of its class."""
    try:
        raw = msgpack.unpackb(data, strict_map_key=False)
    except Exception:  # msgpack has no one error for bad input.
        return None
    return raw if isinstance(raw, list) and len(raw) > 1 and isinstance(raw[0], str) else None


def unknown(data: bytes) -> list[Any] | None:
    """The same, if it is sound but its class belongs to another program."""
    raw = untyped(data)
    return raw if raw and raw[0] not in RECORDS else None


def type_name(view: View, data: bytes) -> str:
    raw = untyped(data)
    return name_of_tag(view, raw[0], raw[1]) if raw else UNREADABLE


def name_of_tag(view: View, tag: str, version: object) -> str:
    if tag in RECORDS:
        return RECORDS[tag].__name__
    match shapes.published(view, tag, version):
        case {"class": str(name)}:
            return name
    return tag[:80]


def abridged(value: Any, depth: int = _DEPTH) -> Any:
    """A record as JSON values, without its bulk: transactions, long lists, deep nesting."""
    if isinstance(value, enum.Enum):
        return Word(value.value)
    if isinstance(value, Word):
        return value
    if isinstance(value, str):
        return value[:_TEXT]
    if isinstance(value, bytes):
        return value.hex() if len(value) <= _BYTES else Word(f"({len(value)} bytes)")
    if value is None or isinstance(value, int) or (type(value) is float and math.isfinite(value)):
        return value
    if depth and isinstance(value, tuple | list):
        items = [abridged(item, depth - 1) for item in value[:_ITEMS]]
        return items + [Word(f"({len(value) - _ITEMS} more)")] * (len(value) > _ITEMS)
    if depth and isinstance(value, dict):
        pairs = islice(value.items(), _ITEMS)
        return {str(abridged(key, 0)): abridged(item, depth - 1) for key, item in pairs}
    name = value.name if isinstance(value, Foreign) else type(value).__name__
    if depth and dataclasses.is_dataclass(value):
        fields = {Word(key): abridged(item, depth - 1) for key, item in _shown(value)}
        return {Word("@"): Word(name), **fields}
    return Word(f"({name})")


def problem_in(value: Any, depth: int = 2) -> Problem | None:
    """The last trouble that a state remembers, wherever its actor keeps it."""
    if isinstance(value, Problem):
        return value
    if not depth or not dataclasses.is_dataclass(value):
        return None
    return next(filter(None, (problem_in(item, depth - 1) for _, item in _shown(value))), None)


def _shown(value: Any) -> Iterator[tuple[str, Any]]:
    """A field that its class keeps out of `repr` stays out of dumps."""
    if isinstance(value, Foreign):
        return iter(value.fields.items())
    fields = dataclasses.fields(value)
    return ((field.name, getattr(value, field.name)) for field in fields if field.repr)
