"""One channel, from its prepared funding to its close. Its coin is the keeper's."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.channels import closing, spends
from arknode.actors.flow import PolicyActor
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Resume, Status
from arknode.messages.channels import (
    CHANNEL,
    FINAL_SPEND,
    REFUND,
    Acceptance,
    Agree,
    AtRisk,
    Attend,
    Channel,
    Close,
    Cosigned,
    FindSpender,
    Outcome,
    Pursue,
    Signatures,
    Spender,
    StoreFinal,
)
from arknode.messages.codec import Record
from arknode.messages.coins import Provenance
from arknode.messages.errors import NotFound, Refused
from arknode.messages.exit import Exit, Target
from arknode.messages.recovery import RECOVERY, Keep, MarkSpent, Traced
from arknode.messages.runtime import EffectFailed, Problem
from arknode.messages.transfer import Finalized, TransferEnded
from arknode.messages.wallet import WALLET, Submit
from arknode.protocol.errors import ProtocolError
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS
from arknode.storage.balance import expiry_time
from arknode.storage.channels import spender_of
from arknode.storage.coins import find_custom, need_custom
from arknode.storage.exits import JOBS

_WATCH = "watch"


class ChannelActor(PolicyActor):
    kind = CHANNEL

    def receive(self, turn: Turn, message: Record) -> Record | None:
        before = turn.state_as(Channel)
        if isinstance(message, Channel):
            after = message
        elif before is None:
            raise NotFound(f"no channel has the id {turn.key!r}")
        else:
            with ledger.refusing():
                after = self._advance(turn, before, message)
        if after != before:
            turn.become(after)
        return after

    def _advance(self, turn: Turn, channel: Channel, message: Record) -> Channel:
        match message:
            case TransferEnded(_, problem):
                if not problem:
                    turn.call(RECOVERY, Keep(channel.outpoint, channel.policy.tree.scripts))
            case Traced():
                _take_funded(turn, channel, message)
            case StoreFinal():
                return replace(channel, final=_final(turn, channel, message))
            case Agree():
                return replace(channel, close=closing.agree(turn, channel, message, self._policy))
            case Cosigned():
                return replace(channel, close=closing.cosign(turn, channel, message, b""))
            case Acceptance(cosigned, checkpoint):
                if not checkpoint:
                    raise Refused("the acceptance lacks the peer's signature", "bad_signature")
                return replace(channel, close=closing.cosign(turn, channel, cosigned, checkpoint))
            case AtRisk(lost):
                return self._attend(turn, replace(channel, at_risk=not lost))
            case Attend():
                return self._attend(turn, channel)
            case Spender():
                _take_spender(turn, channel, message)
            case EffectFailed(FindSpender()):
                pass  # The watch timer looks again.
            case Resume() | Pursue() | Signatures() | Finalized() | Outcome() | EffectFailed():
                if close := closing.pending(turn.txn, channel):
                    return replace(channel, close=_carry_on(turn, channel, close, message))
            case _:
                raise Unexpected(message)
        return channel

    def _attend(self, turn: Turn, channel: Channel) -> Channel:
        """A channel at risk goes on chain, and is watched there until something has spent it."""
        close, by = closing.pending(turn.txn, channel), spender_of(turn.txn, channel.outpoint)
        if by and close and by != spends.transfer(channel, close).checkpoints[0].txid:
            closing.overtaken(turn, close, by)
            close = None
        exiting = JOBS.has(turn.txn, channel.outpoint)
        if not channel.at_risk or ((by or exiting) and not close):
            turn.cancel_timer(_WATCH)
            return channel
        if not (by or exiting) and self._policy.automatic:
            self._exit(turn, channel)
        turn.effect(FindSpender(channel.outpoint))
        turn.set_timer(_WATCH, self._policy.chain_poll_seconds, Attend())
        return channel

    def _exit(self, turn: Turn, channel: Channel) -> None:
        kind = REFUND if channel.is_funder and not channel.final else FINAL_SPEND
        request = Exit((Target(channel.outpoint, kind, channel.id),))
        try:
            if not self._policy.automatic_exit:
                raise Refused("automatic exits are switched off")
            action = turn.call_for(WALLET, Submit(request), Action)
            if action.status is Status.PENDING:
                ledger.record(turn, replace(action, automatic=True))
        except Refused as refusal:
            message = f"channel {channel.id} is at risk, and its exit cannot start: {refusal}"
            ledger.warn(turn, Problem("exit_declined", message), (channel.outpoint,))


def _take_funded(turn: Turn, channel: Channel, traced: Traced) -> None:
    """The peer's check of the coin. A refusal leaves nothing stored."""
    txn, listed, name = turn.txn, traced.listed, f"channel {channel.id}"
    if find_custom(txn, channel.outpoint):
        return
    if listed.spent or listed.swept or listed.unrolled:
        raise Refused(f"the coin of {name} is spent, swept or on chain", "channel_closed")
    turn.call(RECOVERY, Keep(channel.outpoint, channel.policy.tree.scripts, traced.provenance))
    coin, funding = need_custom(txn, channel.outpoint), ANCESTORS.need(txn, channel.id)
    if coin.amount != channel.amount:
        message = f"{name} holds {coin.amount} sat, not the {channel.amount} that were offered"
        raise Refused(message, "amount_mismatch")
    if any(COMMITMENTS.need(txn, txid).block is None for txid in funding.ancestor.lifetimes):
        raise Refused(f"a commitment under {name} is in no block yet", "commitment_unconfirmed")
    if coin.expires_at <= expiry_time(txn, turn.now):
        raise Refused(f"the batch of {name} has expired", "channel_expired")


def _final(turn: Turn, channel: Channel, message: StoreFinal) -> bytes:
    spends.check_undecided(turn.txn, channel)
    psbt = spends.final_spend(channel, message.outputs)
    for keys, signatures in ((channel.keys.public, message.ours), (channel.peer, message.theirs)):
        psbt = spends.attach(psbt, keys.channel, signatures.values, "the final spend")
    return psbt.finalize().serialize()


def _carry_on(turn: Turn, channel: Channel, close: Close, message: Record) -> Close:
    try:
        with turn.atomic():
            return _step(turn, channel, close, message)
    except ProtocolError as error:
        closing.wait(turn, close, Problem.of(error))
        return close


def _step(turn: Turn, channel: Channel, close: Close, message: Record) -> Close:
    match message:
        case Resume(restarted):
            ledger.park(turn, close.action, "")
            if restarted or turn.has_timer(closing.TIMER):
                return closing.pursue(turn, channel, close)
        case Pursue():
            return closing.pursue(turn, channel, close)
        case Signatures() if not close.signed:
            return closing.finalize(turn, channel, close, message)
        case Finalized():
            closing.complete(turn, channel, close, Provenance({}, {}))
        case Outcome(provenance) if provenance:
            closing.complete(turn, channel, close, provenance)
        case Outcome():
            closing.wait(turn, close, None)
        case EffectFailed(_, problem):
            closing.wait(turn, close, problem)
    return close


def _take_spender(turn: Turn, channel: Channel, spender: Spender) -> None:
    close, txid = closing.pending(turn.txn, channel), spender.sighting.txid
    if close and txid == spends.transfer(channel, close).checkpoints[0].txid:
        closing.adopt(turn, channel, close, Tx.parse(spender.raw))
    elif spender.is_final and not JOBS.has(turn.txn, channel.outpoint):
        turn.call(RECOVERY, MarkSpent(channel.outpoint, txid))
