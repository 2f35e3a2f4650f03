"""One door for every public method: a closed node and an argument of the wrong type get our errors.

Values are checked where they are used. Types and sizes are checked here, against the annotations.
"""

from __future__ import annotations

import functools
import inspect
import math
import os
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from arknode.api.inputs import MAX_ITEMS, listed
from arknode.messages.codec import CodecError
from arknode.messages.errors import ArknodeError, InvalidInput, NotRunning, Refused
from arknode.protocol.errors import ProtocolError
from arknode.protocol.text import shown
from arknode.storage.reading import Overtaken

F = typing.TypeVar("F", bound=Callable[..., Any])

_SCALARS = {bool, int, float, types.NoneType}
"""A wrong one of these may raise nothing: `dry_run="no"` is true. So they are checked first."""
MAX_TEXT = 4 * 2**20
_REREADS = 3


def guard_methods(cls: type, needs_wallet: bool) -> None:
    for name, member in list(vars(cls).items()):
        if name.startswith("_") or name == "close":
            continue
        if isinstance(member, classmethod | staticmethod):
            setattr(cls, name, type(member)(guarded(member.__func__)))
        elif inspect.isfunction(member):
            setattr(cls, name, guarded(member, needs_wallet))


def guarded(function: F, needs_wallet: bool = False) -> F:
    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        if args and getattr(args[0], "_closed", False):
            raise NotRunning("the node is closed")
        link: Any = getattr(args[0], "_link", None) if args else None
        if link:
            link.store.need_own_process()
        if needs_wallet and args and not args[0]._has_wallet:
            raise Refused(f"{args[0].directory} holds a host's actors and no wallet", "no_wallet")
        _check(function, args, named, scalars=True)
        names = iter(_parameters(function)[0])
        args = tuple(_bounded(function, next(names, ""), value) for value in args)
        named = {name: _bounded(function, name, value) for name, value in named.items()}
        try:
            for _ in range(_REREADS if link else 0):
                sent = link.calls.sent
                try:
                    return function(*args, **named)
                except Overtaken:
                    if link.calls.sent != sent:  # Only a call that has just read can start again.
                        raise
            return function(*args, **named)
        except Exception as error:
            if not isinstance(error, ArknodeError) or isinstance(error, CodecError):
                _check(function, args, named, scalars=False)
            if isinstance(error, ProtocolError):
                raise InvalidInput(str(error), error.code) from None
            raise

    return typing.cast(F, call)


def _bounded(function: Callable[..., Any], name: str, value: Any) -> Any:
    """The value, if it is of a size to work on. A lazy iterable comes back as a list."""
    if isinstance(value, str):
        if len(value) > MAX_TEXT:
            message = f"{function.__name__}: {name} is longer than {MAX_TEXT} characters"
            raise InvalidInput(message, "too_large")
    elif name in _lists(function) and isinstance(value, Iterable) and type(value) is not bytes:
        items = listed(value, f"{function.__name__}: {name}")
        return value if isinstance(value, Collection) else items
    return value


@functools.cache
def _lists(function: Callable[..., Any]) -> set[str]:
    """The parameters that take several things."""
    return {
        name
        for name, (hint, _, _) in _parameters(function)[1].items()
        if any(typing.get_origin(one) in (Iterable, Sequence, Mapping) for one in _choices(hint))
    }


def _check(
    function: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], scalars: bool
) -> None:
    names, hints = _parameters(function)
    for name, value in (*zip(names, args, strict=False), *named.items()):
        hint, text, is_scalar = hints.get(name, (Any, "", False))
        if is_scalar == scalars and not _fits(value, hint):
            given = shown(value) if type(value) in _SCALARS else f"this {type(value).__name__}"
            raise InvalidInput(f"{function.__name__}: {name} takes {text}, not {given}")


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[list[str], dict[str, tuple[Any, str, bool]]]:
    hints = {}
    for name, text in function.__annotations__.items():
        holder = types.SimpleNamespace(__annotations__={name: text})
        try:
            hint = typing.get_type_hints(holder, function.__globals__)[name]
        except NameError:  # Imported only for type checkers.
            continue
        hints[name] = hint, str(text), set(_choices(hint)) <= _SCALARS
    return list(inspect.signature(function).parameters), hints


def _choices(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    return typing.get_args(hint) if is_union else (hint,)


def _fits(value: Any, hint: Any) -> bool:
    if len(choices := _choices(hint)) > 1:
        return any(_fits(value, choice) for choice in choices)
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any or not isinstance(origin, type):
        return True
    if origin is tuple and isinstance(value, tuple | list) and args and ... not in args:
        return len(value) == len(args) and all(map(_fits, value, args))
    if origin is bool:
        return value in (True, False) if isinstance(value, int) else False
    if origin in (int, float):
        numeric = isinstance(value, (int, origin)) and not isinstance(value, bool)
        return numeric and abs(value) < 1 << 63 and math.isfinite(value)
    if not isinstance(value, origin):
        return False
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return "\0" not in text and text.encode(errors="replace").decode() == text
    if isinstance(value, Mapping) and len(args) == 2:
        return all(_fits(key, args[0]) and _fits(item, args[1]) for key, item in value.items())
    if isinstance(value, Iterable) and len(args) == 1 and iter(value) is not value:
        return all(_fits(item, args[0]) for item in islice(value, MAX_ITEMS))
    return True
