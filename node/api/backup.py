"""Copying a wallet's directory while its node runs."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from arknode.api.views import Json, as_json
from arknode.engine.link import Link
from arknode.home import config, files
from arknode.home.key_file import key_file
from arknode.home.layout import STORE
from arknode.messages.backup import Copy
from arknode.messages.errors import InvalidInput, Refused, StoreError
from arknode.storage.actions import OPEN
from arknode.storage.backup import COPY, stale_copy
from arknode.storage.balance import SCAN
from arknode.storage.files import sync_directory
from arknode.storage.reading import ReadOnlyStore
from arknode.storage.store import DATA_FILE, Store
from arknode.storage.txn import Txn
from arknode.storage.wallet import TERMS

MAX_SPARE = 10_000


@dataclass(frozen=True, slots=True)
class Backup:
    """A wallet directory of its own. It holds the seed file, encrypted only if the original is."""

    path: str
    taken_at: int
    size: int
    """Bytes of its store."""
    pending: int
    """Operations that were unfinished."""

    def as_json(self) -> Json:
        return as_json(self)


def take(link: Link, path: Path, spare: int) -> Backup:
    """Made under another name, so that what stands at `path` is whole and marked as a copy."""
    check_spare(spare)
    if os.path.lexists(path):
        raise Refused(f"{path} exists already, and a backup never overwrites", "file_exists")
    copy = Copy(int(link.now()), spare)
    try:
        with contextlib.ExitStack() as cleanup:
            draft = Path(tempfile.mkdtemp(prefix=".partial-backup-", dir=path.parent))
            cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
            pending = _copy_store(link.store, draft / STORE, copy)
            for name in (config.FILE, key_file(link.directory)):
                files.create_private(draft / name, (link.directory / name).read_bytes())
            sync_directory(draft)
            draft.rename(path)
        sync_directory(path.parent)
        return Backup(str(path), copy.taken_at, (path / STORE / DATA_FILE).stat().st_size, pending)
    except OSError as error:
        raise StoreError(f"cannot write a backup at {path}: {error.strerror}") from None


def check_spare(spare: int) -> None:
    if not 0 <= spare <= MAX_SPARE:
        raise InvalidInput(f"spare_addresses is a whole number from 0 to {MAX_SPARE}")


def mark_copy(txn: Txn, copy: Copy) -> None:
    """Have the store catch up at its first start, before it spends."""
    if earlier := stale_copy(txn):  # One that has not caught up knows no more than it did.
        copy = replace(copy, has_every_key=copy.has_every_key and earlier.has_every_key)
    COPY.put(txn, "", replace(copy, terms=earlier.terms if earlier else TERMS.get(txn)))
    SCAN.put(txn, "")


def _copy_store(source: Store | ReadOnlyStore, path: Path, copy: Copy) -> int:
    path.mkdir(mode=0o700)
    source.copy_to(path)
    (path / DATA_FILE).chmod(0o600)
    with contextlib.closing(Store.open(path)) as store, store.write() as txn:  # It syncs the file.
        mark_copy(txn, copy)
        pending = OPEN.count(txn)
    sync_directory(path)
    return pending
