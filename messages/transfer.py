"""An out-of-round transfer: its plan, its phases, and its talk with the operator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from arknode.messages.codec import Record, record
from arknode.messages.coins import KeyRef, Provenance
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.round import Input, Output
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut


def transfer_address(txid: str) -> str:
    return f"transfer/{txid}"


@dataclass(frozen=True, slots=True)
class LeafInput:
    """A coin under any script, spent by one of the leaves that the operator cosigns."""

    outpoint: Outpoint
    amount: int
    tree: tuple[bytes, ...]
    """The script of every leaf."""
    leaf: bytes
    keys: tuple[tuple[bytes, KeyRef], ...]
    """Those in the leaf that are ours, each with where it is derived."""
    witness: Record | None = None
    """A `Witness`, if the leaf has a condition."""


@dataclass(frozen=True, slots=True)
class Consent:
    """Another party's signatures, on each input whose leaf names its key. They spend nothing."""

    key: bytes
    ark_tx: tuple[bytes, ...]
    lookup: tuple[bytes, ...]
    """On the proof for which the operator repeats its answer to the submit."""


@record("transfer.plan")
class Plan(Record):
    """All that decides a transfer's transactions, and that its submit needs."""

    inputs: tuple[Input, ...]
    """The wallet's own VTXOs."""
    outputs: tuple[Output, ...]
    checkpoint_script: bytes
    leaves: tuple[LeafInput, ...] = ()
    """Further inputs, which come after those."""
    consents: tuple[Consent, ...] = ()
    packet: bytes = b""
    """The script of the output that moves the inputs' assets. It comes after the others."""

    @property
    def txouts(self) -> list[TxOut]:
        coins = [output.txout for output in self.outputs]
        return [*coins, TxOut(0, self.packet)] if self.packet else coins


@record("transfer.cosigned")
class Cosigned(Record):
    """PSBTs. The Ark transaction has every signature, and the checkpoints have the operator's."""

    ark_tx: bytes
    checkpoints: tuple[bytes, ...]


@record("transfer.signed")
class Signed(Record):
    """PSBTs with every signature. The checkpoints are sent byte for byte until they are taken."""

    ark_tx: bytes
    checkpoints: tuple[bytes, ...]


# Phases


@record("transfer.phase.prepared")
class Prepared(Record):
    pass


@record("transfer.phase.submitting")
class Submitting(Record):
    submits: int = 0
    """How often the operator may have been asked to take it."""
    refusals: int = 0
    """The weight of the refusals in a row."""
    retries: int = 0
    problem: Problem | None = None


@record("transfer.phase.checking_terms")
class CheckingTerms(Record):
    offered: Terms
    retries: int
    problem: Problem


@record("transfer.phase.awaiting_peer")
class AwaitingPeer(Record):
    cosigned: Cosigned
    retries: int = 0
    problem: Problem | None = None


@record("transfer.phase.countersigning")
class Countersigning(Record):
    cosigned: Cosigned
    retries: int = 0
    problem: Problem | None = None


@record("transfer.phase.finalizing")
class Finalizing(Record):
    signed: Signed
    retries: int = 0
    problem: Problem | None = None
    on_chain: bool = False
    """One of its checkpoints has been seen in a block."""


@record("transfer.phase.completed")
class Completed(Record):
    pass


@record("transfer.phase.failed")
class Failed(Record):
    problem: Problem


Accepted = AwaitingPeer | Countersigning | Finalizing
"""The operator has signed, so there is no way back."""
Phase = Prepared | Submitting | CheckingTerms | Accepted | Completed | Failed


@record("transfer.session", version=2)
class Session(Record):
    """Sent to its own address, it opens the transfer."""

    action: str
    plan: Plan
    phase: Phase
    parent: str = ""
    """An actor for which this is one step. It gets `TransferEnded`, and is then the owner of the
    action, for which the outputs are reserved."""
    promised: bool = False
    """Others may rely on its outputs, so it is never built afresh."""
    watcher: str = ""
    """An actor that gets `TransferCosigned` and `TransferEnded`, and need do nothing."""
    subject: str = "payment"
    """What it is called when the user is told what it waits for."""
    not_after: int = 0
    """If set, it is not submitted again after this time."""

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        action, plan, step, *rest = fields
        rest += [0, 0, 0, None, None, "", False][len(rest) :]
        submits, refusals, retries, signed, problem, parent, promised = rest
        own = {
            "submitting": [submits, refusals, retries, problem],
            "finalizing": [signed, retries, problem],
            "failed": [problem],
        }
        return [action, plan, [f"transfer.phase.{step}", 1, *own.get(step, [])], parent, promised]


# With the flows that use a transfer


class Watched(Record):
    """A request to the wallet whose transfer has a watcher."""

    __slots__ = ()

    def watcher(self, txid: str) -> str:
        raise NotImplementedError


@record("transfer.was_cosigned")
class TransferCosigned(Record):
    """The operator's word is stored, so the other parties can be asked to sign the checkpoints."""

    txid: str
    cosigned: Cosigned


@record("transfer.ended")
class TransferEnded(Record):
    txid: str
    problem: Problem | None = None


@record("transfer.peer_signed")
class PeerSigned(Record):
    """Another party's signature on each checkpoint whose leaf names its key. Refused if wrong."""

    key: bytes
    checkpoints: tuple[bytes, ...]


@record("transfer.published")
class Published(Record):
    """Its checkpoints are on chain, so it stands whether or not it was finalized."""

    checkpoints: tuple[bytes, ...]
    """Raw transactions, in the order of the inputs."""


@record("transfer.publish_now")
class PublishNow(Record):
    """If it is fully signed, finish it on chain, since the operator does not finalize it."""


@record("transfer.outspent")
class Outspent(Record):
    """Another transaction has taken an input for good."""

    problem: Problem


# With itself and the world


@record("transfer.retry")
class RetryNow(Record):
    pass


class TransferEffect(LiveEffect):
    """Never replayed: after a restart the operator is first asked what it has."""

    __slots__ = ()
    LANE = Lane.OPERATOR


@record("transfer.submit")
class SubmitTransfer(TransferEffect):
    """Answered with `Signed`, with `Cosigned` if others must sign too, or with `Declined`."""

    plan: Plan
    digest: str


@record("transfer.declined")
class Declined(Record):
    problem: Problem
    number: int | None
    terms: Terms | None = None
    coin: str = ""
    """The input that the operator blames, if it names one."""
    of_request: bool = False
    """No one coin can be the cause."""


@record("transfer.inquire")
class Inquire(TransferEffect):
    """Answered as the submit was, if the operator took the transfer; else with `NotTaken`.

    One that was taken, and can be neither finalized nor published, is answered with `Stranded`.
    """

    plan: Plan


@record("transfer.not_taken")
class NotTaken(Record):
    spent: tuple[IndexedVtxo, ...]
    """Inputs that the indexer says something else has spent."""


@record("transfer.ask_outcome")
class AskOutcome(TransferEffect):
    """Whether another party has finalized it. Answered with `Outcome`."""

    plan: Plan


@record("transfer.outcome")
class Outcome(Record):
    provenance: Provenance | None
    """None while it is not finalized."""


@record("transfer.sign_checkpoints")
class SignCheckpoints(TransferEffect):
    """Answered with `Signed`."""

    LANE = Lane.HOST

    plan: Plan
    cosigned: Cosigned


@record("transfer.finalize")
class FinalizeTransfer(TransferEffect):
    """Answered with `Finalized` or `Stranded`."""

    txid: str
    signed: Signed
    ask_first: bool = False


@record("transfer.finalized")
class Finalized(Record):
    pass


@record("transfer.stranded")
class Stranded(Record):
    """The operator will never finalize it, since it calls an input unrolled."""

    problem: Problem
    on_chain: tuple[Outpoint, ...]
    """The inputs that the chain itself shows in a block."""
