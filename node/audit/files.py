"""Checking the bytes of a wallet's files, before anything that they say is looked at."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from arknode.actors.books.findings import Finding
from arknode.home import config, setup
from arknode.home.key_file import is_watch_only, key_file
from arknode.home.layout import STORE
from arknode.messages.errors import InvalidInput, StoreError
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
        # The seed's checksum needs no passphrase.
        (setup.read_descriptor if is_watch_only(directory) else setup.needs_passphrase)(directory)
    except StoreError as error:
        yield Finding(DAMAGED, key_file(directory), error.message)
    try:
        config.load(directory, {})
    except InvalidInput as error:
        try:
            config.load(directory)  # It may leave a setting to the environment.
        except InvalidInput:
            yield Finding(DAMAGED, config.FILE, error.message)
