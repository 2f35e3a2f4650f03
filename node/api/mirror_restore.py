"""Making a wallet's directory from its mirror."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from arknode.api.backup import check_spare, mark_copy
from arknode.api.mirror import MirrorCopy
from arknode.home import config, files, setup
from arknode.home.key_file import DESCRIPTOR
from arknode.home.layout import SEED, STORE
from arknode.messages.backup import Copy
from arknode.messages.errors import StoreError
from arknode.messages.mirror import MirrorState
from arknode.storage import migrations, mirror
from arknode.storage.files import sync_directory
from arknode.storage.lock import DirectoryLock
from arknode.storage.mirror_log import LOG, Head, LogReader
from arknode.storage.store import MapGrown, Store
from arknode.storage.txn import Txn


def restore(source: Path, directory: Path, spare: int) -> MirrorCopy:
    """The mirror is only read. The seed comes last, since no node starts without it."""
    check_spare(spare)
    setup.check_vacant(directory)
    log = source if os.path.isfile(source) else source / LOG
    if not os.path.isfile(log):
        raise StoreError(f"there is no mirror at {source}: is its disk mounted?", "mirror_missing")
    try:
        with contextlib.ExitStack() as stack:
            reader = LogReader(stack.enter_context(log.open("rb")))
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock, draft = DirectoryLock(directory), directory / f"{STORE}.partial"
            lock.acquire()
            stack.callback(lock.release)
            setup.check_vacant(directory)
            stack.callback(shutil.rmtree, draft, ignore_errors=True)
            for leftover in (draft, directory / STORE):
                shutil.rmtree(leftover, ignore_errors=True)
            head, wallet_files = _build_store(reader, log, draft, spare)
            (directory / config.FILE).unlink(missing_ok=True)
            files.create_private(directory / config.FILE, wallet_files[config.FILE])
            draft.rename(directory / STORE)
            keys = SEED if SEED in wallet_files else DESCRIPTOR
            files.create_private(directory / keys, wallet_files[keys])
            sync_directory(directory)
    except OSError as error:
        raise StoreError(f"cannot restore {log} into {directory}: {error.strerror}") from None
    return MirrorCopy.of(source, head, reader)


def _build_store(
    reader: LogReader, log: Path, path: Path, spare: int
) -> tuple[Head, dict[str, bytes]]:
    with contextlib.closing(Store.create(path)) as store:
        while True:
            with contextlib.suppress(MapGrown), store.write() as txn:
                head, wallet_files = _replay(reader, log, txn)
                migrations.stored_format(txn)
                whole = head.waits and not reader.damaged
                mark_copy(txn, Copy(int(head.at), spare, has_every_key=whole))
                state = MirrorState(str(log.parent), head.waits, head.run.hex(), head.version)
                mirror.adopt(txn, state, head.at)
                return head, wallet_files


def _replay(reader: LogReader, log: Path, txn: Txn) -> tuple[Head, dict[str, bytes]]:
    head, wallet_files = None, {}
    for frame in reader.frames():
        head, (rows, carried) = frame.head, frame.content()
        wallet_files.update(carried)
        for key, value in rows:
            if value is None:
                txn.delete(key)
            else:
                txn.put(key, value)
        txn.undo.clear()  # Or the whole wallet would be held in memory.
    if not (head and head.base):
        why = "is damaged" if reader.size else "is empty"
        raise StoreError(f"{log} {why}: restore from a backup or the words", "mirror_damaged")
    return head, wallet_files
