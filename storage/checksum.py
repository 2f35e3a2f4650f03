"""The trailer that ends each stored value, and vouches for it and for its key.

It is the value's Adler-32, then the CRC-32 of the key, the value and that. A read checks the CRC
alone. A CRC also tells where one flipped bit is, and the Adler sum then confirms the repair.
"""

from __future__ import annotations

import struct
from zlib import adler32, crc32

import lmdb

TRAILER = 8
SOUND = 0x2144DF1C
"""The CRC-32 of any bytes that end in their own."""
FORMAT_KEY = b"meta/format"
UNSEALED_FORMATS = (b"1", b"2")

_POLYNOMIAL = 0xEDB88320
_MAX_MENDED = 1 << 16
_AS_BLANKS = bytes.maketrans(b"01", b" \t")
_pack = struct.Struct("<I").pack


class Damaged(lmdb.CorruptedError):
    """One of LMDB's own errors, so that no turn takes it for its actor's crash or its mail's."""


def seal(key: bytes, value: bytes) -> bytes:
    if key == FORMAT_KEY:  # In blanks, so that older releases can read the number and refuse it.
        return value + f"{crc32(key + value):032b}".encode().translate(_AS_BLANKS)
    value += _pack(adler32(value))
    return value + _pack(crc32(value, crc32(key)))


def unseal(key: bytes, stored: bytes) -> bytes:
    """The value as it was written, even if one bit of it has flipped since."""
    value = stored.rstrip() if key == FORMAT_KEY else stored[:-TRAILER]
    if seal(key, value) == stored:
        return value
    if len(stored) <= _MAX_MENDED:
        mended = _flip_back(stored, crc32(stored, crc32(key)) ^ SOUND)
        if seal(key, mended[:-TRAILER]) == mended:
            return mended[:-TRAILER]
    raise Damaged(f"the record {name_of(key)} fails its checksum")


def name_of(key: bytes) -> str:
    return ascii(key[:100].decode("latin-1"))


def _flip_back(stored: bytes, difference: int) -> bytes:
    """Undo the one flip that would change the CRC by this much, if there is one."""
    caused = _POLYNOMIAL
    for bit in reversed(range(8 * len(stored))):
        if caused == difference:
            mended = bytearray(stored)
            mended[bit // 8] ^= 1 << bit % 8
            return bytes(mended)
        caused = (caused >> 1) ^ (_POLYNOMIAL if caused & 1 else 0)
    return stored
