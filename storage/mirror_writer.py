"""Bringing a mirror up to its store. Any call on the mirror's disk may hang or fail.

So no transaction is open during one, and each pass asks the file itself how far it has come.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from arknode.messages.errors import StoreError
from arknode.messages.frozen import replace
from arknode.storage import mirror
from arknode.storage.files import sync_directory
from arknode.storage.mirror_log import LOG, MAGIC, Frame, Head, LogReader, Row, encode_frame
from arknode.storage.store import Store
from arknode.storage.txn import View

log = logging.getLogger("arknode.mirror")

CHUNK_BYTES = 1 << 20
"""How much of a new copy one pass writes, so that changes never queue behind the whole of it."""
SLACK_BYTES = 1 << 20
"""The file is rewritten once it is this much over twice its copy, so its changes pay for that."""
_RESET = "`arknode mirror reset`"


@dataclass(frozen=True, slots=True)
class Progress:
    held: int
    """The version that the mirror holds. Zero while it waits for a new copy."""
    size: int
    unfinished: bool
    same_disk: bool


@dataclass(frozen=True, slots=True)
class _Draft:
    """A new file. It has every row before `cursor`, as of `version`."""

    path: Path
    version: int
    cursor: bytes = b""
    size: int = 0


class MirrorWriter:
    def __init__(
        self,
        store: Store,
        directory: Path,
        files: Mapping[str, bytes],
        keys: Path,
        is_sound: Callable[[Path], bool],
    ) -> None:
        """`files` are those of the wallet's directory that a restore needs beside the store.

        So is `keys`. If it changes the log is written anew, as its old passphrase may be known.
        """
        self.store, self.directory, self._keys = store, directory, keys
        self._files = {**files, keys.name: keys.read_bytes()}
        self._is_sound = is_sound
        self._logged_keys: bytes | None = None
        self.written = 0
        """Bytes, since this was made."""
        self._log = directory / LOG
        self._draft: _Draft | None = None
        self._sent_files = False
        self._compact_from = 0

    def catch_up(self) -> Progress:
        """One pass: append what has changed, and go on with any new copy."""
        try:
            with naming_errors(self.directory):
                return self._pass()
        except StoreError:
            self._drop_draft()
            raise

    def _pass(self) -> Progress:
        last, damaged = self._find_last()
        with self.store.read() as view:
            head = _head_of(view)
            if last:
                self._check_lineage(view, last.head, head)
            rows = _rows_since(view, last.head.version) if last and not damaged else None
        held, size = 0, last.end if last else 0
        if last and rows is not None:
            if head.version > last.head.version:
                files = {} if self._sent_files else self._files
                frame = encode_frame(replace(head, base=last.head.base), size, rows, files)
                size = self._append(self._log, size, frame)
                self._sent_files = True
            held = head.version
        limit = max(2 * last.head.base + SLACK_BYTES, self._compact_from) if last else 0
        has_old_keys = self._has_old_keys(last) and size >= self._compact_from
        if not held or self._draft or size > limit or has_old_keys:
            try:
                held, size = self._copy_more() or (held, size)
            except OSError as error:
                if not held:
                    raise
                log.warning("cannot compact the mirror at %s: %s", self.directory, error.strerror)
                self._drop_draft()
                self._compact_from = size + size // 2
        same_disk = self.directory.stat().st_dev == self.store.path.stat().st_dev
        return Progress(held, size, self._draft is not None, same_disk)

    def _has_old_keys(self, last: Frame | None) -> bool:
        name = self._keys.name
        with contextlib.suppress(OSError):  # Never trade a sound copy for a bad one.
            if (found := self._keys.read_bytes()) != self._files[name] and self._is_sound(
                self._keys
            ):
                self._files[name], self._sent_files = found, False
        if last and self._logged_keys is None:
            with self._log.open("rb") as file:
                self._logged_keys = LogReader(file).first_files().get(name)
        return self._logged_keys != self._files[name]

    def _find_last(self) -> tuple[Frame | None, bool]:
        """Its last whole frame, and whether damage follows it. None where a mirror may begin."""
        try:
            with self._log.open("rb") as file:
                reader = LogReader(file)
                last = reader.last()
        except FileNotFoundError:
            with self.store.read() as view:
                if mirror.MIRROR.need(view).held:  # An unmounted disk leaves an empty directory.
                    raise
            self.directory.mkdir(mode=0o700, exist_ok=True)
            return None, False
        except StoreError as error:
            raise StoreError(f"{error.message}: {_RESET} sets it aside", error.code) from None
        if reader.size and not (last and last.head.base):
            raise StoreError(f"{self._log} is damaged: {_RESET} sets it aside", "mirror_damaged")
        return last, reader.damaged

    def _check_lineage(self, view: View, found: Head, ours: Head) -> None:
        if found.wallet != ours.wallet:
            raise foreign(self.directory)
        if not mirror.has_made(view, found.run.hex(), found.version):
            raise StoreError(
                f"the mirror at {self.directory} holds changes that this store never made, so the "
                "store is an older copy or another node uses the mirror: restore from it with "
                f"`arknode --dir NEW restore --mirror {self.directory}`, or set it aside with "
                f"{_RESET}",
                "mirror_ahead",
            )

    def _copy_more(self) -> tuple[int, int] | None:
        """Once the copy is whole and in place, its version and its size."""
        draft = self._draft
        with self.store.read() as view:
            head = _head_of(view)
            rows = _rows_since(view, draft.version) if draft else None
            if draft is None or rows is None:
                path = self.directory / f"{LOG}.{head.run.hex()}.partial"
                self._draft, rows = (draft := _Draft(path, head.version)), []
            rows = [row for row in rows if row[0] < draft.cursor]
            cursor = _add_chunk(view, draft.cursor, rows)
        if not draft.size:
            for abandoned in self.directory.glob(f"{LOG}.*.partial"):
                abandoned.unlink()
            os.close(os.open(draft.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        data = b"" if draft.size else MAGIC
        data += encode_frame(head, draft.size + len(data), rows, {})
        if cursor is None:
            end = draft.size + len(data)
            data += encode_frame(replace(head, base=end), end, [], self._files)
        size = self._append(draft.path, draft.size, data)
        if cursor is not None:
            self._draft = _Draft(draft.path, head.version, cursor, size)
            return None
        draft.path.replace(self._log)
        sync_directory(self.directory)
        self._draft, self._sent_files, self._compact_from = None, True, 0
        self._logged_keys = self._files[self._keys.name]
        return head.version, size

    def _append(self, path: Path, offset: int, data: bytes) -> int:
        # In append mode, a write that was stalled for long cannot land on top of later ones.
        flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
        with open(os.open(path, flags), "ab", buffering=0) as file:
            if file.seek(0, os.SEEK_END) > offset:
                file.truncate(offset)
            try:
                _write_synced(file, data)
            except OSError:
                with contextlib.suppress(OSError):  # The cache could go on showing it as written.
                    file.truncate(offset)
                raise
            if file.seek(0, os.SEEK_END) != offset + len(data):
                raise OSError(errno.EBUSY, "something else is writing to it")
        self.written += len(data)
        return offset + len(data)

    def _drop_draft(self) -> None:
        draft, self._draft = self._draft, None
        if draft:
            with contextlib.suppress(OSError):
                draft.path.unlink()


def foreign(directory: Path) -> StoreError:
    message = f"the mirror at {directory} belongs to another wallet: name another directory"
    return StoreError(message, "mirror_foreign")


@contextlib.contextmanager
def naming_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        message = f"there is no mirror at {directory}: mount its disk, or begin one with {_RESET}"
        raise StoreError(message, "mirror_missing") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message = f"the disk of the mirror at {directory} is full: make room there"
            raise StoreError(message, "mirror_full") from None
        message = f"cannot use the mirror at {directory} ({error.strerror}): mend or mount its disk"
        raise StoreError(message, "mirror_failing") from None


def _write_synced(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    os.fsync(file.fileno())


def _head_of(view: View) -> Head:
    state = mirror.MIRROR.need(view)
    run = bytes.fromhex(state.run)
    return Head(mirror.wallet_id(view), run, state.version, state.at, state.waits)


def _rows_since(view: View, version: int) -> list[Row] | None:
    keys = mirror.changed_since(view, version)
    return None if keys is None else [(key, view.get(key)) for key in keys]


def _add_chunk(view: View, start: bytes, rows: list[Row]) -> bytes | None:
    """Gives the key at which the next chunk starts, if there is one."""
    size = 0
    for key, value in view.scan(b"", start):
        if size >= CHUNK_BYTES:
            return key
        if not key.startswith(mirror.UNMIRRORED):
            rows.append((key, value))
            size += len(key) + len(value)
    return None
