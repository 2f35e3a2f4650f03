"""All that effect handlers may touch: the ports, the signer, and the store for reading."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from arknode.actors.effects import notes
from arknode.actors.effects.clock import NodeClock
from arknode.actors.policy import Custody, Policy
from arknode.actors.ports import Chain, Operator, Proof, Services
from arknode.actors.scripts import Held, find_own, spend_of
from arknode.messages.coins import KeyRef, Preimage
from arknode.messages.notes import is_note
from arknode.messages.operator import Terms
from arknode.messages.packages import Seal
from arknode.messages.signing import Basis, Evidence, Trade, outputs_of
from arknode.protocol.branch import Branch
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.onchain import Draft
from arknode.protocol.psbt import Psbt, SignRequest
from arknode.protocol.script import owner_script
from arknode.protocol.statement import Statement
from arknode.protocol.tx import Tx, TxOut
from arknode.storage.store import Store
from arknode.storage.wallet import TERMS


class TreeSigner(Protocol):
    """One MuSig2 session over a branch. Its secret nonces sign once and never leave memory."""

    @property
    def nonces(self) -> dict[str, bytes]:
        """Our public nonce for each txid."""

    def sign(self, nonces: Mapping[str, Mapping[bytes, bytes]]) -> dict[str, bytes]:
        """Our partial signature for each txid, given every cosigner's nonce by x-only key."""

    def wipe(self) -> None: ...


class Signer(Protocol):
    """Holds every secret. Nothing that it returns is one any longer.

    It is shown what it signs and computes each digest itself, so it is in a position to refuse:
    with `SignerRefused` for good, or with `SignerWait` for now. Any call may be repeated.
    """

    def check(self, terms: Terms) -> None:
        """Raise unless it is there, and would sign under these terms."""

    def xpub(self, epoch: int) -> str: ...

    def fingerprint(self) -> bytes:
        """Of the master key."""

    def sign(
        self,
        psbt: Psbt,
        keys: Mapping[bytes, KeyRef],
        indexes: Sequence[int] | None = None,
        evidence: Evidence | None = None,
    ) -> tuple[bytes, ...]:
        """One signature for each of `psbt.sign_requests(keys, indexes)`.

        `keys` maps a key in an input's leaf, or the BIP86 output key of an input with no leaf, to
        where it is derived.
        """

    def attest(
        self, statement: Statement, keys: Sequence[KeyRef], evidence: Evidence | None = None
    ) -> tuple[bytes, ...]:
        """Each key's signature of it, which can spend nothing."""

    def seal(self, request: Seal) -> bytes:
        """The signature by which a package is known for this wallet's own."""

    def payment_hash(self, secret: Preimage) -> bytes: ...

    def preimage(self, secret: Preimage) -> bytes:
        """Asked for only once the store says that it is public."""

    def cosigner(self, round: str) -> bytes:
        """The 33-byte key with which that round signs trees, the same after a restart."""

    def tree_signer(
        self, round: str, branch: Branch, evidence: Evidence | None = None
    ) -> TreeSigner: ...


@dataclass(frozen=True, slots=True)
class Environment:
    operator: Operator
    chain: Chain
    signer: Signer
    store: Store
    clock: NodeClock
    policy: Policy
    service: Services

    def check_signer(self) -> None:
        if self.policy.custody is Custody.SIGNER:
            with self.store.read() as view:
                terms = TERMS.need(view)
            self.signer.check(terms)

    def evidence(self, basis: Basis, outputs: Sequence[TxOut] = ()) -> Evidence | None:
        """None for the seed in this process, which would not read it."""
        if self.policy.custody is not Custody.SIGNER:
            return None
        scripts = dict.fromkeys(owner_script(out.script) for out in outputs_of(basis) or outputs)
        with self.store.read() as view:
            found = [find_own(view, script) for script in scripts]
        return Evidence(tuple(own.lock for own in found if own), basis)

    def signatures(
        self,
        psbt: Psbt,
        keys: Mapping[bytes, KeyRef],
        indexes: Sequence[int] | None = None,
        basis: Basis = None,
    ) -> tuple[bytes, ...]:
        """Checkpoints, forfeits and deposits in a batch need a `basis`: what comes in return."""
        if evidence := self.evidence(basis, psbt.tx.outputs):
            return self.signer.sign(psbt, keys, indexes, evidence)
        return self.signer.sign(psbt, keys, indexes)

    def signed(
        self,
        psbt: Psbt,
        coins: Iterable[Held],
        indexes: Sequence[int] | None = None,
        basis: Basis = None,
    ) -> Psbt:
        """Add the signatures that the owners of these coins owe."""
        locks = [coin.lock for coin in coins]
        keys = {lock.owner: lock.key for lock in locks}
        signatures = self.signatures(psbt, keys, indexes, basis)
        psbt = psbt.with_signatures(zip(psbt.sign_requests(keys, indexes), signatures, strict=True))
        for lock in locks:
            if lock.custom and lock.custom.preimage:
                psbt = _with_condition(
                    psbt, lock.script, self.signer.preimage(lock.custom.preimage)
                )
        return psbt

    def finalized(self, draft: Draft, key_for: Callable[[SignRequest], KeyRef]) -> Tx:
        """An on-chain transaction of which every signature is ours to make."""
        keys = {request.key: key_for(request) for request in draft.sign_requests()}
        return draft.finalize(self.signatures(draft.psbt, keys))

    def prove(
        self,
        message: IntentMessage | IntentKind,
        coins: Sequence[Held],
        outputs: Sequence[TxOut] = (),
        trade: Trade | None = None,
    ) -> Proof:
        text = (message if isinstance(message, IntentMessage) else IntentMessage(message)).encode()
        if any(is_note(coin.lock) for coin in coins):  # Notes share an intent with no coin.
            if trade and (evidence := self.evidence(trade)):
                self.signer.attest(notes.statement_of(trade), (), evidence)
            with self.store.read() as view:
                return notes.proof_of(view, text, coins, outputs), text
        proof = build_proof(text, [spend_of(coin) for coin in coins], outputs)
        return self.signed(proof, coins, None, trade), text


def _with_condition(psbt: Psbt, script: bytes, preimage: bytes) -> Psbt:
    spending = (index for index, spent in enumerate(psbt.spent) if spent.script == script)
    return psbt.with_inputs({i: replace(psbt.inputs[i], condition=(preimage,)) for i in spending})
