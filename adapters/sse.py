"""Server-sent events: bytes in, whole frames out."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.adapters.transport import Frame, TransportError

MAX_FRAME = 16 * 1024 * 1024


class FrameParser:
    """Holds at most one unfinished frame, of at most `limit` bytes."""

    def __init__(self, limit: int = MAX_FRAME) -> None:
        self._limit = limit
        self._line = bytearray()
        self._after_cr = False
        self._size = 0
        self._event = ""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        if not chunk:
            return
        split_line_end = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        for piece in chunk[split_line_end:].splitlines(keepends=True):
            self._size += len(piece)
            if self._size > self._limit:
                raise TransportError(f"an event is longer than {self._limit} bytes")
            self._line += piece
            if piece.endswith((b"\n", b"\r")) and (frame := self._end_line()):
                yield frame

    def _end_line(self) -> Frame | None:
        line = bytes(self._line).rstrip(b"\r\n")
        self._line.clear()
        if not line:
            data, event = self._data, self._event
            self._data, self._event, self._size = [], "", 0
            return Frame(b"\n".join(data), event) if data or event else None
        name, _, value = line.partition(b":")
        if name == b"data":
            self._data.append(value.removeprefix(b" "))
        elif name == b"event":
            self._event = value.strip().decode("latin-1")
        return None
