"""A signer that trusts its node with nothing: it reads each request, charges it, then signs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from arknode.actors.effects.environment import Signer, TreeSigner
from arknode.actors.policy import Policy
from arknode.adapters.signing import delegating, replacements
from arknode.adapters.signing.ledger import Ledger
from arknode.adapters.signing.outlay import Limits, Outlay, What, objection
from arknode.adapters.signing.reading import Reading, intent_of, name_of, place
from arknode.messages.coins import KeyRef, Preimage
from arknode.messages.errors import SignerRefused, SignerWait
from arknode.messages.operator import Terms
from arknode.messages.packages import Seal
from arknode.messages.signing import Delegated, Evidence, OperatorSigned, Replacement, Trade
from arknode.protocol.address import ArkAddress, is_ark_address, onchain_script
from arknode.protocol.branch import Branch
from arknode.protocol.delegation import PARTIAL_SIGHASH
from arknode.protocol.errors import ProtocolError
from arknode.protocol.intent import proof_message
from arknode.protocol.network import Network
from arknode.protocol.offchain import checkpoint_delay
from arknode.protocol.psbt import Psbt
from arknode.protocol.sighash import SIGHASH_ALL, SIGHASH_DEFAULT
from arknode.protocol.statement import Statement

_PINNED = attrgetter(
    "network",
    "signer",
    "forfeit_key",
    "forfeit_script",
    "checkpoint_script",
    "exit_delay",
    "boarding_delay",
)
_NOTHING = Evidence()
_OWN_MONEY = "the wallet's own on-chain transaction cannot also be the replacement of its coins"


@dataclass(frozen=True, slots=True)
class Pinned:
    """What the signer goes by, all of it from its own directory."""

    terms: Terms
    limits: Limits
    policy: Policy
    former_checkpoints: tuple[bytes, ...] = ()
    """The checkpoint scripts of the terms that it had pinned before."""

    def for_payment(self, ark_tx: Psbt) -> Pinned:
        """One that the operator took before its terms changed can only be finished as it is."""
        tree = ark_tx.inputs[0].taptree if ark_tx.inputs else None
        for script in self.former_checkpoints:
            if tree and script in tree.scripts:
                return replace(self, terms=replace(self.terms, checkpoint_script=script))
        return self


def scripts_of(destinations: Sequence[str], network: Network) -> frozenset[str]:
    return frozenset(
        place(ArkAddress.decode(address).script, False)
        if is_ark_address(address)
        else place(onchain_script(address, network), True)
        for address in destinations
    )


class ValidatingSigner:
    """`statements` are the flows' ways of saying that a trade is wanted."""

    def __init__(
        self,
        keys: Signer,
        ledger: Ledger,
        pinned: Callable[[], Pinned],
        clock: Callable[[], float],
        statements: Sequence[Callable[[Trade], Statement | None]] = (),
    ) -> None:
        self._keys, self._ledger, self._pinned, self._clock = keys, ledger, pinned, clock
        self._statements = statements

    def check(self, terms: Terms) -> None:
        if _PINNED(terms) != _PINNED(self._pinned().terms):
            message = "the signer has pinned other operator terms than the node follows"
            remedy = "run `arknode signer pin` where the signer is"
            raise SignerWait(f"{message}: {remedy}", "signer_outdated", 30)

    def xpub(self, epoch: int) -> str:
        if not 0 <= epoch <= self._pinned().limits.max_epoch:
            raise SignerRefused(f"key epoch {epoch} is beyond the signer's max_epoch")
        return self._keys.xpub(epoch)

    def fingerprint(self) -> bytes:
        return self._keys.fingerprint()

    def cosigner(self, round: str) -> bytes:
        return self._keys.cosigner(round)

    def payment_hash(self, secret: Preimage) -> bytes:
        return self._keys.payment_hash(secret)

    def preimage(self, secret: Preimage) -> bytes:
        """It spends no coin of the wallet. No proof of a lockup could make a node claim that."""
        return self._keys.preimage(secret)

    def sign(
        self,
        psbt: Psbt,
        keys: Mapping[bytes, KeyRef],
        indexes: Sequence[int] | None = None,
        evidence: Evidence | None = None,
    ) -> tuple[bytes, ...]:
        pinned, evidence = self._pinned(), evidence or _NOTHING
        with _refusing():
            if not set(indexes or ()) <= set(range(len(psbt.inputs))):
                raise SignerRefused("it names an input that it does not have")
            if not (requests := psbt.sign_requests(keys, indexes)):
                return ()
            is_forfeit = isinstance(evidence.basis, Delegated) and psbt != evidence.basis.proof
            kinds = (PARTIAL_SIGHASH,) if is_forfeit else (SIGHASH_DEFAULT, SIGHASH_ALL)
            if any(request.sighash_type not in kinds for request in requests):
                raise SignerRefused("a signature would leave part of the transaction open")
            signed = [request.index for request in requests]
            if outlay := self._read(psbt, signed, evidence, pinned):
                self._admit(outlay, pinned)
            return self._keys.sign(psbt, keys, indexes)

    def attest(
        self, statement: Statement, keys: Sequence[KeyRef], evidence: Evidence | None = None
    ) -> tuple[bytes, ...]:
        pinned, evidence = self._pinned(), evidence or _NOTHING
        with _refusing():
            trade = evidence.basis
            if isinstance(trade, Trade) and any(statement == s(trade) for s in self._statements):
                outlay = self._reading(evidence, pinned).trade(trade)
            else:
                doubt = f"the signer cannot read a statement about {statement.topic[:60]!a}"
                outlay = Outlay(What.STATEMENT, frozenset([statement.digest.hex()]), doubt=doubt)
            self._admit(outlay, pinned)
            return self._keys.attest(statement, keys)

    def seal(self, request: Seal) -> bytes:
        pinned = self._pinned()
        if not pinned.limits.seal_exports:
            doubt = "the signer cannot read the export that it is asked to seal"
            named = frozenset([request.content_hash.hex()])
            self._admit(Outlay(What.SEAL, named, doubt=doubt), pinned)
        return self._keys.seal(request)

    def tree_signer(
        self, round: str, branch: Branch, evidence: Evidence | None = None
    ) -> TreeSigner:
        """It cosigns one spend of an output, ever: a second could undo a coin that it relied on."""
        pinned, evidence = self._pinned(), evidence or _NOTHING
        offered = evidence.basis
        if not isinstance(offered, Replacement) or offered.trade.round != round:
            raise SignerRefused("the tree comes without the trade that it is for")
        with _refusing():
            branch = self._branch(offered, pinned)
            self._admit(self._reading(evidence, pinned).trade(offered.trade), pinned)
            key = self.cosigner(round).hex()
            spends = [([f"{key} {s.tx.inputs[0].outpoint}"], s.tx.txid) for s in branch.steps]
            self._ledger.pin(spends, "the signer has cosigned another tree from that output")
            return self._keys.tree_signer(round, branch)

    def _read(
        self, psbt: Psbt, signed: Sequence[int], evidence: Evidence, pinned: Pinned
    ) -> Outlay | None:
        """The evidence only chooses the check. Each check is safe for whatever passes it."""
        basis = evidence.basis
        pinned = pinned.for_payment(basis.ark_tx if isinstance(basis, OperatorSigned) else psbt)
        reading, terms = self._reading(evidence, pinned), pinned.terms
        if isinstance(basis, Replacement):
            replacements.check_bound(psbt, signed, basis, terms)
            outlay = reading.trade(basis.trade)
            self._claim(basis, pinned)
            return outlay
        if isinstance(basis, Delegated):
            return delegating.read(psbt, basis.proof, reading)
        if isinstance(basis, OperatorSigned):
            delay = checkpoint_delay(terms.checkpoint_script, terms.forfeit_key)
            if delay.approx_seconds < pinned.policy.checkpoint_floor(terms.network):
                raise SignerRefused(f"the operator could take a checkpoint after only {delay}")
            replacements.check_checkpoint(psbt, basis.ark_tx, terms)
            return reading.transfer(basis.ark_tx)
        if (text := proof_message(psbt)) is not None:
            round = basis.round if isinstance(basis, Trade) else ""
            trade = intent_of(psbt, text, lambda: self.cosigner(round))
            return reading.trade(trade) if trade else None
        if (tree := psbt.inputs[0].taptree) and terms.checkpoint_script in tree.scripts:
            return reading.transfer(psbt)
        outlay = reading.onchain(psbt, signed)
        self._ledger.pin([([psbt.txid], What.ONCHAIN)], _OWN_MONEY)
        return outlay

    def _claim(self, offered: Replacement, pinned: Pinned) -> None:
        """Every output exists once the commitment does, and makes up for no other coins."""
        places = replacements.onchain_places(offered)
        if offered.trade.offchain:
            branch = self._branch(offered, pinned)
            branch.signed(offered.signatures)
            places += [[outpoint] for outpoint in branch.outpoints]
        self._ledger.pin([([offered.commitment.txid], What.TRADE)], _OWN_MONEY)
        coins = name_of(offered.trade.coins)
        complaint = "an output of the trade is missing, or has made up for other coins already"
        self._ledger.pin([(candidates, coins) for candidates in places], complaint)

    def _branch(self, offered: Replacement, pinned: Pinned) -> Branch:
        floor = pinned.policy.lifetime_floor(pinned.terms.network)
        cosigner = self.cosigner(offered.trade.round)
        return replacements.branch_of(offered, cosigner, pinned.terms, floor)

    def _reading(self, evidence: Evidence, pinned: Pinned) -> Reading:
        return Reading(pinned.terms, pinned.limits, self._clock(), self._keys.xpub, evidence.own)

    def _admit(self, outlay: Outlay, pinned: Pinned) -> None:
        listed = scripts_of(pinned.limits.destinations, pinned.terms.network)
        self._ledger.admit(outlay, lambda due, used: objection(due, pinned.limits, listed, used))


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ProtocolError as error:
        raise SignerRefused(str(error)) from None
