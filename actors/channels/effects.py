"""A channel's calls to the signer, the operator and the chain."""

from __future__ import annotations

from functools import partial

from arknode.actors.books import transfers
from arknode.actors.channels import spends
from arknode.actors.effects import spending
from arknode.actors.effects.environment import Environment
from arknode.actors.ports import OperatorRefused
from arknode.actors.rules.finality import is_final
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.channels import (
    Channel,
    Close,
    Cosigned,
    FindSpender,
    Offer,
    Proposal,
    Signatures,
    SignCheckpoint,
    SignFinal,
    SignOffer,
    SignProposal,
    Spender,
    SubmitClose,
)
from arknode.messages.errors import Cause, Refused
from arknode.messages.runtime import Effect
from arknode.messages.signing import Basis, OperatorSigned
from arknode.protocol.intent import IntentKind
from arknode.protocol.psbt import Psbt
from arknode.storage.channels import need_channel
from arknode.storage.wallet import TERMS


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        SignOffer: partial(_sign_offer, env),
        SignFinal: partial(_sign_final, env),
        SignProposal: partial(_sign_proposal, env),
        SignCheckpoint: partial(_sign_checkpoint, env),
        SubmitClose: partial(_submit_close, env),
        FindSpender: partial(_find_spender, env),
    }


def _read(env: Environment, id: str, *, undecided: bool = False) -> Channel:
    with env.store.read() as view:
        channel = need_channel(view, id)
        if undecided:
            spends.check_undecided(view, channel)
        return channel


def _close(channel: Channel) -> Close:
    if channel.close is None:
        raise Refused(f"channel {channel.id} has no close", "no_close")
    return channel.close


def _sign(env: Environment, channel: Channel, psbt: Psbt, basis: Basis = None) -> tuple[bytes, ...]:
    """With whichever of our two keys the leaf names."""
    own = channel.keys
    keys = {own.public.cooperative: own.cooperative, own.public.channel: own.channel}
    return env.signatures(psbt, keys, None, basis)


def _sign_offer(env: Environment, effect: SignOffer, _: Emit) -> Offer:
    channel = _read(env, effect.channel)
    if not channel.is_funder:
        raise Refused(f"only the funder of channel {channel.id} can offer it", "not_funder")
    ours, tree = channel.keys.public, channel.policy.tree
    return Offer(
        channel.outpoint,
        channel.amount,
        ours,
        channel.policy.hub == ours.cooperative,
        channel.peer.cooperative,
        tree.scripts,
        tree.output_script,
        _sign(env, channel, spends.ancestry_proof(channel)),
    )


def _sign_final(env: Environment, effect: SignFinal, _: Emit) -> Signatures:
    channel = _read(env, effect.channel, undecided=True)
    return Signatures(_sign(env, channel, spends.final_spend(channel, effect.outputs)))


def _sign_proposal(env: Environment, effect: SignProposal, _: Emit) -> Proposal:
    channel = _read(env, effect.channel)
    if (close := _close(channel)).outputs != effect.outputs:
        raise Refused("another close was proposed meanwhile", "channel_closing")
    (signature,) = _sign(env, channel, spends.transfer(channel, close).ark_tx)
    return Proposal(
        signature, _sign(env, channel, transfers.pending_proof(spends.plan(channel, close)))
    )


def _sign_checkpoint(env: Environment, effect: SignCheckpoint, _: Emit) -> Signatures:
    channel = _read(env, effect.channel)
    if (close := _close(channel)).cosigned is None:
        raise Refused("the operator has not signed the close yet", Cause.MISSING_SIGNATURE)
    both = spends.cosigned(channel, close, close.cosigned)
    return Signatures(_sign(env, channel, both.checkpoints[0], OperatorSigned(both.ark_tx)))


def _submit_close(env: Environment, effect: SubmitClose, _: Emit) -> Cosigned:
    """A lost reply is no rejection, so the operator is first asked what it has."""
    channel = _read(env, effect.channel)
    close, policy = _close(channel), channel.policy
    if close.cosigned:
        return close.cosigned
    if close.proposal is None:
        raise Refused("the peer has not proposed this close", "no_close")
    plan = spends.plan(channel, close)
    ours = spending.for_submit(env, plan)
    proof = spending.prove(env, plan, IntentKind.GET_PENDING_TX)
    if (reply := spending.find_pending(env, proof, ours.txid)) is None:
        with env.store.read() as view:
            digest = TERMS.need(view).digest
        try:
            reply = env.operator.submit_transfer(ours.ark_tx, ours.checkpoints, digest)
        except OperatorRefused:
            if (reply := spending.find_pending(env, proof, ours.txid)) is None:
                raise
    both = spending.accept_reply(env, plan, ours, reply)
    client, hub, signer = (
        _signature(both.ark_tx, each) for each in (policy.client, policy.hub, policy.operator)
    )
    return Cosigned((client, hub, signer), _signature(both.checkpoints[0], policy.operator))


def _signature(psbt: Psbt, key: bytes) -> bytes:
    return psbt.verify_signature(0, key, psbt.inputs[0].leaf)


def _find_spender(env: Environment, effect: FindSpender, _: Emit) -> Spender | None:
    tip = env.chain.tip().block  # First, so that no depth is overstated.
    sighting = env.chain.spender(effect.outpoint)
    tx = env.chain.transaction(sighting.txid) if sighting else None
    if sighting is None or tx is None or tx.txid != sighting.txid:
        return None
    return Spender(sighting, tx.serialize(), is_final(sighting.block, tip, env.policy))
