"""The names in a host's records, kept in the store for processes that lack its classes.

A layout is JSON. A value that needs no explaining has `None`. Others have a word from below,
`{"each": L}`, `{"items": [L, ...]}`, `{"values": L}` or `{"class": name, "fields": {name: L}}`.
"""

from __future__ import annotations

import dataclasses
import enum
import json
import types
import typing
from collections.abc import Mapping
from typing import Any

from arknode.messages.codec import RECORDS, Record, is_ours, known_hints
from arknode.storage.runtime import SHAPES
from arknode.storage.txn import MAX_KEY, Txn, View

Layout = Any
ENUM, RECORD = "enum", "record"
HIDDEN = "hidden"
"""A field that its class keeps out of `repr`."""
UNKNOWN = "unknown"
"""It may hold a hidden field, so it is not shown."""


def publish(txn: Txn) -> None:
    """Rows of older versions stay, as records of those versions may."""
    for cls in list(RECORDS.values()):
        if not is_ours(cls) and _fits(cls.TAG):
            key, text = f"{cls.VERSION} {cls.TAG}", json.dumps(layout_of(cls))
            if SHAPES.get(txn, key) != text:
                SHAPES.put(txn, key, text)


def published(view: View, tag: str, version: object) -> Layout:
    try:
        return json.loads(SHAPES.get(view, f"{version} {tag}") or "null") if _fits(tag) else None
    except ValueError:
        return None


def _fits(tag: str) -> bool:
    return len(tag.encode()) < MAX_KEY // 2


def layout_of(cls: type, within: tuple[type, ...] = ()) -> Layout:
    hints, within = known_hints(cls), (*within, cls)
    fields = {
        field.name: _layout(hints.get(field.name), within) if field.repr else HIDDEN
        for field in dataclasses.fields(cls)
        if field.init
    }
    return {"class": cls.__name__, "fields": fields}


def _layout(hint: Any, within: tuple[type, ...]) -> Layout:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):  # An optional value, or one of several records.
        return _layout(next(arg for arg in args if arg is not types.NoneType), within)
    if origin is tuple and args[-1:] == (...,):
        return {"each": _layout(args[0], within)}
    if origin is tuple:
        return {"items": [_layout(arg, within) for arg in args]}
    if origin in (dict, Mapping) and args:
        return {"values": _layout(args[1], within)}
    if not isinstance(hint, type) or (hint in within and not issubclass(hint, Record)):
        return UNKNOWN
    if issubclass(hint, Record):
        return RECORD
    if issubclass(hint, enum.Enum):
        return ENUM
    return layout_of(hint, within) if dataclasses.is_dataclass(hint) else None
