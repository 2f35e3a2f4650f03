"""The Python API's types as pydantic models, which check requests and describe results."""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import operator
import os
import sys
import typing
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model

from arknode.api.health import Health
from arknode.api.operation import Operation
from arknode.api.views import Movement
from arknode.audit import Audit
from arknode.messages.actions import Payment
from arknode.messages.plain import Units
from arknode.storage.balance import Balance
from arknode.web.extra_calls import Recipient
from arknode.web.values import choices, fields_of, is_object

_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
"""A misspelt `dry_run` must not pay."""
_HEX = Field(pattern="^[0-9a-fA-F]*$", description="In hex.")
_PYTHON_ONLY = (Operation, os.PathLike, date, timedelta)
_COMPUTED = {Movement: "outcome", Health: "ok level", Audit: "ok", Balance: "total"}
"""The properties that `as_json()` adds."""
_OMITTED = {(Payment, "script")}
_NAMES: dict[str, type] = {}


def body_model(name: str, parameters: Iterable[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {p.name: (argument(p.annotation), default(p)) for p in parameters}
    return create_model(name, __config__=_STRICT, **fields)


def default(parameter: inspect.Parameter) -> Any:
    return ... if parameter.default is parameter.empty else parameter.default


def argument(hint: Any) -> Any:
    """What JSON can give for it. Text stands for a date, a span of time or an operation."""
    kept = [each for each in choices(hint) if (typing.get_origin(each) or each) not in _PYTHON_ONLY]
    if any(isinstance(each, enum.EnumType) for each in kept):
        kept.remove(str)
    if str in kept and bytes in kept:
        kept.remove(bytes)
    return functools.reduce(operator.or_, map(_one_argument, kept))


def _one_argument(hint: Any) -> Any:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (Iterable, Sequence):
        is_rows = typing.get_origin(choices(args[0])[0]) is tuple
        return list[_row() if is_rows else argument(args[0])]  # type: ignore[misc]
    if origin is Mapping:
        return dict[str, argument(args[1])]  # type: ignore[misc]
    if isinstance(hint, enum.EnumType):
        return Literal[tuple(map(str, hint))]
    return Annotated[str, _HEX, AfterValidator(bytes.fromhex)] if hint is bytes else hint


@functools.cache
def _row() -> Any:
    model = body_model("ListRow", inspect.signature(Recipient, eval_str=True).parameters.values())
    return Annotated[model, AfterValidator(lambda row: (row.address, row.amount, row.label))]


def result(hint: Any) -> Any:
    """The type of its `as_json()`."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if len(options := choices(hint)) > 1:
        return functools.reduce(operator.or_, map(result, options))
    if origin in (list, tuple):
        return list[result(args[0])]  # type: ignore[misc]
    if origin is dict:
        return dict[str, result(args[1])]  # type: ignore[misc]
    if hint is Operation or is_object(hint):
        return _model(Movement if hint is Operation else hint)
    if isinstance(hint, enum.EnumType):  # As a plain list, since "" makes no name in a client.
        return Literal[tuple(each.value for each in hint)]  # type: ignore[var-annotated]
    if hint is bytes:
        return Annotated[str, _HEX]
    if hint is Units:
        return Annotated[str, Field(pattern="^-?[0-9]+$", description="A whole number, as digits.")]
    return str if isinstance(hint, type) and issubclass(hint, str) else hint


@functools.cache
def _model(cls: type) -> type[BaseModel]:
    hints = {name: hint for name, hint in fields_of(cls).items() if (cls, name) not in _OMITTED}
    for name in _COMPUTED.get(cls, "").split():
        hints[name] = typing.get_type_hints(getattr(cls, name).fget)["return"]
    about, notes = _docstrings(cls)
    fields: dict[str, Any] = {
        name: (result(hint), Field(description=notes[name]) if name in notes else ...)
        for name, hint in hints.items()
    }
    name = cls.__name__
    if _NAMES.setdefault(name, cls) is not cls:
        name = cls.__module__.split(".")[-2].capitalize() + name
    return create_model(name, __doc__=about, **fields)


def _docstrings(cls: type) -> tuple[str | None, dict[str, str]]:
    """Its own, and those under its fields."""
    notes, found = {}, _classes_in(cls.__module__)[cls.__name__]
    for pair in pairwise(found.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                notes[name] = text
    return ast.get_docstring(found), notes


@functools.cache
def _classes_in(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
