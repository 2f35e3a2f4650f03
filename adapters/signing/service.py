"""The signer's end of the wire: bytes in, bytes out, and the MuSig2 sessions in between."""

from __future__ import annotations

import hashlib
import hmac
import logging
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

from arknode.actors.effects.environment import Signer, TreeSigner
from arknode.messages import signer_wire as wire
from arknode.messages.codec import CodecError, Record, decode, encode
from arknode.messages.errors import ArknodeError, SignerRefused, SignerWait
from arknode.messages.packages import Seal
from arknode.messages.runtime import Problem
from arknode.messages.signing import Replacement
from arknode.protocol.psbt import Psbt

log = logging.getLogger("arknode.signer")

MAX_SESSIONS = 256


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@dataclass(slots=True)
class _Session:
    signer: TreeSigner
    asked: wire.FinishTree | None = None
    answer: wire.TreeValues | None = None


class Service:
    """`token` gives the hash of the one token that is let in."""

    def __init__(
        self,
        signer: Signer,
        token: Callable[[], str],
        randomness: Callable[[int], bytes] = os.urandom,
    ) -> None:
        self._signer, self._token, self._randomness = signer, token, randomness
        self._wallet = signer.xpub(0)
        self._sessions: dict[str, _Session] = {}
        self._lock = threading.Lock()

    def admits(self, authorization: str) -> bool:
        return hmac.compare_digest(token_hash(authorization.removeprefix("Bearer ")), self._token())

    @property
    def is_signing(self) -> bool:
        """Its newest tree is half signed, so stopping could earn the wallet a ban."""
        with self._lock:
            newest = next(reversed(self._sessions.values()), None)
            return newest is not None and newest.asked is None

    def answer(self, data: bytes) -> bytes:
        try:
            call = decode(data, wire.Call)
            if call.wallet != self._wallet:
                raise SignerWait("that signer holds the seed of another wallet")
            return encode(self._answer(call.request))
        except (SignerRefused, SignerWait) as error:
            problem = Problem.of(error)
        except ArknodeError as error:  # Its disk or its settings: the request itself may be good.
            kind = SignerRefused if isinstance(error, CodecError) else SignerWait
            problem = Problem.of(kind(f"the signer cannot answer: {error.message}"))
        except Exception as error:
            problem = Problem.of(SignerRefused(f"it is malformed ({type(error).__name__})"))
        log.log(logging.INFO if problem.retry_after else logging.WARNING, "%a", problem.message)
        return encode(problem)

    def _answer(self, request: Record) -> Record:
        signer = self._signer
        match request:
            case wire.Ready(terms):
                signer.check(terms)
                return wire.Values()
            case wire.Xpub(epoch):
                return wire.Values((signer.xpub(epoch).encode(),))
            case wire.Cosigner(round):
                return wire.Values((signer.cosigner(round),))
            case wire.PaymentHash(secret):
                return wire.Values((signer.payment_hash(secret),))
            case wire.RevealPreimage(secret):
                return wire.Values((signer.preimage(secret),))
            case wire.SignPsbt(psbt, keys, indexes, evidence):
                return wire.Values(signer.sign(Psbt.parse(psbt), dict(keys), indexes, evidence))
            case wire.Attest(statement, owners, evidence):
                return wire.Values(signer.attest(statement, owners, evidence))
            case wire.SealPackage(content_hash):
                return wire.Values((signer.seal(Seal(content_hash)),))
            case wire.OpenTree(evidence):
                if not isinstance(offered := evidence.basis, Replacement) or not offered.branch:
                    raise SignerRefused("the tree comes without the trade that it is for")
                return self._open(signer.tree_signer(offered.trade.round, offered.branch, evidence))
            case wire.FinishTree():
                with self._lock:
                    return self._finish(request)
        raise SignerRefused(f"the signer knows no request {request.TAG}")

    def _open(self, signer: TreeSigner) -> wire.TreeValues:
        id, nonces = self._randomness(16).hex(), signer.nonces
        with self._lock:
            self._sessions[id] = _Session(signer)
            if len(self._sessions) > MAX_SESSIONS:
                self._sessions.pop(next(iter(self._sessions))).signer.wipe()
        return wire.TreeValues(id, nonces)

    def _finish(self, request: wire.FinishTree) -> wire.TreeValues:
        """A nonce that signed under two aggregates would reveal its key. A repeat is harmless."""
        session = self._sessions.get(request.session)
        if session is None:
            raise SignerWait("the signer was restarted in the middle of a batch")
        if session.asked is None:
            session.asked = request
            try:
                partials = session.signer.sign(request.nonces)
            finally:
                session.signer.wipe()
            session.answer = wire.TreeValues(request.session, partials)
        if session.asked != request or session.answer is None:
            raise SignerRefused("those nonces have signed already")
        return session.answer
