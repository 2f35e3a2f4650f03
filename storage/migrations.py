"""The store's format number, and the steps that bring an older store up to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from arknode.messages.errors import StoreError
from arknode.storage.meta import META
from arknode.storage.txn import Txn, View

FORMAT = 3

Migration = Callable[[Txn], None]


def _from_format_1(txn: Txn) -> None:
    # Only a wallet's store can be that old, so a host of other actors never loads this.
    from arknode.storage.format1 import merge_coin_tables

    merge_coin_tables(txn)


MIGRATIONS: Mapping[int, Migration] = {1: _from_format_1, 2: Txn.add_checksums}
"""Each entry turns a store of that format into the next."""


def stored_format(view: View) -> int:
    found = META.get(view, "format")
    if found < 1:
        raise StoreError("the store has no format mark: it is not arknode's", "store_damaged")
    if found > FORMAT:
        raise StoreError(
            f"the store has format {found} and this release reads up to {FORMAT}: upgrade arknode",
            "store_too_new",
        )
    return found


def migrate(txn: Txn) -> None:
    """Run every step in the caller's one transaction, so a crash leaves the old store whole."""
    for number in range(stored_format(txn), FORMAT):
        MIGRATIONS[number](txn)
    META.put(txn, "format", FORMAT)
