"""A round's calls to the operator and the signer. Sessions live here, in memory alone."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace
from functools import partial

from arknode.actors.effects.batch_session import BatchSession
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.notes import without_proof
from arknode.actors.ports import ArkCode, OperatorRefused
from arknode.actors.round.standing import ask_standing, ask_waiver
from arknode.actors.rules.listing import as_listed, fee_input
from arknode.actors.rules.selection import REQUEST_REFUSALS
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.coins import Purpose, Vtxo
from arknode.messages.errors import ArknodeError, Cause, Refused, SignerRefused, Unreachable
from arknode.messages.notes import is_note
from arknode.messages.operator import Terms
from arknode.messages.round import (
    Ack,
    AskStanding,
    AskWaiver,
    CheckUnseen,
    HangUp,
    Heard,
    HungUp,
    Input,
    Listen,
    Refusal,
    Register,
    Registered,
    Rejected,
    Repriced,
    SendForfeits,
    SendNonces,
    SessionEffect,
    SignTree,
    intent_outputs,
    trade_of,
)
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.intent import IntentKind, IntentMessage
from arknode.protocol.outpoint import Outpoint
from arknode.storage.assets import proven
from arknode.storage.coins import VTXOS
from arknode.storage.rounds import OPEN_ROUNDS
from arknode.storage.wallet import TERMS

_DUPLICATE = (ArkCode.INTERNAL_ERROR, ArkCode.VTXO_ALREADY_REGISTERED)
_LINES_KEPT = 4096
_NO_NUMBER = -1
_STALE_TERMS = (ArkCode.DIGEST_MISMATCH, ArkCode.INTENT_INSUFFICIENT_FEE)


@dataclass(slots=True)
class _Line:
    """Workers run a round's effects in any order, and this keeps an overtaken one from acting."""

    newest: int = 0
    """The highest session that has been opened or hung up."""
    intent: threading.Lock = field(default_factory=threading.Lock)
    """Held while the round registers or deletes an intent."""


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    calls = _Calls(env)
    return {
        Listen: calls.listen,
        Register: calls.register,
        Ack: calls.ack,
        CheckUnseen: calls.check_unseen,
        SendNonces: calls.send_nonces,
        SignTree: calls.sign_tree,
        SendForfeits: calls.send_forfeits,
        HangUp: calls.hang_up,
        AskStanding: partial(ask_standing, env),
        AskWaiver: partial(ask_waiver, env),
    }


class _Calls:
    def __init__(self, env: Environment) -> None:
        self._env, self._operator = env, env.operator
        self._sessions: dict[str, BatchSession] = {}
        self._lines: dict[str, _Line] = {}
        self._lock = threading.Lock()

    def listen(self, effect: Listen, emit: Emit) -> None:
        session = BatchSession(self._env, effect.round, effect.session)
        with self._lock:
            if self._line(effect).newest >= effect.session:
                return
            self._close(effect)
            self._sessions[effect.round] = session
            session.listen(effect.inputs, effect.cosigns, emit)

    def register(self, effect: Register, _: Emit) -> Heard:
        with self._lock:
            line = self._line(effect)
        with line.intent:
            self._session(effect)
            heard = self._register(effect)
        if isinstance(news := heard.news, Rejected) and any(is_note(c.lock) for c in effect.inputs):
            return replace(heard, news=replace(news, problem=without_proof(news.problem)))
        return heard

    def _register(self, effect: Register) -> Heard:
        try:
            if relisted := self._relisted(effect.look_up):
                return Heard(effect.session, Repriced(relisted))
        except Unreachable as error:  # The operator would keep what a wrong date made us overpay.
            return Heard(effect.session, Rejected(Problem.of(error), None))
        onchain = tuple(index for index, output in enumerate(effect.outputs) if output.onchain)
        cosigns = len(onchain) < len(effect.outputs)
        if not cosigns:  # Its batch will need the chain source, and leaving a batch earns a ban.
            try:
                self._env.chain.tip()
            except Unreachable as error:
                passing = ArkCode.INTERNAL_ERROR.value  # Tried again until the round's deadline.
                return Heard(effect.session, Rejected(Problem.of(error), passing))
        cosigners = (self._env.signer.cosigner(effect.round),) if cosigns else ()
        message = IntentMessage(IntentKind.REGISTER, 0, 0, onchain, cosigners)
        trade = trade_of(effect.inputs, effect.outputs, effect.round)
        self._env.check_signer()
        try:
            outputs = intent_outputs(effect.inputs, effect.outputs)
            proof = self._env.prove(message, effect.inputs, outputs, trade)
        except SignerRefused as refused:
            return Heard(effect.session, Rejected(Problem.of(refused), _NO_NUMBER))
        try:
            try:
                intent = self._operator.register_intent(proof, effect.digest)
            except OperatorRefused as refusal:
                if refusal.number not in _DUPLICATE or not self._delete(effect.inputs):
                    raise
                intent = self._operator.register_intent(proof, effect.digest)
        except OperatorRefused as refusal:
            terms = self._operator.terms() if refusal.number in _STALE_TERMS else None
            return Heard(effect.session, _rejected(refusal, terms))
        except Unreachable as error:
            return Heard(effect.session, Rejected(Problem.of(error), None))
        return Heard(effect.session, Registered(intent))

    def ack(self, effect: Ack, _: Emit) -> None:
        self._env.check_signer()  # Missing a batch costs nothing, and leaving one earns a ban.
        self._operator.ack(effect.intent)

    def send_nonces(self, effect: SendNonces, _: Emit) -> None:
        session = self._session(effect)
        session.send_nonces(effect.batch, effect.branch, self._env.evidence(effect.replacement))

    def sign_tree(self, effect: SignTree, _: Emit) -> None:
        self._session(effect).sign_tree(effect.batch, effect.nonces)

    def check_unseen(self, effect: CheckUnseen, _: Emit) -> Heard:
        self._session(effect)
        if self._env.chain.sighting(effect.txid):
            raise Refused(f"commitment {effect.txid} is an old one", Cause.COMMITMENT_REPLAYED)
        return Heard(effect.session, effect.wanted)

    def send_forfeits(self, effect: SendForfeits, _: Emit) -> None:
        """It is stored, so it may run long after its attempt was given up and its path dropped."""
        with self._env.store.read() as view:
            round = OPEN_ROUNDS.get(view, effect.round)
        if not round or round.session != effect.session or any(a.dead for a in round.attempts[-1:]):
            return
        coins = {coin.outpoint: coin for coin in effect.inputs}
        forfeits = [
            self._env.signed(
                forfeit, [coins[forfeit.tx.inputs[0].outpoint]], [0], effect.replacement
            )
            for forfeit in effect.forfeits
        ]
        commitment = effect.commitment
        if commitment:
            # Only the inputs of this intent, whatever else the operator put under our keys.
            deposits = {at for at, coin in coins.items() if coin.lock.purpose is Purpose.BOARDING}
            ours = [i for i, txin in enumerate(commitment.tx.inputs) if txin.outpoint in deposits]
            commitment = self._env.signed(commitment, effect.inputs, ours, effect.replacement)
        self._operator.submit_forfeits(forfeits, commitment)

    def hang_up(self, effect: HangUp, _: Emit) -> Heard:
        with self._lock:
            self._close(effect)
            line = self._line(effect)
        with line.intent:
            # A later session deletes the old intent itself, and this could hit its new one.
            if effect.withdraw and line.newest == effect.session:
                self._delete(effect.withdraw)
        return Heard(effect.session, HungUp())

    def _relisted(self, outpoints: tuple[Outpoint, ...]) -> tuple[Vtxo, ...]:
        """Those coins that the operator will price otherwise than we did, or finds assets on."""
        try:
            rows = self._operator.vtxos_at(outpoints) if outpoints else ()
        except Refused:
            return ()  # If the fee is then too low, the operator says so.
        with self._env.store.read() as view:
            fees, held = TERMS.need(view).fees, [VTXOS.get(view, row.outpoint) for row in rows]
            owed = {coin.vtxo.outpoint: proven(view, coin.vtxo) for coin in held if coin}
        now = int(self._env.clock())

        def terms_of(vtxo: Vtxo) -> object:
            return fees.vtxo_term(fee_input(vtxo), now), vtxo.assets

        pairs = (
            (coin.vtxo, as_listed(replace(coin.vtxo, assets=owed[row.outpoint]), row))
            for coin, row in zip(held, rows, strict=True)
            if coin
        )
        return tuple(listed for ours, listed in pairs if terms_of(listed) != terms_of(ours))

    def _delete(self, inputs: tuple[Input, ...]) -> bool:
        try:
            self._operator.delete_intent(self._env.prove(IntentKind.DELETE, inputs))
        except ArknodeError:
            return False  # None is queued, or it holds only deposits, which cannot be deleted.
        return True

    def _session(self, effect: SessionEffect) -> BatchSession:
        session = self._sessions.get(effect.round)
        if session is None or session.number != effect.session:
            raise Refused("the signing session is gone", "interrupted")
        return session

    def _line(self, effect: SessionEffect) -> _Line:
        line = self._lines.pop(effect.round, _Line())
        self._lines[effect.round] = line  # Last, so that the one unused for longest goes first.
        if len(self._lines) > _LINES_KEPT:
            del self._lines[next(iter(self._lines))]
        return line

    def _close(self, effect: SessionEffect) -> None:
        line = self._line(effect)
        line.newest = max(line.newest, effect.session)
        session = self._sessions.get(effect.round)
        if session and session.number <= effect.session:
            self._sessions.pop(effect.round).close()


def _rejected(error: OperatorRefused, terms: Terms | None) -> Rejected:
    def number(name: str) -> int:
        text = error.metadata.get(name, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) <= 16 else 0

    refusal = Refusal(error.metadata.get("vtxo_outpoint", ""), number("expiry_gap"))
    code = _NO_NUMBER if error.number is None else error.number
    of_a_coin = error.code not in REQUEST_REFUSALS
    return Rejected(
        Problem.of(error), code, terms, number("min_fee"), refusal if of_a_coin else None
    )
