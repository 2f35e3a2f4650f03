"""The source of the codec's converters, as far as it deals with Python's own types."""

from __future__ import annotations

import abc
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

Convert = Callable[[Any], Any]


def wrong(value: Any, wanted: str) -> Any:
    raise TypeError(f"{wanted}, not {type(value).__name__}")


class Expressions(abc.ABC):
    """Python expressions that check and convert one value, in one direction."""

    def __init__(self, reading: bool, inexact: Convert) -> None:
        """A writer passes `inexact` each value that would not be read back just as it is."""
        self.reading = reading
        self.scope: dict[str, Any] = {"wrong": wrong, "inexact": inexact}
        self.where = ""
        self.trusts_mappings = False
        """Whether a field that is declared a `Mapping` is known never to change."""

    @abc.abstractmethod
    def instance(self, cls: type, var: str) -> str: ...

    @abc.abstractmethod
    def tagged(self, classes: tuple[Any, ...], var: str) -> str: ...

    def name(self, value: object) -> str:
        name = f"n{len(self.scope)}"
        self.scope[name] = value
        return name

    def checked(self, result: str, test: str, var: str, wanted: str) -> str:
        return f"({result} if {test} else wrong({var}, {f'{self.where} takes {wanted}'!r}))"

    def convert(self, hint: Any, var: str) -> str:
        origin, args = typing.get_origin(hint), typing.get_args(hint)
        if hint in (int, str, bytes, bool):
            if hint is str and not self.reading:
                other = self.checked(f"inexact({var})", f"isinstance({var}, str)", var, "str")
                return f"({var} if type({var}) is str else {other})"
            return self.checked(var, f"type({var}) is {hint.__name__}", var, hint.__name__)
        if hint is float:
            other = self.checked(f"inexact(float({var}))", f"type({var}) is int", var, "float")
            return f"({var} if type({var}) is float else {other})"
        if origin in (types.UnionType, typing.Union):
            rest = tuple(arg for arg in args if arg is not types.NoneType)
            inner = self.convert(rest[0], var) if len(rest) == 1 else self.tagged(rest, var)
            return inner if rest == args else f"(None if {var} is None else {inner})"
        if origin is tuple and args:
            return self.sequence(args, var)
        if origin in (dict, Mapping) and args:
            if not (isinstance(args[0], type) and issubclass(args[0], int | str | bytes)):
                raise TypeError(f"{self.where} has keys that cannot be stored: {args[0]}")
            key, item = self.name(None), self.name(None)
            pair = f"{self.convert(args[0], key)}: {self.convert(args[1], item)}"
            body = f"{{{pair} for {key}, {item} in {var}.items()}}"
            is_fixed = origin is Mapping and self.trusts_mappings
            body = body if self.reading or is_fixed else f"inexact({body})"
            return self.checked(body, f"type({var}) is dict", var, "dict")
        if isinstance(hint, type):
            return self.instance(hint, var)
        raise TypeError(f"{self.where} has a type that cannot be stored: {hint}")

    def sequence(self, args: tuple[Any, ...], var: str) -> str:
        test = f"type({var}) is {'list' if self.reading else 'tuple'}"
        if args[-1] is ...:
            item = self.name(None)
            body = f"[{self.convert(args[0], item)} for {item} in {var}]"
            body = f"(tuple({body}) if {var} else ())" if self.reading else f"({var} and {body})"
            return self.checked(body, test, var, "tuple")
        items = "".join(f"{self.convert(arg, f'{var}[{i}]')}, " for i, arg in enumerate(args))
        return self.checked(f"({items})", f"{test} and len({var}) == {len(args)}", var, "tuple")

    def function(self, lines: list[str]) -> Convert:
        made: dict[str, Convert] = {}
        exec("def convert(value):\n    " + "\n    ".join(lines), self.scope, made)
        return made["convert"]
