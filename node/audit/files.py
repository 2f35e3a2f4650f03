"""Checking the bytes of a wallet's files, before anything that they say is looked at."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from arknode.actors.books.findings import Finding
from arknode.adapters import keyfile
from arknode.home import config
from arknode.home.layout import SEED, STORE
from arknode.messages.errors import InvalidInput
from arknode.storage.reading import ReadOnlyStore
from arknode.storage.store import DATA_FILE, Store

DAMAGED = "store_damaged"
STORE_FILE = f"{STORE}/{DATA_FILE}"


def check_store(store: Store | ReadOnlyStore) -> Iterator[Finding]:
    """Raises for any damage that cannot be mended."""
    for name in store.verify():
        message = f"a bit of the record {name} has flipped; `arknode sync` mends it"
        yield Finding(DAMAGED, STORE_FILE, message)


def check_seed_and_settings(directory: Path) -> Iterator[Finding]:
    try:
        keyfile.needs_passphrase(directory / SEED)  # Its checksum needs no passphrase.
    except keyfile.KeyFileError as error:
        yield Finding(DAMAGED, SEED, str(error))
    try:
        config.load(directory, {})
    except InvalidInput as error:
        try:
            config.load(directory)  # It may leave a setting to the environment.
        except InvalidInput:
            yield Finding(DAMAGED, config.FILE, error.message)
