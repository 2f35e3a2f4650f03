"""The cooperative close: one off-chain transfer, which both users sign.

Whoever holds a fully signed checkpoint can move the coin to where the operator takes it after a
delay. So a side signs the checkpoint only once it has stored the Ark transaction with all three
signatures, which is its answer to that.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import holdings, ledger, transfers
from arknode.actors.books.ancestry import put_provenance
from arknode.actors.channels import spends
from arknode.actors.policy import Policy
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.channels import (
    Agree,
    AskOutcome,
    Channel,
    Close,
    Cosigned,
    Pursue,
    Signatures,
    SignCheckpoint,
)
from arknode.messages.coins import Provenance
from arknode.messages.errors import InvalidInput, Refused
from arknode.messages.recovery import RECOVERY, MarkSpent
from arknode.messages.round import Output
from arknode.messages.runtime import Problem
from arknode.messages.transfer import FinalizeTransfer, Signed
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, TxOut
from arknode.protocol.witness import verify_witnesses
from arknode.storage.actions import OPEN
from arknode.storage.coins import find_custom
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

TIMER = "close"
"""Set exactly while a cosigned close has no effect in flight."""
RETRY = backoff(0.1, 60)
QUIET_TRIES = 3
PEER = "the peer to finish the close"


def pending(view: View, channel: Channel) -> Close | None:
    close = channel.close
    return close if close and close.action and OPEN.has(view, close.action) else None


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
    spends.transfer(channel, close)
    if proposal:
        spends.proposed(channel, close, proposal)
    return close


def cosign(turn: Turn, channel: Channel, signatures: Cosigned, peer_checkpoint: bytes) -> Close:
    """Store the operator's word, and with it the movement. Only then may we sign."""
    if channel.close is None:
        raise Refused(f"no close of channel {channel.id} was proposed here", "no_close")
    close = replace(channel.close, peer_checkpoint=peer_checkpoint, cosigned=signatures)
    check = spends.countersigned if peer_checkpoint else spends.cosigned
    txid = check(channel, close, signatures).txid
    if channel.close.cosigned:
        return channel.close
    spends.check_undecided(turn.txn, channel)
    ours = _own_outputs(turn.txn, txid, close)
    ledger.claim(turn, ours)
    action = Action(
        turn.fresh_id(),
        Kind.CHANNEL,
        int(turn.now),
        turn.address,
        stage=Stage.COMMITTED,
        amount=sum(output.amount for output in ours.values()),
        inputs=(channel.outpoint,),
        outputs=tuple(ours),
        txid=txid,
    )
    turn.cause = ledger.record(turn, action).id
    return pursue(turn, channel, replace(close, action=action.id))


def pursue(turn: Turn, channel: Channel, close: Close) -> Close:
    turn.cancel_timer(TIMER)
    if close.signed:
        txid = ledger.get(turn.txn, close.action).txid
        turn.effect(FinalizeTransfer(txid, close.signed, ask_first=close.tries > 0))
    elif close.peer_checkpoint:
        turn.effect(SignCheckpoint(channel.id))
    else:
        turn.effect(AskOutcome(channel.id))
    return replace(close, tries=close.tries + 1)


def finalize(turn: Turn, channel: Channel, close: Close, ours: Signatures) -> Close:
    """The whole checkpoint leaves only once our new coins' exit path is on disk."""
    assert close.cosigned, "the checkpoint is signed only after that"
    both, key = spends.countersigned(channel, close, close.cosigned), channel.keys.public
    checkpoint = spends.attach(both.checkpoints[0], key.cooperative, ours.values, "the checkpoint")
    txs = checkpoint.finalize(), both.ark_tx.finalize()
    put_provenance(turn.txn, spends.provenance(turn.txn, channel, close, *txs))
    signed = Signed(both.ark_tx.serialize(), (checkpoint.serialize(),))
    return pursue(turn, channel, replace(close, signed=signed, tries=0))


def wait(turn: Turn, close: Close, problem: Problem | None) -> None:
    turn.set_timer(TIMER, RETRY.delay(max(1, close.tries)), Pursue())
    if not close.peer_checkpoint:
        ledger.park(turn, close.action, PEER, problem)
    elif close.tries > QUIET_TRIES:
        ledger.park(turn, close.action, "the operator to finalize the close", problem)


def adopt(turn: Turn, channel: Channel, close: Close, checkpoint: Tx) -> None:
    """The checkpoint is on chain, so the close stands whether or not it was finalized.

    The fraud watch then exits our new coins, which publishes the Ark transaction in time.
    """
    assert close.cosigned, "the checkpoint is signed only after that"
    spent = TxOut(channel.amount, channel.policy.tree.output_script)
    verify_witnesses(checkpoint, [spent], any_sighash=True)
    ark_tx = spends.cosigned(channel, close, close.cosigned).ark_tx.finalize()
    complete(turn, channel, close, spends.provenance(turn.txn, channel, close, checkpoint, ark_tx))


def complete(turn: Turn, channel: Channel, close: Close, provenance: Provenance) -> None:
    put_provenance(turn.txn, provenance)
    action = ledger.get(turn.txn, close.action)
    ours = _own_outputs(turn.txn, action.txid, close)
    taken = (
        holdings.take(turn, at, Output(ours[at].amount, ours[at].script)) for at in action.outputs
    )
    ledger.finish(turn, replace(action, amount=sum(vtxo.amount for vtxo in taken if vtxo)))
    _end(turn, action)
    turn.call(RECOVERY, MarkSpent(channel.outpoint, action.txid))


def overtaken(turn: Turn, close: Close, by: str) -> None:
    action = ledger.get(turn.txn, close.action)
    problem = Problem("rival_spend", f"{by} has spent the channel before its close")
    ledger.fail(turn, action, problem, signatures_void=True)
    _end(turn, action)


def _end(turn: Turn, action: Action) -> None:
    ledger.unclaim(turn, action.outputs)
    turn.cancel_timer(TIMER)


def _own_outputs(view: View, txid: str, close: Close) -> dict[Outpoint, TxOut]:
    outputs = enumerate(close.outputs)
    return {Outpoint.of(txid, vout): out for vout, out in outputs if find_own(view, out.script)}
