"""Bits that flip on a wallet's disk, under its running node."""

from __future__ import annotations

import random

from arknode.messages.errors import StoreError
from arknode.sim.run import User
from arknode.sim.violation import Violation
from arknode.storage.checksum import FORMAT_KEY
from arknode.storage.store import DATA_FILE, Store

_MOST_MENDED = 1 << 16


def flip_bits(user: User, rng: random.Random, count: int) -> bool:
    """In one row, which must be reported, and never read wrong. True if it is past mending."""
    store = user.node.process.store
    if store.verify():  # One more flip in that row would be more than was asked for.
        return False
    key, stored = rng.choice(_rows(store))
    with store.read() as view:
        value = view.get(key)
    spoilt = bytearray(stored)
    for bit in rng.sample(range(8 * len(stored)), count):
        spoilt[bit // 8] ^= 1 << bit % 8
    _overwrite(store, stored, bytes(spoilt))
    try:
        is_reported = bool(store.verify())
        with store.read() as view:
            is_right = view.get(key) == value
    except StoreError as error:
        if count == 1 or error.code != "store_damaged":
            raise Violation("damage", f"{user.name}: {count} bit of {key!r}: {error}") from None
        return True
    if not (is_reported and is_right):
        fault = "goes unreported" if is_right else "is believed"
        raise Violation("damage", f"{user.name}: a flip in {key!r} {fault}")
    return False


def _rows(store: Store) -> list[tuple[bytes, bytes]]:
    with store._env.begin() as txn:
        return [(k, v) for k, v in txn.cursor() if k != FORMAT_KEY and len(v) <= _MOST_MENDED]


def _overwrite(store: Store, old: bytes, new: bytes) -> None:
    """In place, so that the node's map shows it. Other copies lie in free pages."""
    with (store.path / DATA_FILE).open("r+b", buffering=0) as file:
        data, at = file.read(), -1
        while (at := data.find(old, at + 1)) >= 0:
            file.seek(at)
            file.write(new)
