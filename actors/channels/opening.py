"""How a channel comes to be: keys given out, a funding prepared, an offer accepted."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.channels import spends
from arknode.actors.channels.keys import fresh_keys
from arknode.actors.flow import Rank
from arknode.actors.rules.cosigning import attach
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Payment
from arknode.messages.channels import (
    CHANNELS,
    Accept,
    Channel,
    ChannelKeys,
    Delays,
    Fund,
    NewKeys,
    Offer,
    Open,
    channel_address,
)
from arknode.messages.codec import Record
from arknode.messages.errors import Refused
from arknode.messages.wallet import WALLET, Route, Submit
from arknode.protocol.address import ArkAddress
from arknode.protocol.channel import ChannelPolicy, earliest_refund
from arknode.storage.actions import ACTIONS, KEYS
from arknode.storage.channels import CHANNEL_KEYS, find_channel
from arknode.storage.coins import find_custom, is_known
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


class Opener(DurableActor):
    """It calls the wallet, as a host would, so no actor calls it."""

    kind = CHANNELS
    rank = Rank.STARTER

    def receive(self, turn: Turn, message: Record) -> Record | None:
        with ledger.refusing():
            match message:
                case NewKeys():
                    return fresh_keys(turn.txn).public
                case Open():
                    return _open(turn, message)
                case Accept(offer, delays):
                    return _accept(turn, offer, delays)
        raise Unexpected(message)


def _policy(
    view: View, funder: ChannelKeys, other: ChannelKeys, funder_is_hub: bool, delays: Delays
) -> ChannelPolicy:
    terms = TERMS.need(view)
    client, hub = (other, funder) if funder_is_hub else (funder, other)
    delay = delays.channel or terms.exit_delay
    policy = ChannelPolicy(
        client.cooperative,
        hub.cooperative,
        terms.signer,
        client.channel,
        hub.channel,
        funder.cooperative,
        delay,
        delays.funder or earliest_refund(delay),
    )
    policy.check(terms.signer, terms.exit_delay)
    return policy


def _open(turn: Turn, request: Open) -> Record | None:
    """A repeat takes the first call's keys, so that the wallet sees the same request."""
    txn, earlier = turn.txn, _opened_under(turn.txn, request.key)
    keys = earlier.keys if earlier else fresh_keys(txn)
    policy = _policy(txn, keys.public, request.peer, request.as_hub, request.delays)
    address = ArkAddress.of(TERMS.need(txn).network, policy.operator, policy.tree.output_key)
    fund = Fund((Payment(address.encode(), address.script, request.amount),), Route.PREPARED)
    action = turn.call_for(WALLET, Submit(fund, request.key, label=request.label), Action)
    if earlier and earlier.funding == action.id:
        return earlier
    channel = Channel(action.outputs[0], request.amount, policy, keys, action.id, action.inputs)
    return turn.call(channel_address(channel.id), channel)


def _opened_under(view: View, key: str) -> Channel | None:
    binding = KEYS.get(view, key) if key else None
    return find_channel(view, ACTIONS.need(view, binding.action).txid) if binding else None


def _accept(turn: Turn, offer: Offer, delays: Delays) -> Record | None:
    """Our own keys and our own delays must derive the very script that is offered."""
    txn = turn.txn
    keys = CHANNEL_KEYS.get(txn, offer.invited.hex()) if len(offer.invited) == 32 else None
    if keys is None:
        raise Refused("the offer is for channel keys that this node never gave out", "foreign_keys")
    policy = _policy(txn, offer.funder, keys.public, offer.funder_is_hub, delays)
    policy.verify_template(offer.leaves, offer.script)
    channel = Channel(offer.outpoint, offer.amount, policy, keys, lookup=offer.lookup)
    attach(spends.ancestry_proof(channel), policy.funder, offer.lookup, "the offer")
    known = find_channel(txn, channel.id)
    if known and _terms(known) == _terms(channel):
        return known
    if known or is_known(txn, offer.outpoint) or find_custom(txn, offer.outpoint):
        raise Refused(f"{offer.outpoint} is known here under other terms", "vtxo_conflict")
    return turn.call(channel_address(channel.id), channel)


def _terms(channel: Channel) -> tuple[object, ...]:
    return channel.outpoint, channel.amount, channel.policy, channel.keys
