"""Which keys of an open store are known to lie on sound pages, and what damage has been found.

A checksum cannot vouch for a row that has vanished, and LMDB may abort on a bad page. So the
pages around a key are checked before LMDB first goes there. Opening then costs the same for a
store of any size, and a range of keys is paid for once in each process.
"""

from __future__ import annotations

import contextlib
import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from zlib import crc32

from arknode.storage.checksum import FORMAT_KEY, SOUND, Damaged, unseal
from arknode.storage.pages import END, Meta, Snapshot, read_metas

T = TypeVar("T")

NOTE = "damaged"
"""A file beside the store, by which other processes and later starts learn of damage."""
_TRIES = 3


class Integrity:
    """Its checks run inside any transaction of the store, on the newest commit."""

    def __init__(self, file: Path) -> None:
        self.sealed = False
        """Whether rows have checksums, as they do from format 3."""
        self.damage = ""
        """The first that was found. Nothing is written after it."""
        self.flipped: set[bytes] = set()
        """Keys of rows with one flipped bit, which read right and are yet to be written again."""
        self.long_rows: set[bytes] = set()
        """Keys that have passed their checksum, and whose values are too long to read for that."""
        self._note = str(file.with_name(NOTE))
        self._file = file.open("rb", buffering=0)
        self._lock = threading.RLock()
        self._cleared: list[bytes] = []
        """The start and the end of each range of keys that LMDB may visit, in order."""
        self._snapshot: Snapshot | None = None

    def close(self) -> None:
        self._file.close()

    @property
    def is_all_clear(self) -> bool:
        return self._cleared == [b"", END]

    @property
    def is_noted(self) -> bool:
        return os.access(self._note, os.F_OK)

    @property
    def inode(self) -> int:
        return os.fstat(self._file.fileno()).st_ino

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def expect_checksums(self) -> None:
        with self._lock:
            self.sealed, self._snapshot = True, None
            self._cleared.clear()

    def metas(self) -> tuple[Meta, Meta]:
        with self._lock:
            return read_metas(self._read, self.size)

    def check_heads(self) -> None:
        def check(snapshot: Snapshot) -> None:
            snapshot.check_length(self.size)
            older, newer = self.metas()
            if older.commit != max(0, newer.commit - 1):
                raise Damaged(f"its heads name the commits {older.commit} and {newer.commit}")
            Snapshot(self._read, older, self._check_row)

        self._on_newest(check)

    def clear(self, key: bytes) -> None:
        """Make it safe to read, write or step away from this key."""
        if not bisect_right(self._cleared, key) & 1:
            self._on_newest(lambda snapshot: self._clear_around(snapshot, key))

    def check_some(self, start: bytes, leaves: int) -> bytes:
        """That many leaves, afresh. Gives the key to go on from, or `END`."""

        def check(snapshot: Snapshot) -> bytes:
            key, left = start, leaves
            while key != END and left:
                key, left = self._clear_around(snapshot, key), left - 1
            return key

        return self._on_newest(check, anew=True)

    def check_free_pages(self) -> None:
        self._on_newest(Snapshot.check_free_pages)

    def check_all(self) -> None:
        """Every page and row, afresh. If they are sound, so is the store, whatever was noted."""
        self.check_heads()
        with self._lock:
            self.flipped.clear()
            self._on_newest(Snapshot.check_all, anew=True)
            self._cleared[:], self._snapshot = [b"", END], None
        self._clear_note()

    def unseal(self, key: bytes, stored: bytes) -> bytes:
        """For a row whose CRC is not plainly right."""
        value = unseal(key, stored)
        if key != FORMAT_KEY:
            self.flipped.add(key)
        return value

    def found(self, error: Exception) -> Damaged:
        self.damage = self.damage or str(error)
        self._cleared.clear()  # What was sound a while ago need not be.
        self._snapshot = None
        with contextlib.suppress(OSError):
            Path(self._note).touch(0o600)
        return Damaged(str(error))

    def _clear_note(self) -> None:
        if not self.damage:
            with contextlib.suppress(OSError):
                os.unlink(self._note)

    def _clear_around(self, snapshot: Snapshot, key: bytes) -> bytes:
        """Its neighbours too: a cursor steps there, and a wrong key above would send rows there."""
        low, high = snapshot.check_leaf(key)
        if low:
            snapshot.check_leaf(low, below=True)
        if high != END:
            snapshot.check_leaf(high)
        first, last = bisect_left(self._cleared, low), bisect_right(self._cleared, high)
        self._cleared[first:last] = [low][first & 1 :] + [high][last & 1 :]
        return high

    def _on_newest(self, check: Callable[[Snapshot], T], anew: bool = False) -> T:
        """A head that is being written can be read torn, so damage must show more than once."""
        tries = _TRIES
        with self._lock:
            while True:
                try:
                    meta = self.metas()[1]
                    if anew or self._snapshot is None or self._snapshot.meta != meta:
                        self._snapshot = Snapshot(self._read, meta, self._check_row)
                    return check(self._snapshot)
                except Damaged as error:
                    tries, anew = tries - 1, True
                    if not tries:
                        raise self.found(error) from None

    def _check_row(self, key: bytes, stored: bytes) -> None:
        if self.sealed and crc32(stored, crc32(key)) != SOUND:
            self.unseal(key, stored)

    def _read(self, offset: int, size: int) -> bytes:
        try:
            self._file.seek(offset)
            return self._file.read(size)
        except OSError as error:  # Through LMDB's map it would be a signal.
            raise Damaged(f"it cannot be read at byte {offset}: {error.strerror}") from error
