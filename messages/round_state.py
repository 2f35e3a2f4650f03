"""What a round remembers: a type for each phase, and what outlasts them all."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from arknode.messages.codec import Record, record
from arknode.messages.operator import BatchStarted, Terms
from arknode.messages.round import Attempt, Input, Output, Package, Refusal
from arknode.messages.runtime import Problem
from arknode.protocol.branch import Branch
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint


class Phase(Record):
    __slots__ = ()

    @classmethod
    def label(cls) -> str:
        return cls.TAG.removeprefix("round.phase.")


@dataclass(frozen=True, slots=True)
class Rejection:
    """What the wallet needs of the operator's "no", to compose a better package."""

    terms: Terms | None = None
    least_fee: int = 0
    """What the operator asked for, under terms that have not changed."""
    refusal: Refusal | None = None


@record("round.phase.assembling")
class Assembling(Phase):
    pass


@record("round.phase.registering")
class Registering(Phase):
    cosigner: bytes = b""
    """Empty until the event stream has opened."""
    in_flight: bool = False
    """A registration is under way."""
    early: BatchStarted | None = None
    """A batch that started before our registration was answered."""
    unanswered: int = 0
    """Registrations in a row that got no answer."""


@record("round.phase.registered")
class Queued(Phase):
    cosigner: bytes


@record("round.phase.acked")
class Acked(Phase):
    batch: str
    lifetime: Delay
    cosigner: bytes


@dataclass(frozen=True, slots=True)
class Tree:
    """Our branch of a batch's tree, as it was verified."""

    commitment: str
    branch: Branch
    lifetime: Delay


@record("round.phase.nonces_sent")
class NoncesSent(Phase):
    batch: str
    tree: Tree


@record("round.phase.tree_signed")
class TreeSigned(Phase):
    batch: str
    tree: Tree


@record("round.phase.signatures_sent")
class SignaturesSent(Phase):
    batch: str


@record("round.phase.waiting")
class Waiting(Phase):
    batch_ends: float = 0.0
    """Until then a batch whose end we did not hear may still be running."""
    deposit_left_at: int = 0
    """The tip when one of its deposits was first found to be in no block any more."""
    rejection: Rejection = Rejection()


@record("round.phase.confirmed")
class Confirmed(Phase):
    txid: str
    batch_ends: float = 0.0
    """As it was while it waited, in case a reorg sends it back."""


@record("round.phase.withdrawing")
class Withdrawing(Phase):
    offered: bool
    """An intent of ours may have reached the operator."""
    rejection: Rejection = Rejection()


@record("round.phase.failed")
class Failed(Phase):
    pass


Signing = Acked | NoncesSent | TreeSigned
"""In a batch that has none of our forfeits or deposit signatures yet."""
InBatch = Signing | SignaturesSent
InSession = Registering | Queued | InBatch | Withdrawing
"""The operator may be counting on us, so the process should not stop."""


@record("round.state", version=2)
class Round(Record):
    phase: Phase
    packages: tuple[Package, ...]
    opened_at: int = 0
    opened_height: int = 0
    """A commitment from before then paid for something else."""
    session: int = 0
    """Numbers each connection to the operator, so that news of an earlier one is ignored."""
    intents: tuple[str, ...] = ()
    """The last few, since one from an earlier session may still be queued."""
    claims: tuple[Outpoint, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    """Once there is one, the round is past its point of no return."""
    exposed: bool = False
    """A batch needed no forfeit or deposit signature of ours, so may have finished without us."""
    waived_at: int | None = None
    """When, by the indexer, the operator stops asking for the forfeit that it needs longest."""
    retries: int = 0
    problem: Problem | None = None
    retry: bool = False
    """Whether a new round could get past that problem."""
    unchecked: tuple[str, ...] = ()
    """The last few commitments that pay it and need no signature of ours, which we could not tell
    from old ones in time. The operator may still publish one, so they pin it as attempts do."""
    cosigned: tuple[str, ...] = ()
    """The last few commitments whose tree it signed. The chain tells if one ended without us."""

    @property
    def deposits(self) -> tuple[Input, ...]:
        return tuple(coin for package in self.packages for coin in package.deposits)

    @property
    def forfeits(self) -> tuple[Input, ...]:
        return tuple(coin for package in self.packages for coin in package.forfeits)

    @property
    def unverified(self) -> tuple[Input, ...]:
        return tuple(coin for package in self.packages for coin in package.unverified)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.forfeits + self.unverified + self.deposits

    @property
    def outputs(self) -> tuple[Output, ...]:
        return tuple(output for package in self.packages for output in package.outputs)

    @property
    def cosigns(self) -> bool:
        """It has an output in the batch's tree."""
        return not all(output.onchain for output in self.outputs)

    @property
    def live(self) -> tuple[str, ...]:
        """The commitments of its attempts that could still confirm."""
        return tuple(attempt.txid for attempt in self.attempts if not attempt.dead)

    @property
    def may_yet_pay(self) -> bool:
        """So it cannot fail: it can only offer the same inputs for the same outputs again."""
        return bool(self.live or self.unchecked)

    @property
    def dead(self) -> tuple[str, ...]:
        return tuple(attempt.txid for attempt in self.attempts if attempt.dead)

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        """Version 1 named its phase, and had the fields of all phases side by side."""
        old = _VERSION_1 | dict(zip(_VERSION_1, fields, strict=False))
        old["tree"] = [old["commitment"], old["branch"], old["lifetime"]]
        old["rejection"] = [old["terms"], old["least_fee"], old["refusal"]]
        old["offered"] = bool(old["cosigner"] or old["intents"])
        phase = [old[name] for name in _VERSION_1_PHASES[old["phase"]].split()]
        kept = (
            "packages opened_at opened_height session intents claims attempts exposed waived_at"
            " retries problem retry"
        )
        return [[f"round.phase.{old['phase']}", 1, *phase], *(old[name] for name in kept.split())]


# fmt: off
_VERSION_1: dict[str, Any] = {
    "phase": "", "packages": [], "session": 0, "cosigner": b"", "intents": [],
    "registering": False, "early": None, "batch": "", "lifetime": None, "commitment": "",
    "branch": None, "claims": [], "attempts": [], "exposed": False, "retries": 0, "adopted": "",
    "problem": None, "retry": False, "terms": None, "least_fee": 0, "unanswered": 0,
    "batch_ends": 0.0, "opened_at": 0, "opened_height": 0, "deposit_left_at": 0,
    "waived_at": None, "refusal": None,
}
"""Its fields in order, with their defaults."""
# fmt: on
_VERSION_1_PHASES = {
    "assembling": "",
    "registering": "cosigner registering early unanswered",
    "registered": "cosigner",
    "acked": "batch lifetime cosigner",
    "nonces_sent": "batch tree",
    "tree_signed": "batch tree",
    "signatures_sent": "batch",
    "waiting": "batch_ends deposit_left_at rejection",
    "confirmed": "adopted batch_ends",
    "withdrawing": "offered rejection",
    "failed": "",
}
