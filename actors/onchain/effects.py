"""The spender's work outside the store: signing, broadcasting and asking the chain source."""

from __future__ import annotations

from functools import partial

from arknode.actors.effects.chain_reading import fee_rates
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.mempool import family_of
from arknode.actors.onchain.planning import coin_of
from arknode.actors.ports import ChainRejected
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import tree_of
from arknode.messages.bump import Weigh, Weighed
from arknode.messages.coins import Lock, Purpose
from arknode.messages.errors import Unreachable
from arknode.messages.onchain import (
    CoinsFound,
    EstimateFee,
    FeeEstimated,
    FindCoins,
    Phase,
    Prove,
    Proved,
    SendAll,
    Sign,
    Signed,
    Spend,
    Staged,
    Verdict,
)
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.errors import VerificationError
from arknode.protocol.exit import Paid
from arknode.protocol.external import Origin, describe
from arknode.protocol.keys import key_path
from arknode.protocol.onchain import Draft
from arknode.protocol.tx import Tx, TxOut, total
from arknode.storage.onchain import spend_with
from arknode.storage.wallet import IDENTITY

CONFIRMATION_TARGET = 3


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        EstimateFee: partial(_estimate, env),
        FindCoins: partial(_find_coins, env),
        Sign: partial(_sign, env),
        SendAll: partial(_send, env),
        Prove: partial(_prove, env),
        Weigh: partial(_weigh, env),
    }


def _estimate(env: Environment, effect: EstimateFee, _: Emit) -> FeeEstimated:
    (rate,), problem = fee_rates(env, CONFIRMATION_TARGET)
    if rate is None:
        assert problem
        raise problem.error()
    return FeeEstimated(rate)


def _sign(env: Environment, effect: Sign, _: Emit) -> Signed | Staged:
    spend = effect.spend
    draft = _draft(spend)
    if spend.order.external and not spend.cancels:
        inputs = [_origin(env, utxo.lock) for utxo in spend.coins]
        outputs = {
            utxo.outpoint.vout: _origin(env, utxo.lock)
            for utxo in spend.own
            if utxo.lock.purpose is Purpose.ONCHAIN
        }
        return Staged(spend.action, describe(draft.psbt, inputs, outputs).serialize())
    tx = env.finalized(draft, lambda request: spend.coins[request.index].lock.key)
    return Signed(spend.action, tx.serialize())


def _draft(spend: Spend) -> Draft:
    tx = Tx.parse(spend.raw)
    return Draft(tuple(map(coin_of, spend.coins)), tx.outputs, None, tx.version)


def _origin(env: Environment, lock: Lock) -> Origin:
    with env.store.read() as view:
        network = IDENTITY.need(view).network
    path = key_path(network, lock.key.epoch, lock.key.branch, lock.key.index)
    root = b"" if lock.purpose is Purpose.ONCHAIN else tree_of(lock).merkle_root
    return Origin(lock.owner, env.signer.fingerprint(), path, root)


def _send(env: Environment, effect: SendAll, emit: Emit) -> None:
    down: Problem | None = None
    for tx in map(Tx.parse, effect.txs):
        try:
            if down is None:
                _broadcast(env, tx)
        except ChainRejected as refusal:
            emit(Verdict(tx.txid, Problem.of(refusal), refused=True))
            continue
        except Unreachable as error:  # The rest would only wait as long, or lack their parent.
            down = Problem.of(error)
        emit(Verdict(tx.txid, down))


def _broadcast(env: Environment, tx: Tx) -> None:
    """A full mempool takes back a parent that it dropped only together with a dearer child."""
    try:
        env.chain.broadcast([tx])
    except ChainRejected:
        with env.store.read() as view:
            spend = spend_with(view, tx.txid)
            parents = (spend_with(view, txin.outpoint.txid) for txin in tx.inputs)
            dropped = {each.raw for each in parents if each and each.phase is Phase.TRIED}
        if len(dropped) != 1 or not (spend and (spend.versions or spend.order.lifts)):
            raise
        env.chain.broadcast([Tx.parse(dropped.pop()), tx])


def _weigh(env: Environment, effect: Weigh, _: Emit) -> Weighed:
    def own(txid: str) -> tuple[Tx, Paid] | None:
        with env.store.read() as view:
            spend = spend_with(view, txid)
        if spend is None or spend.phase is Phase.DROPPED:
            return None
        tx = Tx.parse(spend.raw)
        fee = sum(utxo.amount for utxo in spend.coins) - total(tx.outputs)
        return tx, Paid(fee, tx.vsize if tx.has_witness else _draft(spend).vsize)

    return Weighed(tuple(family_of(env.chain, txid, own) for txid in effect.txids), effect.wanted)


def _prove(env: Environment, effect: Prove, _: Emit) -> Proved:
    seen = {txid: env.chain.sighting(txid) for txid in effect.txids}
    mined = tuple(txid for txid, sighting in seen.items() if sighting and sighting.block)
    return Proved(mined, tuple(txid for txid, sighting in seen.items() if sighting is None))


def _find_coins(env: Environment, effect: FindCoins, _: Emit) -> CoinsFound:
    """A legacy signature does not cover its amount, so a false one would turn into a fee."""
    found = env.chain.unspent(effect.scripts)
    for coin in found:
        tx = env.chain.transaction(coin.outpoint.txid)
        if tx is None or tx.output(coin.outpoint.vout) != TxOut(coin.amount, coin.script):
            message = f"the chain source lists {coin.outpoint}, but cannot show it"
            raise VerificationError(message, "amount_mismatch")
    return CoinsFound(found)
