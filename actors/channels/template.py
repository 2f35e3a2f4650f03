"""A channel's script, as a template: the news of its coin, and its place in an export."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.rules.templates import Template
from arknode.actors.runtime.turn import Turn
from arknode.messages.channels import (
    CHANNEL,
    AtRisk,
    Channel,
    CheckCoin,
    Reinstate,
    channel_address,
)
from arknode.messages.codec import Record
from arknode.messages.errors import Refused
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import Entry
from arknode.storage.channels import channel_at, need_channel, spender_of
from arknode.storage.txn import View


class ChannelTemplate(Template):
    kind = CHANNEL
    terms = Channel

    def claims(self, view: View, outpoint: Outpoint) -> bool:
        return channel_at(view, outpoint) is not None

    def spender(self, view: View, outpoint: Outpoint) -> str:
        return spender_of(view, outpoint)

    def at_risk(self, turn: Turn, outpoint: Outpoint) -> None:
        turn.tell(channel_address(outpoint.txid), AtRisk())

    def cut_off(self, turn: Turn, outpoint: Outpoint) -> None:
        turn.tell(channel_address(outpoint.txid), AtRisk(lost=True))

    def spent(self, turn: Turn, outpoint: Outpoint) -> None:
        turn.tell(channel_address(outpoint.txid), CheckCoin())

    def export(self, view: View, outpoint: Outpoint) -> Channel:
        """Operations belong to this store, and a close that is under way is one."""
        return replace(need_channel(view, outpoint.txid), funding="", close=None, at_risk=False)

    def reinstate(self, turn: Turn, entry: Entry, terms: Record) -> None:
        turn.call(channel_address(entry.outpoint.txid), Reinstate(entry))

    def check_save(self, view: View, outpoint: Outpoint) -> None:
        raise Refused(f"{outpoint} is saved when its channel opens", "channel_not_open")

    def check_mark_spent(self, view: View, outpoint: Outpoint) -> None:
        raise Refused(f"{outpoint} ends with its channel, {outpoint.txid}: close that")
