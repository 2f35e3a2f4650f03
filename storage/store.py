"""The LMDB environment: opening it safely, sharing it within a process, growing and healing it."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lmdb

from arknode.messages.errors import NotRunning, StoreError
from arknode.storage import migrations
from arknode.storage.checksum import FORMAT_KEY, UNSEALED_FORMATS, Damaged, name_of, seal
from arknode.storage.files import sync_directory
from arknode.storage.gate import Gate
from arknode.storage.integrity import Integrity
from arknode.storage.meta import META
from arknode.storage.pages import END
from arknode.storage.txn import Txn, View

# Address space is free where files are sparse; elsewhere the map starts small and doubles.
DEFAULT_MAP_SIZE = 1 << 36 if sys.platform != "win32" and sys.maxsize > 1 << 32 else 1 << 26
DATA_FILE = "data.mdb"

CHECKED_WHOLE = 2 << 20
"""A file of up to this size is checked whole before a process first writes to it."""
SCRUB_LEAVES, SCRUB_PAUSE = 32, 3600.0
"""How many leaves each `tend` checks, and the seconds from one pass over them to the next."""

_DAMAGE = (lmdb.InvalidError, lmdb.CorruptedError, lmdb.PageNotFoundError)

log = logging.getLogger("arknode.runtime")

# LMDB allows one environment per directory and process, so handles are shared and counted.
_open_stores: dict[Path, Store] = {}
_open_lock = threading.Lock()


def _disown_after_fork() -> None:
    """They stay listed and open: closing one here could release what the parent holds."""
    global _open_lock
    _open_lock = threading.Lock()
    for store in _open_stores.values():
        store.is_inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_after_fork)


class MapGrown(StoreError):
    """The write was dropped for lack of map space, which has since grown: do it again."""


class Store:
    """Every commit is synced. Any thread may read or write."""

    def __init__(self, path: Path, map_size: int) -> None:
        self.path = path
        self._map_size = map_size
        self._handles = 1
        self._gate = Gate()
        self._unsound = False
        self._synced = True
        self.is_inherited = False
        """Whether this process is a fork of the one that opened it."""
        self._has_written = False
        self._scrub_from, self._scrub_at = b"", 0.0
        file = path / DATA_FILE
        if not file.is_file():
            raise StoreError(f"no store at {path}", "store_missing")
        with translated(path), contextlib.ExitStack() as on_error:
            self._integrity = on_error.enter_context(contextlib.closing(Integrity(file)))
            self._env: Any = self._open_env()
            on_error.pop_all()

    @classmethod
    def create(cls, path: Path, map_size: int = DEFAULT_MAP_SIZE) -> Store:
        if (path / DATA_FILE).exists():
            raise StoreError(f"a store already exists at {path}")
        with translated(path):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path / f"{DATA_FILE}.new"  # So that a crash leaves no half-made store.
            draft.unlink(missing_ok=True)
            env = environment(draft, map_size, subdir=False, lock=False)
            with env, env.begin(write=True) as txn:
                txn.put(FORMAT_KEY, seal(FORMAT_KEY, b"%d" % migrations.FORMAT))
            draft.rename(path / DATA_FILE)
            sync_directory(path)
            sync_directory(path.resolve().parent)
        return cls.open(path, map_size)

    @classmethod
    def open(cls, path: Path, map_size: int = DEFAULT_MAP_SIZE) -> Store:
        path = path.resolve()
        with _open_lock:
            store = _open_stores.get(path)
            if store:
                store.need_own_process()
                store._handles += 1
            else:
                store = _open_stores[path] = cls(path, map_size)
        return store

    def skip_syncs(self) -> None:
        """For a simulated node, whose deaths lose no page that the system has been handed."""
        self._synced, self._unsound = False, True

    def need_own_process(self) -> None:
        if self.is_inherited:
            raise NotRunning(
                f"{self.path.parent} was open when this process was forked, so it cannot be used "
                "here: open it after the fork, or start processes with spawn"
            )

    def close(self) -> None:
        if self.is_inherited:
            return
        with _open_lock:
            if self._handles == 1:
                with self._gate.alone():
                    self._drop_env()
                    self._handles = 0
                self._integrity.close()
                del _open_stores[self.path]
            elif self._handles:
                self._handles -= 1

    def migrate(self) -> None:
        """Bring an older store up to date. Only the holder of the directory lock may."""
        with self.read() as view:
            current = migrations.stored_format(view) == migrations.FORMAT
        while not current:
            with contextlib.suppress(MapGrown):
                with self.write() as txn:
                    migrations.migrate(txn)
                current = True

    @contextlib.contextmanager
    def read(self) -> Iterator[View]:
        token, txn, sealed = self._begin(write=False)
        try:
            known = self._integrity.damage
            yield View(txn, self._integrity, sealed)
            if self._integrity.damage != known:  # The reader may have swallowed the error.
                raise Damaged(self._integrity.damage)
        except lmdb.Error as error:
            raise self._error(error) from error
        finally:
            txn.abort()
            self._gate.leave(token)

    @contextlib.contextmanager
    def hold(self, growth: int) -> Iterator[tuple[int, Callable[[], bool]]]:
        """Keep the latest commit's pages. Gives its number, and what tells that they must go."""
        with self.read() as view:
            most = self._integrity.size + growth
            yield view.commit(), lambda: self._gate.is_wanted or self._integrity.size > most

    def last_commit(self) -> int:
        with self.read() as view:
            return view.commit()

    @contextlib.contextmanager
    def write(self) -> Iterator[Txn]:
        """Commit and sync on leaving the block; an exception leaves the store as it was."""
        self._check_before_writing()
        token, raw, sealed = self._begin(write=True)
        txn = Txn(raw, self._integrity, sealed)
        try:
            try:
                yield txn
                self._need_sound()
                self._commit(raw)
            except BaseException:
                # py-lmdb's abort spins until no thread is inside a call; busy readers starve it.
                with self._gate.shut():
                    raw.abort()
                raise
            finally:
                self._gate.leave(token)
        except lmdb.Error as error:
            raise self._recover(txn.ruin or error) from error

    def copy_to(self, path: Path) -> None:
        """Write a consistent, compacted copy into an empty directory, beside any writer."""
        self.verify()
        with self.read(), translated(path):
            self._env.copy(str(path), compact=True)

    def verify(self) -> list[str]:
        """Check every page and row afresh. Gives the names of the rows that have a flipped bit."""
        with self.read():
            self._integrity.check_all()
            self._need_sound()
            return sorted(map(name_of, set(self._integrity.flipped)))

    def damage(self) -> StoreError | None:
        """What this process or another has found. No write succeeds once there is any."""
        if not self._integrity.damage and self._integrity.is_noted:
            with contextlib.suppress(StoreError):
                self.verify()
        found = self._integrity.damage
        return store_error(self.path, Damaged(found)) if found else None

    def tend(self) -> None:
        """For a running node to call often. Raises if the store is damaged."""
        if damage := self.damage():
            raise damage
        with self.read():
            self._env.reader_check()  # A killed reader of 0.1.0 would pin old pages for ever.
            if time.monotonic() >= self._scrub_at:
                self._scrub_from = self._integrity.check_some(self._scrub_from, SCRUB_LEAVES)
                if self._scrub_from == END:
                    self._scrub_from, self._scrub_at = b"", time.monotonic() + SCRUB_PAUSE

    def mend(self, txn: Txn, now: float) -> None:
        """Write again each row that was found with a flipped bit, before a second one joins it."""
        flipped = self._integrity.flipped
        for key in list(flipped):
            if (value := txn.get(key)) is not None:
                txn.put(key, value)
            flipped.discard(key)
            META.put(txn, "mended_at", int(now))
            log.warning("mended a flipped bit in the record %s", name_of(key))

    def _check_before_writing(self) -> None:
        self.need_own_process()
        if damage := self.damage():
            raise damage
        if not self._has_written:
            with self.read():
                if self._integrity.size > CHECKED_WHOLE:
                    self._integrity.check_free_pages()
                else:
                    self._integrity.check_all()
                    self._scrub_at = time.monotonic() + SCRUB_PAUSE
            self._has_written = True

    def _need_sound(self) -> None:
        if self._integrity.damage:
            raise Damaged(self._integrity.damage)

    def _error(self, error: Exception) -> StoreError:
        if isinstance(error, _DAMAGE) and not self._integrity.damage:
            self._integrity.found(error)
        return store_error(self.path, error)

    def _commit(self, txn: Any) -> None:
        txn.commit()

    def _recover(self, error: Exception) -> StoreError:
        if not isinstance(error, lmdb.MapFullError):
            if not isinstance(error, Damaged):
                self._unsound = True  # After a failed commit LMDB's own state is unreliable.
            return self._error(error)
        with self._gate.alone(), translated(self.path):
            if self._env:
                self._map_size = 2 * self._env.info()["map_size"]
                self._env.set_mapsize(self._map_size)
        return MapGrown("the store's map was full")

    def _begin(self, write: bool) -> tuple[int, Any, bool]:
        self.need_own_process()
        while True:
            token = self._gate.enter()
            try:
                if not self._handles:
                    raise NotRunning("the node is closed")
                if not self._unsound or (not write and self._gate.is_nested(token)):
                    return token, *self._begin_in(self._env, write)
            except lmdb.MapResizedError:  # Another process grew the map.
                self._unsound = True
            except BaseException as error:
                self._gate.leave(token)
                if isinstance(error, lmdb.Error):
                    raise store_error(self.path, error) from error
                raise
            self._gate.leave(token)
            self._reopen()

    def _begin_in(self, env: Any, write: bool) -> tuple[Any, bool]:
        """Also whether its rows have checksums, which a node may give an old store at any time."""
        sealed, txn = self._integrity.sealed, env.begin(write=write)
        if not sealed:
            try:
                self._integrity.clear(FORMAT_KEY)
                sealed = txn.get(FORMAT_KEY) not in UNSEALED_FORMATS
            except BaseException:
                txn.abort()
                raise
            if sealed:
                self._integrity.expect_checksums()
                self._has_written = False
        return txn, sealed

    def _reopen(self) -> None:
        with self._gate.alone():
            if self._unsound and self._handles:
                self._drop_env()
                self._env = self._open_env()
                self._unsound = False

    def _drop_env(self) -> None:
        if self._env:
            self._env.close()
        self._env = None

    def _open_env(self) -> Any:
        with translated(self.path), contextlib.ExitStack() as on_error:
            self._integrity.metas()  # LMDB believes them, and makes an empty file a new store.
            env = on_error.enter_context(environment(self.path, self._map_size, sync=self._synced))
            env.reader_check()
            with env.begin():
                self._integrity.check_heads()
            txn, sealed = self._begin_in(env, write=False)
            with txn:
                migrations.stored_format(View(txn, self._integrity, sealed))
            on_error.pop_all()
        return env


def environment(path: Path, map_size: int, **options: bool) -> Any:
    return lmdb.open(
        str(path),
        map_size=map_size,
        mode=0o700,
        lib_version=0,
        max_readers=1024,
        max_spare_txns=0,
        **options,
    )


def store_error(path: Path, error: Exception) -> StoreError:
    full = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if (
        isinstance(error, lmdb.DiskError)
        or getattr(error, "errno", None) in full
        or getattr(error, "code", None) in (*full, errno.EIO)  # LMDB's word for a short write.
    ):
        return StoreError(
            f"cannot write to {path}: the disk is full or failing; all earlier work is kept",
            "disk_full",
        )
    if isinstance(error, _DAMAGE):
        return StoreError(
            f"{path / DATA_FILE} is damaged ({error}), so nothing is spent or renewed: "
            "put back a backup, or restore from the mnemonic in a new directory",
            "store_damaged",
        )
    return StoreError(f"cannot use the store at {path}: {error}")


@contextlib.contextmanager
def translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (lmdb.Error, OSError) as error:
        raise store_error(path, error) from error
