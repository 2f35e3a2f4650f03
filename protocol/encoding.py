"""Byte-level encodings and hashes that the other modules share."""

import hashlib
from collections.abc import Sequence
from functools import cache

from .errors import DecodeError


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def tagged_hash(tag: str, data: bytes) -> bytes:
    """The domain-separated hash of BIP340."""
    return hashlib.sha256(_tag_prefix(tag) + data).digest()


@cache
def _tag_prefix(tag: str) -> bytes:
    return sha256(tag.encode()) * 2


def from_hex(text: str, what: str, size: int | None = None) -> bytes:
    """Decode hex from another party; `what` names it in the error."""
    try:
        data = bytes.fromhex(text)
    except (ValueError, TypeError):
        raise DecodeError(f"{what} is not hex") from None
    if size is not None and len(data) != size:
        raise DecodeError(f"{what} has {len(data)} bytes instead of {size}")
    return data


def compact_size(number: int) -> bytes:
    if number < 0xFD:
        return number.to_bytes()
    if number <= 0xFFFF:
        return b"\xfd" + number.to_bytes(2, "little")
    return b"\xfe" + number.to_bytes(4, "little")


def uint32(number: int) -> bytes:
    return number.to_bytes(4, "little")


def sized(data: bytes) -> bytes:
    """`data` behind its length."""
    size = len(data)
    return (size.to_bytes() if size < 0xFD else compact_size(size)) + data


def encode_stack(items: Sequence[bytes]) -> bytes:
    """A witness stack."""
    return compact_size(len(items)) + b"".join(map(sized, items))


def decode_stack(data: bytes) -> tuple[bytes, ...]:
    reader = Reader(data, "witness")
    items = reader.stack()
    reader.finish()
    return items


class Reader:
    """A stream that refuses to read past its end, so no claimed length is ever allocated."""

    __slots__ = ("_at", "_data", "_what")

    def __init__(self, data: bytes, what: str) -> None:
        self._data, self._what, self._at = data, what, 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self._at

    def read(self, count: int) -> bytes:
        start, end = self._at, self._at + count
        if end > len(self._data):
            raise DecodeError(f"the {self._what} is cut short")
        self._at = end
        return self._data[start:end]

    def number(self, width: int) -> int:
        return int.from_bytes(self.read(width), "little")

    def size(self) -> int:
        first = self.read(1)[0]
        if first < 0xFD:
            return first
        width, least = {0xFD: (2, 0xFD), 0xFE: (4, 1 << 16), 0xFF: (8, 1 << 32)}[first]
        number = self.number(width)
        if number < least:
            raise DecodeError(f"the {self._what} holds a length that is not in its shortest form")
        return number

    def sized(self) -> bytes:
        data, start = self._data, self._at + 1
        if start <= len(data) and (size := data[start - 1]) < 0xFD and start + size <= len(data):
            self._at = start + size
            return data[start : start + size]
        return self.read(self.size())

    def stack(self) -> tuple[bytes, ...]:
        return tuple([self.sized() for _ in range(self.size())])

    def finish(self) -> None:
        if self.remaining:
            raise DecodeError(f"the {self._what} is followed by {self.remaining} stray bytes")
