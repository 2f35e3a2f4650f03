"""One channel, from its prepared funding to its close."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.channels import closing, spends
from arknode.actors.channels.keys import remember_keys
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.rules.cosigning import attach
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
    Channel,
    CheckCoin,
    CloseOutcome,
    Cosigned,
    FindSpender,
    Reinstate,
    RetryClose,
    Signatures,
    Spender,
    StoreFinal,
)
from arknode.messages.codec import Record, decode
from arknode.messages.errors import NotFound, Refused
from arknode.messages.exit import Exit, Target
from arknode.messages.recovery import RECOVERY, Keep, MarkSpent, Traced
from arknode.messages.runtime import Answer, EffectFailed, Problem
from arknode.messages.transfer import (
    Finalized,
    Outspent,
    Published,
    Stranded,
    TransferEnded,
    transfer_address,
)
from arknode.messages.wallet import WALLET, Submit
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS
from arknode.storage.balance import expiry_time
from arknode.storage.channels import spender_of
from arknode.storage.coins import find_custom, need_custom
from arknode.storage.exits import JOBS

_WATCH = "watch"
_OF_OLD_CLOSE = (Resume, RetryClose, Signatures, Finalized, Stranded, CloseOutcome, EffectFailed)
"""Mail for a close that 0.1.0 began. Its transfer finds the same out for itself."""


class ChannelActor(PolicyActor):
    kind = CHANNEL
    rank = Rank.OPERATION

    def receive(self, turn: Turn, message: Record) -> Record | None:
        before = turn.state_as(Channel)
        if isinstance(message, Channel):
            after = message
        elif isinstance(message, Reinstate):
            exported = decode(message.entry.channel, Channel)
            remember_keys(turn.txn, exported.keys)
            after = before or exported
        elif before is None:
            raise NotFound(f"no channel has the id {turn.key!r}")
        else:
            with ledger.refusing():
                closing.upgrade(turn, before)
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
                return self._check_coin(turn, replace(channel, at_risk=not lost))
            case CheckCoin():
                return self._check_coin(turn, channel)
            case Spender():
                _take_spender(turn, channel, message)
            case EffectFailed(FindSpender()):
                pass  # The watch timer looks again.
            case Answer():
                _exit_answered(turn, channel, message)
            case _ if isinstance(message, _OF_OLD_CLOSE):
                pass
            case _:
                raise Unexpected(message)
        return channel

    def _check_coin(self, turn: Turn, channel: Channel) -> Channel:
        """A channel at risk goes on chain, and is watched there until something has spent it."""
        close, by = closing.pending(turn.txn, channel), spender_of(turn.txn, channel.outpoint)
        if by and close and by != close.checkpoints[0].txid:
            problem = Problem("rival_spend", f"{by} has spent the channel before its close")
            turn.call(transfer_address(close.txid), Outspent(problem))
            close = None
        exiting = JOBS.has(turn.txn, channel.outpoint)
        if not channel.at_risk or ((by or exiting) and not close):
            turn.cancel_timer(_WATCH)
            return channel
        if not (by or exiting) and self._policy.automatic:
            self._exit(turn, channel)
        turn.effect(FindSpender(channel.outpoint))
        turn.set_timer(_WATCH, self._policy.chain_poll_seconds, CheckCoin())
        return channel

    def _exit(self, turn: Turn, channel: Channel) -> None:
        kind = REFUND if channel.is_funder and not channel.final else FINAL_SPEND
        request = Exit((Target(channel.outpoint, kind, channel.id),))
        if self._policy.automatic_exit:
            turn.ask(WALLET, Submit(request), "exit")
        else:
            _cannot_exit(turn, channel, "automatic exits are switched off")


def _exit_answered(turn: Turn, channel: Channel, answer: Answer) -> None:
    if isinstance(answer.value, Action):
        action = ledger.get(turn.txn, answer.value.id)
        if action.status is Status.PENDING:
            ledger.record(turn, replace(action, automatic=True))
    elif answer.problem:
        _cannot_exit(turn, channel, answer.problem.message)


def _cannot_exit(turn: Turn, channel: Channel, reason: str) -> None:
    message = f"channel {channel.id} is at risk, and its exit cannot start: {reason}"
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
        psbt = attach(psbt, keys.channel, signatures.values, "the final spend")
    return psbt.finalize().serialize()


def _take_spender(turn: Turn, channel: Channel, spender: Spender) -> None:
    close, txid = closing.pending(turn.txn, channel), spender.sighting.txid
    if close and txid == close.checkpoints[0].txid:
        turn.call(transfer_address(close.txid), Published((spender.raw,)))
    elif spender.is_final and not JOBS.has(turn.txn, channel.outpoint):
        turn.call(RECOVERY, MarkSpent(channel.outpoint, txid))
