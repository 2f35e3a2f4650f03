"""Transaction ids and outpoints, as validated text."""

import re
from typing import Self

from .errors import DecodeError

_TXID = re.compile(r"[0-9a-f]{64}")
_OUTPOINT = re.compile(r"[0-9a-f]{64}:(0|[1-9][0-9]{0,9})")


def parse_txid(text: str) -> str:
    """Return a txid in its one spelling: lower-case hex, in display order."""
    if not isinstance(text, str) or not _TXID.fullmatch(text.lower()):
        raise DecodeError(f"{text!r:.80} is not a txid (64 hex digits)", "invalid_txid")
    return text.lower()


class Outpoint(str):
    """The text `txid:vout`. It has one spelling, so equal outpoints are equal strings."""

    __slots__ = ()

    def __new__(cls, text: str) -> Self:
        if type(text) is cls:
            return text
        match = _OUTPOINT.fullmatch(text.lower()) if isinstance(text, str) else None
        if match is None or int(match[1]) > 0xFFFFFFFF:
            raise DecodeError(f"{text!r:.90} is not an outpoint (txid:index)", "invalid_outpoint")
        return super().__new__(cls, match[0])

    @classmethod
    def of(cls, txid: str, vout: int) -> Self:
        return cls(f"{txid}:{vout}")

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """From the 36 bytes of `serialize`, any of which spell one."""
        if len(data) != 36:
            raise DecodeError("an outpoint has 36 bytes", "invalid_outpoint")
        return str.__new__(cls, f"{data[31::-1].hex()}:{int.from_bytes(data[32:], 'little')}")

    @property
    def txid(self) -> str:
        return self[:64]

    @property
    def vout(self) -> int:
        return int(self[65:])

    def serialize(self) -> bytes:
        """The 36 bytes by which an input names it."""
        return bytes.fromhex(self[:64])[::-1] + int(self[65:]).to_bytes(4, "little")
