"""Results as plain JSON values."""

from __future__ import annotations

import dataclasses
from typing import Any

Json = dict[str, Any]
_PLAIN = frozenset({str, int, bool, float, type(None)})


class Units(int):
    """An amount of an asset. It is stored and sent as digits, since a double would round it."""

    __slots__ = ()


class AsJson:
    """The base of a dataclass that callers are handed."""

    __slots__ = ()

    def as_json(self) -> Json:
        return as_json(self)


def as_json(value: Any) -> Json:
    """A dataclass as plain JSON values, with bytes in hex."""
    return {
        field.name: plain(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if field.init
    }


def plain(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, str | Units):
        return str(value)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return as_json(value) if dataclasses.is_dataclass(value) else value
