"""A delegate's calls to the operator and the signer. Its session lives here, in memory alone."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence
from functools import partial
from typing import Protocol, runtime_checkable

from arknode.actors.delegate.review import review
from arknode.actors.effects.batch_session import BatchSession, deliver
from arknode.actors.effects.environment import Environment
from arknode.actors.ports import ArkCode, OperatorRefused
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages import delegate_server as m
from arknode.messages.errors import Cause, Refused, Unreachable
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.round import Heard
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.psbt import Psbt
from arknode.storage.delegate_server import RENEWALS, SIGNED_REQUESTS
from arknode.storage.wallet import TERMS

_DUPLICATE = (ArkCode.INTERNAL_ERROR, ArkCode.VTXO_ALREADY_REGISTERED)


@runtime_checkable
class ForfeitCosigner(Protocol):
    """A signer that can be a delegate's."""

    def cosign_forfeit(self, round: str, forfeit: Psbt) -> Psbt: ...


def current_terms(env: Environment) -> Terms:
    """Never those of another operator, whose word would end every request."""
    terms = env.operator.terms()
    with env.store.read() as view:
        known = TERMS.need(view)
    if terms.network is not known.network or known.signer not in terms.signers:
        message = "the server at the operator's URL does not have the key that the wallet knows"
        raise Unreachable(message, "operator_unreachable")
    return terms


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    calls = _Calls(env)
    return {
        m.Patrol: calls.patrol,
        m.Listen: calls.listen,
        m.Register: calls.register,
        m.Ack: calls.ack,
        m.SendNonces: calls.send_nonces,
        m.SignTree: calls.sign_tree,
        m.CheckUnseen: calls.check_unseen,
        m.SendForfeits: calls.send_forfeits,
        m.HangUp: calls.hang_up,
    }


class _Calls:
    def __init__(self, env: Environment) -> None:
        self._env, self._operator = env, env.operator
        self._current: BatchSession | None = None
        self._newest = 0
        """Workers run effects in any order, and this keeps an overtaken one from acting."""
        self._lock = threading.Lock()

    def patrol(self, effect: m.Patrol, _: Emit) -> m.Patrolled:
        return m.Patrolled(effect.ids, *self._look_up(self._renewals(effect.ids)))

    def listen(self, effect: m.Listen, emit: Emit) -> None:
        with self._lock:
            if self._newest < effect.session:
                self._close(effect.session)
                self._current = BatchSession(self._env, m.DELEGATE, effect.session)
                self._current.listen(effect.coins, True, emit)

    def register(self, effect: m.Register, emit: Emit) -> Heard:
        """One at a time, so that a crash loses at most one id. Nobody could tell it to us again."""
        terms, fit = self._review(effect, emit)
        for renewal in fit:
            self._session(effect)
            with self._env.store.read() as view:
                request = SIGNED_REQUESTS.need(view, renewal.id).request
            try:
                proof = request.proof, request.intent.encode()
                emit(m.Registered(renewal.id, self._operator.register_intent(proof, terms.digest)))
            except OperatorRefused as refusal:
                # On a first try the rival is the owner's. Later it may be ours, known or not.
                if (renewal.tries or renewal.intent) and refusal.number in _DUPLICATE:
                    emit(m.Registered(renewal.id, renewal.intent))
                else:
                    verdict = m.Verdict(renewal.id, m.RenewalStatus.WAITING, Problem.of(refusal))
                    emit(Heard(effect.session, m.Reviewed((verdict,))))
            except Unreachable as error:  # Those that are in already can still have their batch.
                left, problem = fit[fit.index(renewal) :], Problem.of(error)
                verdicts = tuple(m.Verdict(each.id, each.status, problem) for each in left)
                emit(Heard(effect.session, m.Reviewed(verdicts)))
                break
        return Heard(effect.session, m.AllOffered())

    def ack(self, effect: m.Ack, emit: Emit) -> None:
        """Missing a batch costs an owner nothing, and leaving one gets it convicted."""
        self._session(effect)
        self._env.chain.tip()  # The forfeits will need the chain source.
        for renewal in self._review(effect, emit)[1]:
            self._session(effect)
            with contextlib.suppress(OperatorRefused):  # The tree will show who is in.
                deliver(partial(self._operator.ack, renewal.intent))

    def send_nonces(self, effect: m.SendNonces, _: Emit) -> None:
        self._session(effect).send_nonces(effect.batch, effect.branch)

    def sign_tree(self, effect: m.SignTree, _: Emit) -> None:
        self._session(effect).sign_tree(effect.batch, effect.nonces)

    def check_unseen(self, effect: m.CheckUnseen, _: Emit) -> Heard:
        self._session(effect)
        if self._env.chain.sighting(effect.txid):
            raise Refused(f"commitment {effect.txid} is an old one", Cause.COMMITMENT_REPLAYED)
        return Heard(effect.session, effect.wanted)

    def send_forfeits(self, effect: m.SendForfeits, _: Emit) -> None:
        if not isinstance(signer := self._env.signer, ForfeitCosigner):
            raise Refused("this node's signer does not have the delegate's key", "watch_only")
        signed = [signer.cosign_forfeit(m.DELEGATE, forfeit) for forfeit in effect.forfeits]
        self._operator.submit_forfeits(signed, None)

    def hang_up(self, effect: m.HangUp, _: Emit) -> None:
        with self._lock:
            self._close(effect.session)

    def _review(self, effect: m.Register | m.Ack, emit: Emit) -> tuple[Terms, list[m.Renewal]]:
        renewals = self._renewals(effect.ids)
        terms, vtxos = self._look_up(renewals)
        verdicts = review(renewals, terms, vtxos, self._env.clock())
        emit(Heard(effect.session, m.Reviewed(verdicts, terms)))
        unfit = {verdict.id for verdict in verdicts}
        return terms, [renewal for renewal in renewals if renewal.id not in unfit]

    def _renewals(self, ids: Sequence[str]) -> list[m.Renewal]:
        with self._env.store.read() as view:
            found = [RENEWALS.get(view, id) for id in ids]
        return [renewal for renewal in found if renewal and renewal.status.is_open]

    def _look_up(self, renewals: Sequence[m.Renewal]) -> tuple[Terms, tuple[IndexedVtxo, ...]]:
        coins = [coin for renewal in renewals for coin in renewal.coins]
        return current_terms(self._env), self._operator.vtxos_at(coins) if coins else ()

    def _session(self, effect: m.WaveEffect) -> BatchSession:
        session = self._current
        if session is None or session.number != effect.session:
            raise Refused("the signing session is gone", "interrupted")
        return session

    def _close(self, number: int) -> None:
        self._newest = max(self._newest, number)
        if self._current and self._current.number <= number:
            self._current.close()
            self._current = None
