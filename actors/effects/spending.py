"""Signing a transfer's plan, and verifying what the operator answers to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors.books import transfers
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import trusted_signers
from arknode.actors.ports import Proof
from arknode.actors.rules.cosigning import attach
from arknode.messages import operator
from arknode.messages.codec import Record
from arknode.messages.coins import Preimage
from arknode.messages.signing import Basis
from arknode.messages.transfer import LeafInput, Plan
from arknode.protocol.condition import check_condition
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.offchain import Transfer, accept_cosigned, build_transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend


class Witness(Record):
    """Says where the data that meets a leaf's condition is, and never holds it.

    So a preimage is in no mailbox, state or dump until the operator has been shown it.
    """

    __slots__ = ()

    def reveal(self, env: Environment) -> tuple[bytes, ...]:
        """The witness items. Called on a worker, each time that they are to be sent."""
        raise NotImplementedError


def signed(env: Environment, plan: Plan, psbt: Psbt, basis: Basis = None) -> Psbt:
    """Add every signature that we owe."""
    if plan.inputs:
        psbt = env.signed(psbt, plan.inputs, None, basis)
    if keys := {key: ref for coin in plan.leaves for key, ref in coin.keys}:
        psbt = psbt.with_signatures(
            zip(psbt.sign_requests(keys), env.signatures(psbt, keys, None, basis), strict=True)
        )
    return psbt


def for_submit(env: Environment, plan: Plan) -> Transfer:
    """The Ark transaction with all but the operator's signature. The checkpoints have none."""
    if plan.leaves:
        ours = build_transfer(_revealed(env, plan), plan.txouts, plan.checkpoint_script)
    else:
        ours = transfers.build(plan)
    ark_tx = ours.ark_tx
    for consent in plan.consents:
        ark_tx = attach(ark_tx, consent.key, consent.ark_tx, "the transfer")
    return replace(ours, ark_tx=signed(env, plan, ark_tx))


def prove(env: Environment, plan: Plan, kind: IntentKind) -> Proof:
    text = IntentMessage(kind).encode()
    proof = build_proof(text, _revealed(env, plan))
    for consent in plan.consents if kind is IntentKind.GET_PENDING_TX else ():
        proof = attach(proof, consent.key, consent.lookup, "the transfer's proof")
    return signed(env, plan, proof), text


def find_pending(env: Environment, proof: Proof, txid: str) -> operator.Cosigned | None:
    """The operator's answer to a submit that it took, and that is not finalized yet."""
    return next((each for each in env.operator.pending_transfers(proof) if each.txid == txid), None)


def accept_reply(
    env: Environment, plan: Plan, ours: Transfer, reply: operator.Cosigned
) -> Transfer:
    checkpoints = [Psbt.from_base64(raw) for raw in reply.checkpoints]
    return accept(env, plan, ours, Psbt.from_base64(reply.ark_tx), checkpoints)


def accept(
    env: Environment, plan: Plan, ours: Transfer, ark_tx: Psbt, checkpoints: Sequence[Psbt]
) -> Transfer:
    """What `for_submit` made, with the operator's verified signatures."""
    signers = {coin.lock.signer for coin in plan.inputs}
    if plan.leaves:
        with env.store.read() as view:
            signers |= trusted_signers(view)
    return accept_cosigned(ours, ark_tx, checkpoints, signers)


def _revealed(env: Environment, plan: Plan) -> list[Spend]:
    spends, first = transfers.spends(plan), len(plan.inputs)
    leaves = zip(spends[first:], plan.leaves, strict=True)
    return spends[:first] + [_with_witness(env, spend, coin) for spend, coin in leaves]


def _with_witness(env: Environment, spend: Spend, coin: LeafInput) -> Spend:
    if spend.closure.condition is None:
        return spend
    items = coin.witness.reveal(env) if isinstance(coin.witness, Witness) else ()
    if isinstance(coin.witness, Preimage):
        items = (env.signer.preimage(coin.witness),)
    check_condition(spend.closure.condition, items)  # A wrong secret is still a secret.
    return replace(spend, condition=items)
