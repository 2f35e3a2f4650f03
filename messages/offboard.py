"""Paying an on-chain address outside a round: the requests, the checkpoint and each step."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.messages.actions import Kind, Payment
from arknode.messages.chain import Block
from arknode.messages.codec import Record, record
from arknode.messages.round import Input
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.messages.scanner import Fate
from arknode.messages.wallet import Request
from arknode.protocol.offboard import Order
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt

OFFBOARDS = "offboards"


def offboard_address(action: str) -> str:
    return f"offboard/{action}"


@record("offboard.offboard")
class Offboard(Request):
    """Whole VTXOs, less the fee."""

    KIND = Kind.OFFBOARD
    PLANNER = OFFBOARDS

    destination: Payment
    vtxos: tuple[Outpoint, ...] = ()
    """With none named, all that are spendable."""

    def canonical(self) -> Request:
        return Offboard(Payment("", self.destination.script, 0), tuple(sorted(self.vtxos)))


@record("offboard.send_onchain")
class SendOnchain(Request):
    """An exact amount, with the fee on top."""

    KIND = Kind.SEND_ONCHAIN
    PLANNER = OFFBOARDS

    destination: Payment
    vtxos: tuple[Outpoint, ...] = ()
    """With none named, the wallet selects."""

    def canonical(self) -> Request:
        return SendOnchain(self.destination.bare(), tuple(sorted(self.vtxos)))


class Phase(enum.StrEnum):
    SPLITTING = "splitting"
    REGISTERING = "registering"
    READY = "ready"
    PREPARED = "prepared"
    SIGNED = "signed"
    CONFIRMING = "confirming"
    SETTLED = "settled"  # Booked, and watched until no reorg can take it back.
    FAILED = "failed"  # Its coins are free, and what we signed forfeits for is still watched.


@dataclass(frozen=True, slots=True)
class Attempt:
    """A transaction of the operator's for which our forfeits may be out."""

    txid: str
    raw: bytes
    """Unsigned, until the operator or the chain shows it signed."""
    connectors: tuple[Outpoint, ...]
    signed: bool = False
    fate: Fate = Fate.UNSEEN
    block: Block | None = None


@record("offboard.checkpoint")
class Checkpoint(Record):
    """All that an offboard remembers. Sent to its own address, it opens the offboard."""

    action: str
    phase: Phase
    order: Order
    """Fixed at the start. For a split, its inputs are outputs of the split."""
    coins: tuple[Input, ...]
    """The order's inputs, in its order."""
    change: tuple[Outpoint, ...] = ()
    """The split's other outputs."""
    attempts: tuple[Attempt, ...] = ()
    txid: str = ""
    """The attempt in hand."""
    since: int = 0
    """When that was broadcast, adopted or lost from the chain."""
    errors: int = 0
    """In a row, within this phase."""
    written_off: int = 0
    """Sats of inputs that it took from another operation, which no reorg gives back."""

    @property
    def attempt(self) -> Attempt:
        return next(attempt for attempt in self.attempts if attempt.txid == self.txid)

    @property
    def remembered(self) -> tuple[str, ...]:
        """The attempts that can still confirm."""
        return tuple(attempt.txid for attempt in self.attempts if attempt.fate is not Fate.DEAD)


@record("offboard.wake")
class Wake(Record):
    """Time to run the phase's step again."""


class StepEffect(LiveEffect):
    """Never stored: the checkpoint says what to run again, and running it twice is harmless."""

    __slots__ = ()
    LANE = Lane.OPERATOR


@record("offboard.register")
class Register(StepEffect):
    """Answered with `Registered` or `Rejected`."""

    LANE = Lane.INDEXER

    outpoints: tuple[Outpoint, ...]


@record("offboard.prepare")
class Prepare(StepEffect):
    """Answered with `Prepared` or `Rejected`; or with `Visible`, for a remembered attempt."""

    order: Order
    coins: tuple[Input, ...]
    remembered: tuple[str, ...]


@record("offboard.finish")
class Finish(StepEffect):
    """Answered with `Finished` or `Rejected`; or with `Visible`, for a remembered attempt."""

    txid: str
    forfeits: tuple[Psbt, ...]
    """Unsigned. Their signatures exist only on the way to the operator."""
    coins: tuple[Input, ...]
    remembered: tuple[str, ...]


@record("offboard.publish")
class Publish(StepEffect):
    """Find the transaction, or else broadcast it. Answered with `Visible` or `Rejected`."""

    LANE = Lane.CHAIN

    txid: str
    signed: bytes
    """Empty if we never saw it signed."""


@record("offboard.registered")
class Registered(Record):
    pass


@record("offboard.prepared")
class Prepared(Record):
    raw: bytes
    connectors: tuple[Outpoint, ...]


@record("offboard.finished")
class Finished(Record):
    txid: str
    raw: bytes


@record("offboard.visible")
class Visible(Record):
    """The transaction is in the mempool or in a block."""

    txid: str
    raw: bytes


@record("offboard.rejected")
class Rejected(Record):
    """A considered no to one step, as against an error that says nothing."""

    step: StepEffect
    problem: Problem
    number: int | None = None
    unspent: tuple[Outpoint, ...] = ()
    """Inputs that the indexer shows as neither spent nor on chain, where forfeits are out."""
    on_chain: tuple[Outpoint, ...] = ()
