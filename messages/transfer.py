"""An out-of-round payment: its state, and its talk with the operator."""

from __future__ import annotations

import enum

from arknode.messages.codec import Record, record
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.round import Input, Output
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.protocol.outpoint import Outpoint


def transfer_address(txid: str) -> str:
    return f"transfer/{txid}"


class Step(enum.StrEnum):
    PREPARED = "prepared"
    SUBMITTING = "submitting"
    FINALIZING = "finalizing"
    COMPLETED = "completed"
    FAILED = "failed"


@record("transfer.plan")
class Plan(Record):
    """All that decides a transfer's transactions, and so its id."""

    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    checkpoint_script: bytes


@record("transfer.signed")
class Signed(Record):
    """PSBTs with every signature. The checkpoints are sent byte for byte until they are taken."""

    ark_tx: bytes
    checkpoints: tuple[bytes, ...]


@record("transfer.session")
class Session(Record):
    """Sent to its own address, it opens the transfer."""

    action: str
    plan: Plan
    step: Step
    submits: int = 0
    """How often the operator may have been asked to take it."""
    refusals: int = 0
    """The weight of the refusals in a row."""
    retries: int = 0
    signed: Signed | None = None
    problem: Problem | None = None
    parent: str = ""
    """An actor for which this is one step. It gets `TransferEnded`, and ends the action itself."""
    promised: bool = False
    """It was prepared, so others may rely on its outputs and it is never built afresh."""


@record("transfer.ended")
class TransferEnded(Record):
    """A call within the commit that makes the outputs live, so nobody can take them first."""

    txid: str
    problem: Problem | None = None


@record("transfer.retry")
class RetryNow(Record):
    pass


class TransferEffect(LiveEffect):
    """Never replayed: after a restart the operator is first asked what it has."""

    __slots__ = ()
    LANE = Lane.OPERATOR


@record("transfer.submit")
class SubmitTransfer(TransferEffect):
    """Answered with `Signed` or `Declined`."""

    plan: Plan
    digest: str


@record("transfer.declined")
class Declined(Record):
    problem: Problem
    number: int | None
    terms: Terms | None = None
    coin: str = ""
    """The input that the operator blames, if it names one."""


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


@record("transfer.inquire")
class Inquire(TransferEffect):
    """Answered with `Signed` if the operator took the transfer, else with `NotTaken`."""

    plan: Plan


@record("transfer.not_taken")
class NotTaken(Record):
    spent: tuple[IndexedVtxo, ...]
    """Inputs that the indexer says something else has spent."""
