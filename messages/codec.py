"""One msgpack codec for every message and stored record, derived from type hints.

A tagged record is the array `[tag, version, *fields]`; any other dataclass is `[*fields]`.
Fields are positional, so a record grows only by appending fields that have defaults. Types are
checked in both directions: a wrong value fails the turn that made it, not the one that reads it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import inspect
import sys
import threading
import types
import typing
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, dataclass_transform

import msgpack

from arknode.messages.errors import ArknodeError
from arknode.messages.expressions import Convert, Expressions, wrong
from arknode.messages.frozen import is_ours as is_ours
from arknode.messages.frozen import is_sealed, speed_up

MAX_BYTES = 64 << 20
MAX_MESSAGE = MAX_BYTES // 2
"""Leaves room for the records that wrap a message."""
_SMALL = 1 << 18
_HARMLESS = 1_024
_RECALLED_ROWS, _RECALLED_BYTES = 2_048, 4_096
_STORABLE = (
    "Use int, float, bool, str, bytes, an enum, tuple[X, ...], dict[str, X], X | None, "
    "a dataclass or a record"
)

T = TypeVar("T")
R = TypeVar("R", bound="Record")


class CodecError(ArknodeError):
    """A value does not match its declared type, or bytes are not a record."""

    codes = ("undecodable",)


class UnknownTag(CodecError):
    """No class in this process has the tag, so the record may be a host program's and sound."""


class Record:
    """Base of everything with a tag: messages, effects, states and table rows."""

    __slots__ = ()
    TAG: ClassVar[str]
    VERSION: ClassVar[int]

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        """Rewrite the raw fields of an older version as those of the current one."""
        return fields

    def ordering_key(self) -> str:
        """Mail to one actor keeps its order within a key; a stuck key delays no other."""
        return ""


RECORDS: dict[str, type[Record]] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record(tag: str, version: int = 1) -> Callable[[type[R]], type[R]]:
    """Make a `Record` subclass a frozen dataclass, stored under a tag that never changes."""

    def define(cls: type[R]) -> type[R]:
        return register(tag, version)(dataclasses.dataclass(frozen=True, slots=True)(cls))

    return define


def register(tag: str, version: int = 1) -> Callable[[type[R]], type[R]]:
    """Give a tag to a `Record` subclass that is already a dataclass."""

    def define(cls: type[R]) -> type[R]:
        known = RECORDS.get(tag)
        if known and (known.__module__, known.__qualname__) != (cls.__module__, cls.__qualname__):
            raise CodecError(f"tag {tag!r} already belongs to {known.__qualname__}")
        if not is_ours(cls):  # A test checks ours, so that start-up need not.
            check_fields(cls)
        cls.TAG, cls.VERSION = tag, version
        RECORDS[tag] = cls
        forget_rows()  # A reloaded module gives an old tag a new class.
        return cls

    return define


def check_fields(cls: type) -> None:
    """Name any field that could never be stored, in this dataclass or in one that it holds."""
    source = _Source(reading=False)
    source.dataclasses.append(cls)
    for each in source.dataclasses:  # It grows as fields are met.
        for name, hint in known_hints(each).items():
            source.where = f"{each.__name__}.{name}"
            try:
                source.convert(hint, "value")
            except TypeError as error:
                raise CodecError(f"{error}. {_STORABLE}") from None


def known_hints(cls: type) -> dict[str, Any]:
    """The types of its stored fields, less those that name a class not yet defined."""
    hints: dict[str, Any] = {}
    for field in dataclasses.fields(cls):
        owner = next((c for c in cls.__mro__ if field.name in inspect.get_annotations(c)), cls)
        names = {**vars(owner), **getattr(sys.modules.get(owner.__module__), "__dict__", {})}
        holder = types.SimpleNamespace(__annotations__={field.name: field.type})
        with contextlib.suppress(NameError, AttributeError):
            hints |= typing.get_type_hints(holder, names) if field.init else {}
    return hints


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.pack = msgpack.Packer().pack  # Making a packer costs more than a small record does.
        self.is_exact = True
        """Whether what was last written would be read back as equal, type for type."""


_per_thread = _PerThread()
_rows: dict[bytes, Record] = {}


def encode(value: Record, limit: int = MAX_BYTES) -> bytes:
    try:
        data: bytes = _per_thread.pack(_RECORD_WRITERS[type(value)](value))
    except Exception as error:
        raise CodecError(f"cannot store {type(value).__name__}: {error}") from error
    size = len(data)
    if size > _SMALL:
        _per_thread.pack = msgpack.Packer().pack  # A packer never gives its buffer back.
    if size > limit:
        raise CodecError(f"cannot store {type(value).__name__}: over {limit} bytes")
    return data


def encode_row(value: Record, limit: int = MAX_BYTES) -> bytes:
    """`encode` for a row that `recall` will soon be asked for, and then need not decode."""
    _per_thread.is_exact = True
    data = encode(value, limit)
    if _per_thread.is_exact:
        _remember(data, value)
    return data


def decode(data: bytes, expected: type[T]) -> T:
    if len(data) > MAX_BYTES:
        raise CodecError(f"record is over {MAX_BYTES} bytes")
    try:
        if len(data) > _HARMLESS:
            _check_lengths(data)
        value = _read_record(msgpack.unpackb(data, strict_map_key=False))
    except UnknownTag:
        raise
    except Exception as error:  # A field's own constructor may raise anything.
        raise CodecError(f"cannot read record: {error}") from error
    if not isinstance(value, expected):
        raise CodecError(f"expected {expected.__name__}, found {type(value).__name__}")
    return value


def recall(data: bytes, expected: type[T]) -> T:
    """`decode` for rows, which are read far more often than they change.

    Equal bytes may give the very same object, so the caller must change nothing inside it.
    """
    value = _rows.get(data)
    if isinstance(value, expected):
        return value
    row = decode(data, expected)
    _remember(data, row)
    return row


def forget_rows() -> None:
    _rows.clear()


def _remember(data: bytes, value: Any) -> None:
    if len(data) <= _RECALLED_BYTES:
        if len(_rows) >= _RECALLED_ROWS:
            _rows.clear()  # The few that are in use come back for less than an order would cost.
        _rows[data] = value


def _check_lengths(data: bytes) -> None:
    """Walk the data and build nothing, to see that all it declares is there.

    unpackb bounds each length by the size of the input, but allocates that much for each of
    hundreds of nested arrays before it finds them empty.
    """
    walker = msgpack.Unpacker(max_buffer_size=len(data))
    walker.feed(data)
    walker.skip()


def stored_fields(cls: type) -> list[tuple[dataclasses.Field[Any], Any]]:
    """The fields of a dataclass that are written, in order, each with its type."""
    hints = typing.get_type_hints(cls)
    return [(field, hints[field.name]) for field in dataclasses.fields(cls) if field.init]


class _Compiled(dict[type, Convert]):
    """Converters made on first use, so that start-up pays only for the types it meets."""

    def __init__(self, build: Callable[[type], Convert]) -> None:
        self._build = build

    def __missing__(self, cls: type) -> Convert:
        self[cls] = convert = self._build(cls)
        speed_up(cls)
        return convert


def _record_writer(cls: type) -> Convert:
    if not issubclass(cls, Record):
        raise TypeError(f"{cls.__name__} is not a record")
    return _WRITERS[cls]


def _read_record(raw: Any) -> Any:
    if type(raw) is not list or len(raw) < 2 or type(raw[0]) is not str:
        raise TypeError("not a tagged record")
    cls = RECORDS.get(raw[0])
    if cls is None:
        raise UnknownTag(f"cannot read record: unknown tag {raw[0][:60]!r}")
    if raw[1] != cls.VERSION:
        if raw[1] > cls.VERSION:
            raise ValueError(f"{cls.TAG} version {raw[1]} is from a newer release")
        raw = [*raw[:2], *cls.upgrade(raw[1], raw[2:])]
    return _READERS[cls](raw)


def _inexact(value: T) -> T:
    """It is stored as another type, or it can be changed afterwards."""
    _per_thread.is_exact = False
    return value


class _Source(Expressions):
    def __init__(self, reading: bool) -> None:
        super().__init__(reading, _inexact)
        self.dataclasses: list[type] = []
        """The untagged ones that it has met."""

    def instance(self, cls: type, var: str) -> str:
        if issubclass(cls, Record):
            return self.tagged((cls,), var)
        name = self.name(cls)
        if issubclass(cls, enum.Enum):
            if self.reading:
                return f"{name}({var})"
            return f"({var} if type({var}) is {name} else inexact({name}({var})))._value_"
        if issubclass(cls, str):
            made = f"{name}({var})"
            made = (
                made if self.reading else f"({var} if type({var}) is {name} else inexact({made}))"
            )
            return self.checked(made, f"isinstance({var}, str)", var, cls.__name__)
        if issubclass(cls, int):  # As digits, since it may pass msgpack's 64 bits.
            test = f"type({var}) is {'str' if self.reading else name}"
            made = f"{name if self.reading else 'str'}({var})"
            return self.checked(made, test, var, cls.__name__)
        if not dataclasses.is_dataclass(cls):
            raise TypeError(f"{self.where} has a type that cannot be stored: {cls.__name__}")
        if cls not in self.dataclasses:
            self.dataclasses.append(cls)
        table = self.name(_READERS if self.reading else _WRITERS)
        test = f"type({var}) is {'list' if self.reading else name}"
        made = self.checked(f"{table}[{name}]({var})", test, var, cls.__name__)
        if self.reading and hasattr(cls, "from_text"):  # It took the place of a stored sentence.
            return f"({name}.from_text({var}) if type({var}) is str else {made})"
        return made

    def tagged(self, classes: tuple[Any, ...], var: str) -> str:
        if not all(isinstance(cls, type) and issubclass(cls, Record) for cls in classes):
            raise TypeError(f"{self.where}: only tagged records can share a union")
        wanted = f"{self.where} takes {' or '.join(cls.__name__ for cls in classes)}"

        def check(value: Any) -> Any:
            return value if isinstance(value, classes) else wrong(value, wanted)

        if self.reading:
            return f"{self.name(check)}({self.name(_read_record)}({var}))"
        written = f"{self.name(_WRITERS)}[type({var})]({var})"
        test = f"isinstance({var}, {self.name(classes)})"
        return f"({written} if {test} else wrong({var}, {wanted!r}))"


def _build_writer(cls: type) -> Convert:
    source, lines, items = _Source(reading=False), [], []
    if issubclass(cls, Record):
        if "TAG" not in vars(cls):
            raise TypeError(f"{cls.__name__} has no tag: declare it with @record")
        items += [repr(cls.TAG), repr(cls.VERSION)]
    source.trusts_mappings = is_ours(cls)
    if not is_sealed(cls):
        lines.append(f"{source.name(_per_thread)}.is_exact = False")
    for index, (field, hint) in enumerate(stored_fields(cls)):
        source.where = f"{cls.__name__}.{field.name}"
        lines.append(f"f{index} = value.{field.name}")
        items.append(source.convert(hint, f"f{index}"))
    return source.function([*lines, f"return [{', '.join(items)}]"])


def _build_reader(cls: type) -> Convert:
    source, fields = _Source(reading=True), stored_fields(cls)
    start = 2 if issubclass(cls, Record) else 0

    def with_defaults(raw: list[Any]) -> Any:
        # Written before its last fields existed: convert what is there, default the rest.
        count = len(raw) - start
        if count > len(fields):
            raise ValueError(f"{cls.__name__} has fields from a newer release")
        if count not in shorter:
            shorter[count] = source.function([f"return {name}({', '.join(items[:count])})"])
        return shorter[count](raw)

    shorter: dict[int, Convert] = {}
    name, items = source.name(cls), []
    for index, (field, hint) in enumerate(fields, start):
        source.where = f"{cls.__name__}.{field.name}"
        keyword = f"{field.name}=" if any(f.kw_only for f, _ in fields) else ""
        items.append(keyword + source.convert(hint, f"value[{index}]"))
    return source.function(
        [
            f"if len(value) != {start + len(fields)}: return {source.name(with_defaults)}(value)",
            f"return {name}({', '.join(items)})",
        ]
    )


_WRITERS = _Compiled(_build_writer)
_RECORD_WRITERS = _Compiled(_record_writer)
_READERS = _Compiled(_build_reader)
