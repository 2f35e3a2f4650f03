"""Reading a store from outside its node: from the file's pages, with no lock and no write access.

An LMDB reader that is stopped can hold the lock on the table of readers, which the node needs too,
and it keeps every later commit from reusing a page. So no other process opens LMDB. It asks the
node to hold a snapshot, which the node may give up, and checks after each page that it has not.
"""

from __future__ import annotations

import contextlib
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import lmdb

from arknode.messages.errors import NotRunning, StoreError
from arknode.storage import migrations
from arknode.storage.checksum import FORMAT_KEY, UNSEALED_FORMATS, Damaged, name_of
from arknode.storage.integrity import NOTE, Integrity
from arknode.storage.pages import END, HEADS_SIZE, Meta, Snapshot, read_metas
from arknode.storage.store import DATA_FILE, DEFAULT_MAP_SIZE, environment, store_error, translated
from arknode.storage.txn import View


class Hold(NamedTuple):
    """The node's word that a commit is synced, and that no page of it or a later one is reused."""

    commit: int
    stands: Callable[[], bool]


Holder = Callable[[], contextlib.AbstractContextManager[Hold | None]]


class Overtaken(StoreError):
    """The node may have written over the pages of this read: do it again."""

    def __init__(self) -> None:
        super().__init__("the node moved on during a read that took too long; try again")


class ReadOnlyStore:
    """Any thread may read, and so may the child of a fork. Nothing stays open between reads."""

    def __init__(self, path: Path, holder: Holder = contextlib.nullcontext) -> None:
        self.path, self._holder = path.resolve(), holder
        self.synced = -1
        """The latest commit that the node has said is on disk."""
        self._closed = False
        self._damage = ""
        self._last: tuple[int, Snapshot] | None = None
        self._long_rows: set[bytes] = set()
        if not (self.path / DATA_FILE).is_file():
            raise StoreError(f"no store at {self.path}", "store_missing")
        while True:
            with contextlib.suppress(Overtaken), self._open() as file:
                file.check_heads()
                migrations.stored_format(self._view(file))
                return

    def need_own_process(self) -> None:
        """Any process will do."""

    def close(self) -> None:
        self._closed = True

    @contextlib.contextmanager
    def read(self) -> Iterator[View]:
        """Raises `Overtaken`, if the node has given up its hold and gone on."""
        with self._open() as file:
            yield self._view(file)

    @contextlib.contextmanager
    def glance(self) -> Iterator[View]:
        """A read that is cheap to repeat, so it asks for no hold while the store is unchanged."""
        with self._open(brief=True) as file:
            yield self._view(file)

    def verify(self) -> list[str]:
        """Check every page and row afresh. Gives the names of the rows that have a flipped bit."""
        with self._open() as file:
            return self._verify(file)

    def copy_to(self, path: Path) -> None:
        """Write a consistent, compacted copy into an empty directory, beside any writer."""
        with self._open() as file, translated(path):
            self._verify(file)
            cursor = _Cursor(file.snapshot())
            cursor.first()
            rows = ((key, cursor.value()) for key in cursor.iternext(values=False))
            size = max(DEFAULT_MAP_SIZE, 2 * file.size)
            with environment(path, size, lock=False) as env, env.begin(write=True) as txn:
                txn.cursor().putmulti(rows, append=True)

    def damage(self) -> StoreError | None:
        """What this process or another has found."""
        if not self._damage and os.path.exists(self.path / NOTE):
            with contextlib.suppress(StoreError):
                self.verify()
        return store_error(self.path, Damaged(self._damage)) if self._damage else None

    def _verify(self, file: _File) -> list[str]:
        self._view(file)
        file.check_all()
        if self._damage:
            raise Damaged(self._damage)
        return sorted(map(name_of, file.flipped))

    def _view(self, file: _File) -> View:
        last = self._last
        if last and last[0] == file.inode and last[1].meta == file.meta:
            snapshot = last[1].through(file.read)
        else:
            snapshot = file.snapshot()
            self._last = file.inode, snapshot
        pages = _Cursor(snapshot)
        file.sealed = pages.get(FORMAT_KEY) not in UNSEALED_FORMATS
        file.long_rows = self._long_rows
        return View(pages, file, file.sealed)

    @contextlib.contextmanager
    def _open(self, brief: bool = False) -> Iterator[_File]:
        if self._closed:
            raise NotRunning("the node is closed")
        with contextlib.ExitStack() as stack:
            with translated(self.path):
                file = stack.enter_context(contextlib.closing(_File(self.path / DATA_FILE)))
            try:
                if not (brief and file.choose(None) == self.synced):
                    hold = stack.enter_context(self._holder())
                    commit = file.choose(hold)
                    self.synced = commit if hold else self.synced
                yield file
                if file.is_overtaken:  # The reader may have swallowed either error.
                    raise Overtaken
                if file.damage:
                    raise Damaged(file.damage)
            except lmdb.Error as error:
                self._damage, self._last = self._damage or str(file.found(error)), None
                raise store_error(self.path, error) from error


class _File(Integrity):
    """The file as one commit has it, for one read."""

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self.is_overtaken = False

    @property
    def is_all_clear(self) -> bool:
        return True  # Each page is checked as it is read.

    def choose(self, hold: Hold | None) -> int:
        """A head can be read before it is synced, so none is trusted that the node has not seen."""
        older, newer = self._heads()
        self.meta = older if hold and hold.commit < newer.commit else newer
        self._hold = hold
        return self.meta.commit

    def snapshot(self) -> Snapshot:
        return Snapshot(self.read, self.meta, self._check_row)

    def check_heads(self) -> None:
        older, newer = self._heads()
        if older.commit != max(0, newer.commit - 1):
            raise Damaged(f"its heads name the commits {older.commit} and {newer.commit}")
        for meta in (older, newer):
            snapshot = Snapshot(lambda at, size: self.read(at, size, older), meta, self._check_row)
        snapshot.check_length(self.size)

    def check_all(self) -> None:
        self.check_heads()
        self.snapshot().check_all()
        self._clear_note()

    def read(self, offset: int, size: int, meta: Meta | None = None) -> bytes:
        """With no hold, a commit's pages last until the second after it has been made."""
        data = self._read(offset, size)
        is_held = self._hold is not None and self._hold.stands()
        if not is_held and self._heads()[1].commit > (meta or self.meta).commit + 1:
            self.is_overtaken = True
            raise Overtaken
        return data

    def _heads(self) -> tuple[Meta, Meta]:
        """One that is being written can be read torn, so only what reads twice alike counts."""
        data = self._read(0, HEADS_SIZE)
        while (again := self._read(0, HEADS_SIZE)) != data:
            data = again
        return read_metas(lambda *_: data, self.size)


class _Cursor:
    """As much of LMDB's transaction and cursor as a `View` uses."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass

    def id(self) -> int:
        return self._snapshot.meta.commit

    def cursor(self) -> _Cursor:
        return _Cursor(self._snapshot)

    def get(self, key: bytes) -> bytes | None:
        return self.value() if self.set_range(key) and self.key() == key else None

    def key(self) -> bytes:
        return self._leaf.keys[self._at]

    def value(self) -> bytes:
        return self._snapshot.value(self._leaf.nodes[self._at])

    def set_range(self, key: bytes) -> bool:
        self._leaf = self._snapshot.leaf(key)
        self._at = bisect_left(self._leaf.keys, key) - 1
        return self.next()

    def first(self) -> bool:
        return self.set_range(b"")

    def last(self) -> bool:
        return self._to_end_below(END)

    def next(self) -> bool:
        if self._at + 1 < len(self._leaf.keys):
            self._at += 1
            return True
        return self._leaf.high != END and self.set_range(self._leaf.high)

    def prev(self) -> bool:
        if self._at:
            self._at -= 1
            return True
        return bool(self._leaf.low) and self._to_end_below(self._leaf.low)

    def iternext(self, values: bool) -> Iterator[bytes]:
        yield self.key()
        while self.next():
            yield self.key()

    def _to_end_below(self, key: bytes) -> bool:
        self._leaf = self._snapshot.leaf(key, below=True)
        self._at = len(self._leaf.keys) - 1
        return True
