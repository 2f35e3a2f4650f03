"""The keys that this node has given out for channels."""

from __future__ import annotations

from arknode.messages.channels import ChannelKeys, OwnKeys
from arknode.messages.coins import KeyRef
from arknode.protocol.keys import CHANGE, derive_key
from arknode.storage.channels import CHANNEL_KEYS, NEXT_KEY
from arknode.storage.txn import Txn
from arknode.storage.wallet import IDENTITY

FIRST_KEY = 1 << 30
"""On the change branch, far beyond where another wallet with these words puts its change."""


def fresh_keys(txn: Txn) -> OwnKeys:
    xpubs, index = IDENTITY.need(txn).xpubs, max(FIRST_KEY, NEXT_KEY.get(txn, ""))
    first, second = (KeyRef(len(xpubs) - 1, CHANGE, index + offset) for offset in (0, 1))
    public = (derive_key(xpubs[-1], key.index, key.branch) for key in (first, second))
    return remember_keys(txn, OwnKeys(first, second, ChannelKeys(*public)))


def remember_keys(txn: Txn, keys: OwnKeys) -> OwnKeys:
    CHANNEL_KEYS.put(txn, keys.public.cooperative.hex(), keys)
    NEXT_KEY.put(txn, "", max(NEXT_KEY.get(txn, ""), keys.channel.index + 1))
    return keys
