"""Channels, and the keys given out for them."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.messages.channels import Channel, OwnKeys, channel_address
from arknode.messages.errors import NotFound
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ark_spender
from arknode.storage.coins import find_custom
from arknode.storage.runtime import STATES
from arknode.storage.txn import Counters, Table, View

CHANNEL_KEYS = Table("channel_key", OwnKeys)  # By cooperative key, in hex.
NEXT_KEY = Counters("channel_key_next")


def find_channel(view: View, id: str) -> Channel | None:
    state = STATES.get(view, channel_address(id)) if len(id) == 64 and id.isascii() else None
    return state if isinstance(state, Channel) else None


def need_channel(view: View, id: str) -> Channel:
    if channel := find_channel(view, id):
        return channel
    raise NotFound(f"no channel has the id {id[:80]!r}")


def channel_at(view: View, outpoint: Outpoint) -> Channel | None:
    channel = find_channel(view, outpoint.txid)
    return channel if channel and channel.outpoint == outpoint else None


def all_channels(view: View) -> Iterator[Channel]:
    return (each for each in STATES.values(view, channel_address("")) if isinstance(each, Channel))


def spender_of(view: View, outpoint: Outpoint) -> str:
    """What has spent a channel's coin, also if only another coin's ancestry shows it.

    A close of our own is stored as ancestry before the operator has it, so that does not count.
    """
    coin, channel = find_custom(view, outpoint), channel_at(view, outpoint)
    if coin is None or coin.spent_by:
        return coin.spent_by if coin else ""
    return "" if channel and channel.close and channel.close.action else ark_spender(view, outpoint)
