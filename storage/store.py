"""The LMDB environment: opening it safely, sharing it within a process, growing and healing it."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb

from arknode.messages.errors import NotRunning, StoreError
from arknode.storage import migrations
from arknode.storage.files import sync_directory
from arknode.storage.gate import Gate
from arknode.storage.meta import META
from arknode.storage.truncation import check_length, truncated
from arknode.storage.txn import Txn, View

# Address space is free where files are sparse; elsewhere the map starts small and doubles.
DEFAULT_MAP_SIZE = 1 << 36 if sys.platform != "win32" and sys.maxsize > 1 << 32 else 1 << 26
DATA_FILE = "data.mdb"

# LMDB allows one environment per directory and process, so handles are shared and counted.
_open_stores: dict[tuple[int, Path], Store] = {}
_open_lock = threading.Lock()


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
        self._env: Any = self._open_env()

    @classmethod
    def create(cls, path: Path, map_size: int = DEFAULT_MAP_SIZE) -> Store:
        if (path / DATA_FILE).exists():
            raise StoreError(f"a store already exists at {path}")
        with _translated(path):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path / f"{DATA_FILE}.new"  # So that a crash leaves no half-made store.
            draft.unlink(missing_ok=True)
            env = _environment(draft, map_size, subdir=False, lock=False)
            with env, env.begin(write=True) as txn:
                META.put(Txn(txn), "format", migrations.FORMAT)
            draft.rename(path / DATA_FILE)
            sync_directory(path)
            sync_directory(path.resolve().parent)
        return cls.open(path, map_size)

    @classmethod
    def open(cls, path: Path, map_size: int = DEFAULT_MAP_SIZE) -> Store:
        path = path.resolve()
        with _open_lock:
            store = _open_stores.get((os.getpid(), path))
            if store:
                store._handles += 1
            else:
                store = _open_stores[os.getpid(), path] = cls(path, map_size)
        return store

    def close(self) -> None:
        with _open_lock:
            if self._handles == 1:
                with self._gate.alone():
                    self._drop_env()
                    self._handles = 0
                del _open_stores[os.getpid(), self.path]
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
        token, txn = self._begin(write=False)
        try:
            yield View(txn)
        except lmdb.Error as error:
            raise _store_error(self.path, error) from error
        finally:
            txn.abort()
            self._gate.leave(token)

    @contextlib.contextmanager
    def write(self) -> Iterator[Txn]:
        """Commit and sync on leaving the block; an exception leaves the store as it was."""
        token, raw = self._begin(write=True)
        txn = Txn(raw)
        try:
            try:
                yield txn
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
        with self.read(), _translated(path):
            self._env.copy(str(path), compact=True)

    def _commit(self, txn: Any) -> None:
        txn.commit()

    def _recover(self, error: Exception) -> StoreError:
        if not isinstance(error, lmdb.MapFullError):
            self._unsound = True  # After a failed commit LMDB's own state is unreliable.
            return _store_error(self.path, error)
        with self._gate.alone(), _translated(self.path):
            if self._env:
                self._map_size = 2 * self._env.info()["map_size"]
                self._env.set_mapsize(self._map_size)
        return MapGrown("the store's map was full")

    def _begin(self, write: bool) -> tuple[int, Any]:
        while True:
            token = self._gate.enter()
            try:
                if not self._handles:
                    raise NotRunning("the node is closed")
                if not self._unsound or (not write and self._gate.is_nested(token)):
                    return token, self._env.begin(write=write)
            except lmdb.MapResizedError:  # Another process grew the map.
                self._unsound = True
            except BaseException as error:
                self._gate.leave(token)
                if isinstance(error, lmdb.Error):
                    raise _store_error(self.path, error) from error
                raise
            self._gate.leave(token)
            self._reopen()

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
        file = self.path / DATA_FILE
        if not file.is_file():
            raise StoreError(f"no store at {self.path}", "store_missing")
        if file.stat().st_size < 2 * 4096:  # LMDB would quietly make an empty file a new store.
            raise truncated(file)
        with _translated(self.path), contextlib.ExitStack() as on_error:
            env = on_error.enter_context(_environment(self.path, self._map_size))
            check_length(file, env.stat()["psize"], env.info()["last_pgno"] + 1, self._map_size)
            env.reader_check()  # A killed reader would pin old pages for ever.
            with env.begin() as txn:
                migrations.stored_format(View(txn))
            on_error.pop_all()
        return env


def _environment(path: Path, map_size: int, **options: bool) -> Any:
    return lmdb.open(
        str(path),
        map_size=map_size,
        mode=0o700,
        lib_version=0,
        max_readers=1024,
        max_spare_txns=0,
        **options,
    )


def _store_error(path: Path, error: Exception) -> StoreError:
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
    if isinstance(error, lmdb.InvalidError | lmdb.CorruptedError | lmdb.PageNotFoundError):
        return StoreError(f"the store at {path} is damaged ({error})", "store_damaged")
    return StoreError(f"cannot use the store at {path}: {error}")


@contextlib.contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (lmdb.Error, OSError) as error:
        raise _store_error(path, error) from error
