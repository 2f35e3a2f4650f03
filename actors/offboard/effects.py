"""An offboard's calls to the operator, the chain and the signer."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from arknode.actors.books.stranded import published
from arknode.actors.effects.environment import Environment
from arknode.actors.offboard.port import Offboards
from arknode.actors.ports import ChainRejected, OperatorRefused
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import spend_of
from arknode.messages.errors import ArknodeError, Cause, SignerRefused, Unreachable
from arknode.messages.offboard import (
    Finish,
    Finished,
    Prepare,
    Prepared,
    Publish,
    Register,
    Registered,
    Rejected,
    Visible,
)
from arknode.messages.round import Input
from arknode.messages.runtime import Effect, Problem
from arknode.messages.signing import Replacement, Trade
from arknode.protocol.errors import VerificationError
from arknode.protocol.offboard import Ownership, fan_out, ownership
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.statement import Statement
from arknode.protocol.tx import Tx, TxOut


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        Register: partial(_register, env),
        Prepare: partial(_prepare, env),
        Finish: partial(_finish, env),
        Publish: partial(_publish, env),
    }


def _register(env: Environment, step: Register, _: Emit) -> Registered | Rejected:
    """Finalizing a transfer registers its outputs, but the operator's index follows later."""
    try:
        listed = {vtxo.outpoint for vtxo in env.operator.vtxos_at(step.outpoints)}
    except OperatorRefused as refusal:
        return _rejection(step, refusal)
    if not listed.issuperset(step.outpoints):
        raise Unreachable("the operator does not list the outputs of the split", "not_registered")
    return Registered()


def _prepare(env: Environment, step: Prepare, _: Emit) -> Prepared | Visible | Rejected:
    claim = ownership(step.order.output, step.order.inputs)
    evidence = env.evidence(_trade(step.coins, step.order.output))
    try:
        signatures = env.signer.attest(claim, [coin.lock.key for coin in step.coins], evidence)
    except SignerRefused as refused:
        return Rejected(step, Problem.of(refused))
    proofs = list(map(_proof, step.coins, signatures))
    try:
        tx, connectors = env.operator.extension(Offboards).prepare(step.order, proofs)
    except OperatorRefused as refusal:
        answer = _adoption(env, step, refusal)
        if isinstance(answer, Rejected) and step.remembered:
            return _with_inputs(env, answer, step.order.inputs)
        return answer
    if tx.txid not in step.remembered and env.chain.sighting(tx.txid):
        raise VerificationError(f"the operator offers {tx.txid}, a payment that it already made")
    return Prepared(tx.serialize(witness=False), connectors)


def _trade(coins: tuple[Input, ...], output: TxOut) -> Trade:
    return Trade(tuple((coin.outpoint, coin.amount) for coin in coins), (), (output,))


def statement_of(trade: Trade) -> Statement | None:
    is_offboard = len(trade.onchain) == 1 and not trade.offchain
    return ownership(trade.onchain[0], (at for at, _ in trade.coins)) if is_offboard else None


def _with_inputs(env: Environment, rejected: Rejected, inputs: tuple[Outpoint, ...]) -> Rejected:
    try:
        listed = env.operator.vtxos_at(inputs)
    except ArknodeError:
        return rejected
    unspent = tuple(vtxo.outpoint for vtxo in listed if not (vtxo.spent or vtxo.unrolled))
    return replace(rejected, unspent=unspent, on_chain=published(env.chain, listed))


def _proof(coin: Input, signature: bytes) -> Ownership:
    spend = spend_of(coin)
    return Ownership(spend.tree, spend.leaf_script, (signature,))


def _finish(env: Environment, step: Finish, _: Emit) -> Finished | Visible | Rejected:
    pairs = zip(step.forfeits, step.coins, strict=True)
    tx = Tx.parse(step.raw)
    split = fan_out(tx, len(step.coins))
    offered = Replacement(_trade(step.coins, tx.outputs[0]), tx, links=(split,) if split else ())
    forfeits = [env.signed(forfeit, [coin], [0], offered) for forfeit, coin in pairs]
    try:
        signed = env.operator.extension(Offboards).finish(step.txid, forfeits)
        return Finished(step.txid, signed.serialize())
    except OperatorRefused as refusal:
        return _adoption(env, step, refusal)


def _adoption(
    env: Environment, step: Prepare | Finish, refusal: OperatorRefused
) -> Visible | Rejected:
    """An operator also rejects what it carried out earlier, when we missed its reply."""
    rejected = _rejection(step, refusal)
    for txid in step.remembered:
        if tx := env.chain.transaction(txid):
            return Visible(txid, tx.serialize())
    return rejected


def _rejection(step: Register | Prepare | Finish, refusal: OperatorRefused) -> Rejected:
    if not refusal.is_rejection:
        raise refusal
    return Rejected(step, Problem.of(refusal), refusal.number)


def _publish(env: Environment, step: Publish, _: Emit) -> Visible | Rejected:
    if tx := env.chain.transaction(step.txid):
        return Visible(step.txid, tx.serialize())
    if not step.signed:
        return Rejected(step, Problem(Cause.NOT_FOUND, "it is in no block and not in the mempool"))
    try:
        env.chain.broadcast([Tx.parse(step.signed)])
    except ChainRejected as refusal:
        return Rejected(step, Problem.of(refusal))
    return Visible(step.txid, step.signed)
