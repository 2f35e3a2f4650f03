"""Typed reading of request bodies and query strings, by protobuf JSON's rules."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from arknode.devnet.operator.errors import Status, refusing

Json = dict[str, Any]
T = TypeVar("T")

_TRUE, _FALSE = {"1", "t", "true"}, {"0", "f", "false"}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


class Fields:
    """A message. An absent field reads as its default; one of the wrong type is refused."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = {_camel(name): v for name, v in values.items() if v is not None}

    @staticmethod
    def of_body(body: bytes) -> Fields:
        with refusing(Status.INVALID_ARGUMENT, "invalid JSON"):
            try:
                values = json.loads(body or b"{}")
            except RecursionError:
                raise ValueError("nested too deeply") from None
        if not isinstance(values, dict):
            raise Status.INVALID_ARGUMENT("the request body must be a JSON object")
        return Fields(values)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def _typed(self, name: str, value: object, kind: type[T]) -> T:
        if not isinstance(value, kind):
            raise Status.INVALID_ARGUMENT(f"invalid value for field {name}")
        return value

    def text(self, name: str, missing: str = "") -> str:
        """The string field; if `missing` is given, an empty one is refused with those words."""
        value = self._typed(name, self._values.get(name, ""), str)
        if missing and not value:
            raise Status.INVALID_ARGUMENT(missing)
        return value

    def _list(self, name: str) -> list[Any]:
        return self._typed(name, self._values.get(name, []), list)

    def texts(self, name: str, missing: str = "") -> list[str]:
        values = [self._typed(name, value, str) for value in self._list(name)]
        if missing and not values:
            raise Status.INVALID_ARGUMENT(missing)
        return values

    def text_map(self, name: str) -> dict[str, str]:
        values = self._typed(name, self._values.get(name, {}), dict)
        return {key: self._typed(name, value, str) for key, value in values.items()}

    def integer(self, name: str) -> int:
        value = self._values.get(name, 0)
        with refusing(Status.INVALID_ARGUMENT, f"invalid value for field {name}"):
            return int(str(value))

    def flag(self, name: str) -> bool:
        value = self.text(name).lower() or "false"
        if value not in _TRUE | _FALSE:
            raise Status.INVALID_ARGUMENT(f"invalid value for field {name}")
        return value in _TRUE

    def child(self, name: str) -> Fields:
        return type(self)(self._typed(name, self._values.get(name, {}), dict))

    def children(self, name: str) -> list[Fields]:
        return [Fields(self._typed(name, value, dict)) for value in self._list(name)]


class Query(Fields):
    """A query string as a message: dots nest, and a repeated name makes a list."""

    @staticmethod
    def of_pairs(pairs: Iterable[tuple[str, str]]) -> Query:
        root: Json = {}
        for name, value in pairs:
            *parents, leaf = name.split(".")
            node: Any = root
            for parent in parents:
                node = node.setdefault(parent, {}) if isinstance(node, dict) else None
            if not isinstance(node, dict) or not isinstance(node.setdefault(leaf, []), list):
                raise Status.INVALID_ARGUMENT(f"invalid query parameter {name}")
            node[leaf].append(value)
        return Query(root)

    def text(self, name: str, missing: str = "") -> str:
        values = self.texts(name)
        if len(values) > 1:
            raise Status.INVALID_ARGUMENT(f"too many values for field {name}")
        return Fields({name: values[0] if values else ""}).text(name, missing)

    def integer(self, name: str) -> int:
        return Fields({name: self.text(name) or 0}).integer(name)


@dataclass(frozen=True, slots=True)
class Call:
    """One request as a handler sees it: its message, and the variable parts of its path."""

    fields: Fields
    path: tuple[str, ...] = ()
