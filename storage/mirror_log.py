"""A mirror's one file: a copy of every row, then the changes since, as checksummed frames.

It is only appended to, cut back to a whole frame, or replaced by a rename. That is all that a
network filesystem can be trusted with; LMDB needs locks and a coherent memory map.

    file   = MAGIC frame...
    frame  = size crc32(size) zlib(msgpack(rows, files)) footer blake2b(all of that)

The footer lets a writer find the last frame without reading those before it.
"""

from __future__ import annotations

import hashlib
import os
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import msgpack

from arknode.messages.errors import StoreError

LOG = "mirror.log"
MAGIC = b"arknode mirror 1\n"

Row = tuple[bytes, bytes | None]
"""A key, and its value unless it was deleted."""

_HEADER = struct.Struct(">QI")
_FOOTER = struct.Struct(">16s16sQd?QQ")
_DIGEST = 16
_TRAILER = _FOOTER.size + _DIGEST


@dataclass(frozen=True, slots=True)
class Head:
    """Which commit of which store a frame brings the copy up to."""

    wallet: bytes
    run: bytes
    version: int
    at: float
    waits: bool
    base: int = 0
    """Where the copy of every row ended. Zero in the frames of that copy."""
    offset: int = 0
    """Where the frame starts, so that one that a stalled writer has added late is not believed."""


@dataclass(frozen=True, slots=True)
class Frame:
    head: Head
    end: int
    body: bytes

    def content(self) -> tuple[list[Row], dict[str, bytes]]:
        rows, files = msgpack.unpackb(zlib.decompress(self.body))
        return rows, files


class LogReader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        self.damaged = False
        """After `frames`: they ended at something other than an append that was cut short."""
        if self.size and self._read(0, len(MAGIC)) != MAGIC:
            message = f"{file.name} is damaged, or is no mirror that this release can read"
            raise StoreError(message, "mirror_damaged")

    def frames(self) -> Iterator[Frame]:
        """From the first, up to any that is not whole."""
        offset = len(MAGIC)
        while frame := self._frame_at(offset):
            yield frame
            offset = frame.end
        size = self._size_at(offset)
        is_cut_short = offset + (_HEADER.size if size is None else size) > self.size
        self.damaged = not is_cut_short

    def last(self) -> Frame | None:
        """Only a file that does not end in a whole frame is read from its start."""
        if self.size >= len(MAGIC) + _TRAILER:
            head = Head(*_FOOTER.unpack(self._read(self.size - _TRAILER, _FOOTER.size)))
            if (frame := self._frame_at(head.offset)) and frame.end == self.size:
                return frame
        frame = None
        for frame in self.frames():  # noqa: B007
            pass
        return frame

    def first_files(self) -> dict[str, bytes]:
        """Those that came with the copy of every row, and so are the oldest in the log."""
        last = self.last()
        frame = self._frame_at(last.head.base) if last and last.head.base else None
        return frame.content()[1] if frame else {}

    def _frame_at(self, offset: int) -> Frame | None:
        size = self._size_at(offset)
        if size is None or offset + size > self.size:
            return None
        data = self._read(offset, size)
        if _digest(data[:-_DIGEST]) != data[-_DIGEST:]:
            return None
        head = Head(*_FOOTER.unpack(data[-_TRAILER:-_DIGEST]))
        body = data[_HEADER.size : -_TRAILER]
        return Frame(head, offset + size, body) if head.offset == offset else None

    def _size_at(self, offset: int) -> int | None:
        if offset + _HEADER.size > self.size:
            return None
        header = self._read(offset, _HEADER.size)
        size: int = _HEADER.unpack(header)[0]
        return size if header == _header(size) and size >= _HEADER.size + _TRAILER else None

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        if len(data := self._file.read(size)) < size:
            raise StoreError(f"{self._file.name} shrank while it was read", "mirror_failing")
        return data


def encode_frame(head: Head, offset: int, rows: Sequence[Row], files: Mapping[str, bytes]) -> bytes:
    body = zlib.compress(msgpack.packb((rows, files)), 1)
    footer = _FOOTER.pack(
        head.wallet, head.run, head.version, head.at, head.waits, head.base, offset
    )
    data = _header(_HEADER.size + len(body) + _TRAILER) + body + footer
    return data + _digest(data)


def _header(size: int) -> bytes:
    return _HEADER.pack(size, zlib.crc32(size.to_bytes(8, "big")))


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST).digest()
