"""Channels as the host program sees them, and the peers' messages."""

from __future__ import annotations

import base64
import enum
from dataclasses import dataclass
from typing import Self, TypeVar

from arknode.api.views import Json, as_json
from arknode.messages.actions import Stage, Status
from arknode.messages.channels import Channel
from arknode.messages.codec import CodecError, Record, decode, encode
from arknode.messages.errors import InvalidInput
from arknode.messages.recovery import RecoveryVtxo
from arknode.protocol.tx import Tx
from arknode.storage.actions import ACTIONS
from arknode.storage.channels import spender_of
from arknode.storage.coins import find_custom
from arknode.storage.exits import JOBS, find_job
from arknode.storage.txn import View

R = TypeVar("R", bound=Record)
MAX_MESSAGE_CHARACTERS = 4096


class ChannelState(enum.StrEnum):
    PREPARED = "prepared"
    FUNDING = "funding"
    ABORTED = "aborted"
    ACCEPTED = "accepted"
    OPEN = "open"
    CLOSING = "closing"
    EXITING = "exiting"
    EXPIRED = "expired"
    CLOSED = "closed"


@dataclass(frozen=True, slots=True)
class ChannelInfo:
    id: str
    """The txid of its funding, the same on both sides."""
    state: ChannelState
    outpoint: str
    amount: int
    is_funder: bool
    channel_delay: int
    funder_delay: int
    """Both in the operator's unit: seconds, or blocks."""
    expires_at: int | None
    final_txid: str
    """Of the stored final spend."""
    funding: str
    closing: str
    """The ids of those two operations, where this node has them."""
    closed_by: str

    @classmethod
    def of(cls, view: View, channel: Channel, now: int) -> Self:
        coin, job = find_custom(view, channel.outpoint), find_job(view, channel.outpoint)
        return cls(
            channel.id,
            _state(view, channel, coin, now),
            channel.outpoint,
            channel.amount,
            channel.is_funder,
            channel.policy.channel_delay.value,
            channel.policy.funder_delay.value,
            coin.expires_at if coin else None,
            Tx.parse(channel.final).txid if channel.final else "",
            channel.funding,
            (channel.close and channel.close.action) or (job.action if job else ""),
            spender_of(view, channel.outpoint),
        )

    def as_json(self) -> Json:
        return as_json(self)


def _state(view: View, channel: Channel, coin: RecoveryVtxo | None, now: int) -> ChannelState:
    if coin is None:
        if not channel.funding:
            return ChannelState.ACCEPTED
        funding = ACTIONS.need(view, channel.funding)
        if funding.status in (Status.FAILED, Status.CANCELLED):
            return ChannelState.ABORTED
        return ChannelState.PREPARED if funding.stage is Stage.PREPARED else ChannelState.FUNDING
    if spender_of(view, channel.outpoint):
        return ChannelState.CLOSED
    if JOBS.has(view, channel.outpoint):
        return ChannelState.EXITING
    if channel.close and channel.close.action:
        return ChannelState.CLOSING
    return ChannelState.EXPIRED if coin.expires_at <= now else ChannelState.OPEN


def to_text(message: Record) -> str:
    return base64.urlsafe_b64encode(encode(message)).decode()


def from_text(text: str, expected: type[R], what: str) -> R:
    try:
        if isinstance(text, str) and len(text) <= MAX_MESSAGE_CHARACTERS:
            return decode(base64.b64decode(text.strip(), b"-_", validate=True), expected)
    except (ValueError, CodecError):
        pass
    raise InvalidInput(f"that is not {what}, or it is damaged", "bad_peer_message")
