"""Paying an on-chain address outside a round: the requests, the checkpoint and each step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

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


@record("offboard.splitting")
class Splitting(Record):
    change: tuple[Outpoint, ...]
    """The split's outputs that are not the order's inputs."""


@record("offboard.registering")
class Registering(Record):
    change: tuple[Outpoint, ...]
    errors: int = 0
    """In a row, here and in each phase that counts them."""


@record("offboard.preparing")
class Preparing(Record):
    errors: int = 0


@record("offboard.signing")
class Signing(Record):
    txid: str
    errors: int = 0


@record("offboard.broadcasting")
class Broadcasting(Record):
    txid: str
    errors: int = 0


@record("offboard.confirming")
class Confirming(Record):
    txid: str
    since: int
    """When it was last found, or lost from the chain."""


@record("ark.offboard.voiding")
class Voiding(Record):
    """The operator will not pay, it says, and holds forfeits. A refresh makes them worthless."""

    refusal: Problem


@record("offboard.settled")
class Settled(Record):
    """Booked, and watched until no reorg can take it back."""

    txid: str


@record("offboard.failed")
class Failed(Record):
    """Its coins are free or gone, and what we signed forfeits for is still watched."""


Asking = Registering | Preparing | Signing | Broadcasting
"""The phases that count their errors."""
Phase = Splitting | Asking | Confirming | Voiding | Settled | Failed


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


@record("offboard.checkpoint", version=2)
class Checkpoint(Record):
    """All that an offboard remembers. Sent to its own address, it opens the offboard."""

    action: str
    phase: Phase
    order: Order
    """Fixed at the start. For a split, its inputs are outputs of the split."""
    coins: tuple[Input, ...]
    """The order's inputs, in its order."""
    attempts: tuple[Attempt, ...] = ()
    """A forfeit does not lapse, so these outlive every phase."""
    written_off: int = 0
    """Sats of inputs that it took from another operation, which no reorg gives back."""

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        """Version 1 had a label for its phase, and the data of all phases side by side."""
        action, label, order, coins, *rest = fields
        defaults: list[Any] = [[], [], "", 0, 0, 0]
        change, attempts, txid, since, errors, written_off = *rest, *defaults[len(rest) :]
        phases: dict[str, list[Any]] = {
            "splitting": [Splitting.TAG, 1, change],
            "registering": [Registering.TAG, 1, change, errors],
            "ready": [Preparing.TAG, 1, errors],
            "prepared": [Signing.TAG, 1, txid, errors],
            "signed": [Broadcasting.TAG, 1, txid, errors],
            "confirming": [Confirming.TAG, 1, txid, since],
            "settled": [Settled.TAG, 1, txid],
            "failed": [Failed.TAG, 1],
        }
        return [action, phases[label], order, coins, attempts, written_off]

    def find(self, txid: str) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.txid == txid), None)

    @property
    def attempt(self) -> Attempt:
        """The one in hand."""
        assert isinstance(self.phase, Signing | Broadcasting | Confirming | Settled)
        return next(attempt for attempt in self.attempts if attempt.txid == self.phase.txid)

    @property
    def change(self) -> tuple[Outpoint, ...]:
        """The split's change, while it is locked."""
        return self.phase.change if isinstance(self.phase, Splitting | Registering) else ()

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
    raw: bytes = b""
    """The transaction, for the signer."""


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
