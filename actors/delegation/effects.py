"""The owner's calls to the delegate, the signer and the indexer."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial

from arknode.actors.delegation.composing import unsigned_request
from arknode.actors.delegation.examining import examine
from arknode.actors.delegation.port import Delegates
from arknode.actors.effects.environment import Environment
from arknode.actors.policy import Custody
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import lock_for, spend_of
from arknode.messages.coins import KeyRef, Live, Purpose
from arknode.messages.delegation import (
    Accepted,
    AskDelegate,
    AskSpent,
    CheckDelegate,
    Delegate,
    Examine,
    FoundSpent,
    Mandate,
    Sending,
    SendRequest,
    Signed,
    SignRequest,
)
from arknode.messages.errors import Cause, Refused
from arknode.messages.round import Input
from arknode.messages.runtime import Effect
from arknode.messages.signing import Delegated, Evidence
from arknode.protocol.delegation import MAX_REPLACED, Request, build_request
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.schnorr import xonly
from arknode.storage.coins import VTXOS
from arknode.storage.delegation import MANDATES, mandates_of
from arknode.storage.wallet import IDENTITY, TERMS


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        AskDelegate: partial(_introduce, env),
        CheckDelegate: partial(_ask_delegate, env),
        SignRequest: partial(_sign, env),
        SendRequest: partial(_send, env),
        AskSpent: partial(_ask_spent, env),
        Examine: partial(examine, env),
    }


def _ask_delegate(env: Environment, effect: AskDelegate | CheckDelegate, _: Emit) -> Delegate:
    info = env.service(Delegates).info(effect.url)
    return Delegate(effect.url, info.key, info.fee, info.address if info.fee else "")


def _introduce(env: Environment, effect: AskDelegate, emit: Emit) -> Delegate:
    delegate = _ask_delegate(env, effect, emit)
    if env.policy.custody is Custody.SIGNER:
        _try_signer(env, delegate)
    return delegate


def _try_signer(env: Environment, delegate: Delegate) -> None:
    """With a coin that cannot exist. A signer that lacks the key would hold up every payment."""
    with env.store.read() as view:
        terms, identity = TERMS.need(view), IDENTITY.need(view)
    lock = lock_for(identity, terms, Purpose.VTXO, KeyRef(0, 0, 0), xonly(delegate.key))
    spend = spend_of(Input(Outpoint.of("00" * 32, 0), terms.dust, lock))
    proof = build_request([spend], [spend.output], delegate.key, 1, b"", 0, [spend.outpoint]).proof
    env.signer.sign(proof, {lock.owner: lock.key}, None, Evidence((lock,), Delegated(proof)))


def _sign(env: Environment, effect: SignRequest, _: Emit) -> Signed:
    mandate = _free(env, effect.id)
    env.check_signer()
    request = unsigned_request(mandate)
    basis = Delegated(request.proof)
    proof = env.signed(request.proof, mandate.coins, None, basis)
    pairs = zip(request.forfeits, mandate.coins, strict=True)
    forfeits = tuple(env.signed(forfeit, [coin], None, basis) for forfeit, coin in pairs)
    request = replace(request, proof=proof, forfeits=forfeits, replaces=_earlier(env, mandate))
    body = json.dumps(request.to_json())
    signatures = tuple(forfeit.inputs[0].leaf_signatures[0].signature for forfeit in forfeits)
    return Signed(body, request.id, signatures)


def _earlier(env: Environment, mandate: Mandate) -> tuple[str, ...]:
    """The latest requests for its coins. One that got no answer may still be on its way."""
    with env.store.read() as view:
        others = [each for at in mandate.outpoints for each in mandates_of(view, at)]
    dated = {(each.created_at, each.proof_txid) for each in others if each.proof_txid}
    return tuple(id for _, id in sorted(dated)[-MAX_REPLACED:])


def _send(env: Environment, effect: SendRequest, _: Emit) -> Accepted:
    mandate = _free(env, effect.id)
    if not isinstance(mandate.phase, Sending):
        raise Refused("the request is no longer wanted", Cause.CANCELLED)
    request = Request.from_json(json.loads(mandate.phase.body))
    env.service(Delegates).submit(mandate.delegate.url, request)
    return Accepted()


def _free(env: Environment, id: str) -> Mandate:
    """Nothing is signed or sent for a coin that an operation or an exit has taken meanwhile."""
    with env.store.read() as view:
        mandate = MANDATES.get(view, id)
        coins = [VTXOS.get(view, outpoint) for outpoint in mandate.outpoints] if mandate else []
    if not (mandate and all(coin and isinstance(coin.state, Live) for coin in coins)):
        raise Refused("a coin of the request is in use", Cause.BUSY)
    return mandate


def _ask_spent(env: Environment, effect: AskSpent, _: Emit) -> FoundSpent:
    listed = env.operator.vtxos_at(effect.outpoints)
    return FoundSpent(tuple(v for v in listed if v.spent and v.outpoint in effect.outpoints))
