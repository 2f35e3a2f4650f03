"""The cooperative close: agreeing on it with the peer, until it is a transfer like any other.

It has no operation before the operator has signed it, so until then other payouts may replace it.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, transfers
from arknode.actors.channels import spends
from arknode.actors.policy import Policy
from arknode.actors.rules import cosigning
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.channels import Agree, Channel, Close, Cosigned
from arknode.messages.errors import InvalidInput, Refused
from arknode.protocol.offchain import Transfer
from arknode.storage.actions import OPEN
from arknode.storage.coins import find_custom
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


def pending(view: View, channel: Channel) -> Transfer | None:
    """The transactions of a close that is under way."""
    close = channel.close
    is_open = close and close.action and OPEN.has(view, close.action)
    return spends.transfer(channel, close) if close and is_open else None


def agree(turn: Turn, channel: Channel, message: Agree, policy: Policy) -> Close:
    known, proposal = channel.close, message.proposal
    same = known and (known.outputs, known.proposal) == (message.outputs, proposal)
    if known and same and (proposal or known.cosigned):
        return known  # It may have been submitted, so it stays as it is.
    spends.check_undecided(turn.txn, channel)
    if not find_custom(turn.txn, channel.outpoint):
        raise Refused(f"channel {channel.id} is not funded, or not verified", "channel_not_open")
    terms = TERMS.need(turn.txn)
    least, most = terms.least_vtxo, terms.max_vtxo or channel.amount
    if wrong := [out.amount for out in message.outputs if not least <= out.amount <= most]:
        reason = f"a payout of {wrong[0]} sat is outside the limits of {least} to {most} sat"
        raise InvalidInput(reason, "invalid_amount")
    close = Close(message.outputs, transfers.checkpoint_script(turn.txn, policy), proposal)
    transfers.check(spends.plan(channel, close))
    return close


def cosign(turn: Turn, channel: Channel, signatures: Cosigned, peer_checkpoint: bytes) -> Close:
    """Store the operator's word, and with it the movement. Only then may we sign."""
    close = channel.close
    if close is None:
        raise Refused(f"no close of channel {channel.id} was proposed here", "no_close")
    cosigned = spends.cosigned(channel, close, signatures, peer_checkpoint)
    if close.cosigned:
        return close
    spends.check_undecided(turn.txn, channel)
    action = Action(turn.fresh_id(), Kind.CHANNEL, int(turn.now), stage=Stage.COMMITTED)
    _start(turn, channel, close, action, cosigned)
    return replace(close, cosigned=signatures, action=action.id)


def upgrade(turn: Turn, channel: Channel) -> None:
    """In a store of 0.1.0 the channel itself owns a cosigned close."""
    close = channel.close
    if not (close and close.cosigned and OPEN.get(turn.txn, close.action) == turn.address):
        return
    action = ledger.get(turn.txn, close.action)
    ledger.unclaim(turn, action.outputs)
    turn.cancel_timer("close")
    if close.signed:
        cosigned = cosigning.parsed(close.signed)
    else:
        cosigned = spends.cosigned(channel, close, close.cosigned, close.peer_checkpoint)
    _start(turn, channel, close, action, cosigned)


def _start(turn: Turn, channel: Channel, close: Close, action: Action, cosigned: Transfer) -> None:
    transfers.start(turn, action, spends.plan(channel, close), cosigned=cosigned, subject="close")
