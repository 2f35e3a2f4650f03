"""Reading the fields of another party's JSON, each as one type and within bounds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import schnorr
from .encoding import from_hex
from .errors import DecodeError
from .text import replace_controls

Json = Mapping[str, Any]
_MAX_NUMBER = 2**53


@dataclass(frozen=True, slots=True)
class Fields:
    """A JSON object, and what to call it in an error."""

    values: Json
    what: str

    @classmethod
    def of(cls, value: object, what: str) -> "Fields":
        if not isinstance(value, Mapping):
            raise DecodeError(f"{what} is not a JSON object")
        return cls(value, what)

    @classmethod
    def parse(cls, text: str | bytes, what: str) -> "Fields":
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            raise DecodeError(f"{what} is not JSON") from None
        return cls.of(value, what)

    def has(self, name: str) -> bool:
        return self.values.get(name) is not None

    def part(self, name: str) -> "Fields":
        """The object inside it, which is empty if absent."""
        return self.of(self.values[name] if self.has(name) else {}, f"{name} of {self.what}")

    def items(self, name: str) -> list[Any]:
        value = self.values.get(name, [])
        if not isinstance(value, list):
            raise self.wrong(name, "a list")
        return value

    def text(self, name: str, limit: int = 2048) -> str:
        value = self.values.get(name)
        if not (isinstance(value, str) and len(value) <= limit and value.isprintable()):
            raise self.wrong(name, f"plain text of at most {limit} characters")
        return value

    def remark(self, name: str) -> str:
        """Whatever it says for people to read, made short and harmless to print."""
        value = self.values.get(name)
        said = str(value)[:200] if isinstance(value, str | int | float) else ""
        return replace_controls(said, lambda control: " ")

    def number(self, name: str, default: int | None = None) -> int:
        """A whole number from zero up, written as a number or in decimal digits."""
        value = self.values[name] if self.has(name) else default
        if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= 16:
            value = int(value)
        if type(value) is not int or not 0 <= value < _MAX_NUMBER:
            raise self.wrong(name, "a whole number")
        return value

    def hex(self, name: str, size: int = 32) -> bytes:
        return from_hex(self.text(name), f"{name} of {self.what}", size)

    def key(self, name: str) -> bytes:
        """An x-only key, which may have been written compressed."""
        key = from_hex(self.text(name), f"{name} of {self.what}")
        if not schnorr.is_public_key(key):
            raise self.wrong(name, "a public key")
        return schnorr.xonly(key)

    def only(self, *names: str) -> None:
        if unknown := sorted(self.values.keys() - set(names)):
            raise DecodeError(f"{self.what} has the unknown field {unknown[0]!r:.40}")

    def wrong(self, name: str, expected: str) -> DecodeError:
        return DecodeError(f"{name} of {self.what} is missing, or is not {expected}")
