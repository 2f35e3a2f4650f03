"""Typed reading of JSON from a server that is not trusted. Every failure is a `DecodeError`."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Any

from arknode.protocol.encoding import from_hex
from arknode.protocol.errors import DecodeError
from arknode.protocol.outpoint import Outpoint, parse_txid
from arknode.protocol.tx import MAX_MONEY
from arknode.protocol.uri import tidy_label

MAX_ITEMS = 10_000
MAX_SCRIPT = 10_000
MAX_INT = 2**63 - 1
MAX_UINT32 = 2**32 - 1
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_WORD = re.compile(r"[!-~]*")
_decode = json.JSONDecoder(parse_float=Decimal).decode  # `json.loads` makes one for each call.


def one_line(text: str, limit: int = 300) -> str:
    """Another party's words, made safe for a terminal, a log and the store."""
    shown = tidy_label(text[:limit])
    return shown + "..." if len(text) > limit else shown


def load(body: bytes) -> Value:
    """Fractions are read as decimals, since Bitcoin Core writes amounts that way."""
    try:
        return Value(_decode(body.decode(json.detect_encoding(body), "surrogatepass")), "reply")
    except (ValueError, RecursionError, ArithmeticError):
        raise DecodeError("the reply is not JSON") from None


class Value:
    """One place in a JSON document. A missing field is null, which only a default can stand for."""

    __slots__ = ("_name", "raw")

    def __init__(self, raw: Any, name: str) -> None:
        self.raw = raw
        self._name = name

    def __getitem__(self, name: str) -> Value:
        return Value(self.mapping().get(name), name)

    @property
    def is_null(self) -> bool:
        return self.raw is None

    def or_(self, default: object) -> Value:
        """Protobuf's JSON may leave out a field that has its default value."""
        return Value(default, self._name) if self.raw is None else self

    def wrong(self, wanted: str) -> DecodeError:
        return DecodeError(f"{self._name} is {'missing' if self.is_null else f'not {wanted}'}")

    def mapping(self) -> dict[str, Any]:
        if not isinstance(self.raw, dict):
            raise self.wrong("an object")
        return self.raw

    def items(self, limit: int = MAX_ITEMS) -> list[Value]:
        if not isinstance(self.raw, list) or len(self.raw) > limit:
            raise self.wrong(f"a list of at most {limit} items")
        name = f"an item of {self._name}"
        return [Value(item, name) for item in self.raw]

    def pairs(self) -> list[tuple[Value, Value]]:
        if len(self.mapping()) > MAX_ITEMS:
            raise self.wrong(f"an object of at most {MAX_ITEMS} entries")
        key_name, name = f"a key of {self._name}", f"an entry of {self._name}"
        return [(Value(key, key_name), Value(item, name)) for key, item in self.raw.items()]

    def flag(self) -> bool:
        if not isinstance(self.raw, bool):
            raise self.wrong("true or false")
        return self.raw

    def integer(self, low: int = 0, high: int = MAX_INT) -> int:
        """A number, or the digits of one: protobuf quotes its 64-bit integers."""
        raw = self.raw
        if isinstance(raw, str) and _INTEGER.fullmatch(raw):
            raw = int(raw)
        if type(raw) is not int or not low <= raw <= high:
            raise self.wrong(f"a whole number from {low} to {high}")
        return raw

    def decimal(self, high: int) -> Decimal:
        if type(self.raw) not in (int, Decimal) or not 0 <= self.raw <= high:
            raise self.wrong(f"a number from 0 to {high}")
        return Decimal(self.raw)

    def amount(self) -> int:
        return self.integer(0, MAX_MONEY)

    def text(self) -> str:
        # JSON can spell half a surrogate pair, which nothing downstream could encode.
        if not isinstance(self.raw, str) or not (self.raw.isascii() or _encodable(self.raw)):
            raise self.wrong("text")
        return self.raw

    def word(self, longest: int = 256, shortest: int = 1) -> str:
        """An id, a token or base64: text that is safe to send back in a header or a URL."""
        if not shortest <= len(self.text()) <= longest or not _WORD.fullmatch(self.raw):
            raise self.wrong(f"a word of {shortest} to {longest} plain characters")
        return self.text()

    def hex(self, size: int | None = None) -> bytes:
        """Exactly `size` bytes, or else no more than a script may have."""
        return from_hex(self.word(2 * (size or MAX_SCRIPT), 0), self._name, size)

    def txid(self) -> str:
        """A transaction id, or a block hash."""
        try:
            return parse_txid(self.raw)
        except DecodeError:
            raise self.wrong("64 hex digits") from None

    def outpoint(self) -> Outpoint:
        return Outpoint.of(self["txid"].txid(), self["vout"].or_(0).integer(0, MAX_UINT32))


def _encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeError:
        return False
    return True
