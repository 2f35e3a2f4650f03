"""The node's end of the wire: the `Signer` port, served by another process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from arknode.adapters.transport import Request, Transport, TransportError
from arknode.messages import signer_wire as wire
from arknode.messages.codec import CodecError, Record, decode, encode
from arknode.messages.coins import KeyRef, Preimage
from arknode.messages.errors import SignerRefused, SignerWait
from arknode.messages.operator import Terms
from arknode.messages.packages import Seal
from arknode.messages.runtime import Problem
from arknode.messages.signing import Evidence
from arknode.protocol.branch import Branch
from arknode.protocol.descriptor import Descriptor
from arknode.protocol.psbt import Psbt
from arknode.protocol.statement import Statement

R = TypeVar("R", bound=Record)

_BATCH_PAUSES = (0.2, 1.0, 2.0)
"""Inside a batch nothing asks again, and leaving it earns a ban, so a hiccup is sat out."""


class RemoteSigner:
    """Every call can be repeated, so one that got no answer is as good as one never made."""

    def __init__(self, descriptor: Descriptor, transport: Transport, token: str) -> None:
        self._descriptor, self._transport = descriptor, transport
        self._headers = {"authorization": f"Bearer {token}"}
        self._away_since: float | None = None
        self._cosigner = lru_cache(maxsize=256)(lambda round: self._one(wire.Cosigner(round)))

    def check(self, terms: Terms) -> None:
        self.call(wire.Ready(terms), wire.Values)

    def xpub(self, epoch: int) -> str:
        known = self._descriptor.xpubs
        return known[epoch] if epoch < len(known) else self._one(wire.Xpub(epoch)).decode()

    def fingerprint(self) -> bytes:
        return self._descriptor.fingerprint

    def sign(
        self,
        psbt: Psbt,
        keys: Mapping[bytes, KeyRef],
        indexes: Sequence[int] | None = None,
        evidence: Evidence | None = None,
    ) -> tuple[bytes, ...]:
        chosen = None if indexes is None else tuple(indexes)
        request = wire.SignPsbt(psbt.serialize(), (*keys.items(),), chosen, evidence or Evidence())
        return self.call(request, wire.Values).values

    def attest(
        self, statement: Statement, keys: Sequence[KeyRef], evidence: Evidence | None = None
    ) -> tuple[bytes, ...]:
        request = wire.Attest(statement, tuple(keys), evidence or Evidence())
        return self.call(request, wire.Values).values

    def seal(self, request: Seal) -> bytes:
        return self._one(wire.SealPackage(request.content_hash))

    def payment_hash(self, secret: Preimage) -> bytes:
        return self._one(wire.PaymentHash(secret))

    def preimage(self, secret: Preimage) -> bytes:
        return self._one(wire.RevealPreimage(secret))

    def cosigner(self, round: str) -> bytes:
        return self._cosigner(round)

    def tree_signer(self, round: str, branch: Branch, evidence: Evidence | None = None) -> _Tree:
        opened = self.call(wire.OpenTree(evidence or Evidence()), wire.TreeValues, _BATCH_PAUSES)
        return _Tree(self, opened.session, opened.by_txid)

    def call(self, request: Record, expected: type[R], pauses: Sequence[float] = ()) -> R:
        body = encode(wire.Call(self._descriptor.xpubs[0], request), wire.MAX_CALL)
        try:
            answer = self._exchange(body)
        except (TransportError, CodecError) as error:
            if pauses:
                self._transport.pause(pauses[0])
                return self.call(request, expected, pauses[1:])
            now = self._transport.now()
            since = self._away_since = self._away_since or now
            raise SignerWait.after(now - since, f"the signer is away: {error}") from None
        self._away_since = None
        if isinstance(answer, Problem):
            if answer.retry_after:
                raise SignerWait(answer.message, answer.code, answer.retry_after)
            raise SignerRefused(answer.message, answer.code)
        if not isinstance(answer, expected):
            raise SignerWait(f"the signer answered with a {answer.TAG}")
        return answer

    def _exchange(self, body: bytes) -> Record:
        reply = self._transport.request(Request("POST", wire.PATH, (), self._headers, body))
        if reply.status == 401:
            raise TransportError("it does not accept signer_token")
        if reply.status != 200:
            raise TransportError(f"it answered with HTTP status {reply.status}")
        return decode(reply.body, Record)

    def _one(self, request: Record) -> bytes:
        (value,) = self.call(request, wire.Values).values
        return value


@dataclass(frozen=True, slots=True)
class _Tree:
    signer: RemoteSigner
    session: str
    nonces: dict[str, bytes]

    def sign(self, nonces: Mapping[str, Mapping[bytes, bytes]]) -> dict[str, bytes]:
        request = wire.FinishTree(self.session, {id: dict(each) for id, each in nonces.items()})
        return self.signer.call(request, wire.TreeValues, _BATCH_PAUSES).by_txid

    def wipe(self) -> None:
        """The secret nonces are the signer's, which wipes them once they sign or grow old."""
