"""Where things are in a wallet's directory. Kept light, since reading commands start here."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from arknode.messages.errors import StoreError
from arknode.storage.reading import Holder, ReadOnlyStore
from arknode.storage.store import Store

S = TypeVar("S")

STORE, SEED = "store", "seed.json"
Directory = str | os.PathLike[str]

SPARE_ADDRESSES = 40
"""What a backup passes over: under the gap of a restore from the words, which must see past."""


def open_store(directory: Directory) -> Store:
    """For the node alone."""
    return _opened(directory, Store.open)


def read_store(directory: Directory, holder: Holder) -> ReadOnlyStore:
    return _opened(directory, lambda path: ReadOnlyStore(path, holder))


def _opened(directory: Directory, open: Callable[[Path], S]) -> S:
    home = Path(directory).expanduser()
    if not os.path.exists(home / SEED) and not os.path.exists(home / STORE):
        raise StoreError(f"no wallet in {home}: create one with `arknode init`", "store_missing")
    try:
        return open(home / STORE)
    except PermissionError:
        raise StoreError(f"this user may not read {home / STORE}") from None
    except StoreError as error:
        if error.code != "store_missing":
            raise
        advice = "put back a backup, or restore from the mnemonic in a new directory"
        raise StoreError(f"{error.message}: {advice}", error.code) from None
