"""Where things are in a wallet's directory. Kept light, since reading commands start here."""

from __future__ import annotations

import os
from pathlib import Path

from arknode.messages.errors import StoreError
from arknode.storage.store import Store

STORE, SEED = "store", "seed.json"
Directory = str | os.PathLike[str]

SPARE_ADDRESSES = 40
"""What a backup passes over: under the gap of a restore from the words, which must see past."""


def open_store(directory: Directory) -> Store:
    home = Path(directory).expanduser()
    if not os.path.exists(home / SEED) and not os.path.exists(home / STORE):
        raise StoreError(f"no wallet in {home}: create one with `arknode init`", "store_missing")
    try:
        return Store.open(home / STORE)
    except StoreError as error:
        if error.code != "store_missing":
            raise
        advice = "put back a backup, or restore from the mnemonic in a new directory"
        raise StoreError(f"{error.message}: {advice}", error.code) from None
