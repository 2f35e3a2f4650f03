"""What a dump holds. Field names are its JSON keys; within a `VERSION` they are only added to."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem

VERSION = 1

Sats = int | None
"""None where redaction hides an amount other than zero."""


class Word(str):
    """A name from the program's own source, which tells nothing about a wallet."""

    __slots__ = ()


class Severity(enum.StrEnum):
    TROUBLE = "trouble"
    WAITING = "waiting"
    NOTE = "note"


@dataclass(frozen=True, slots=True)
class Finding:
    """One reason why money is not moving, in plain words."""

    severity: Severity
    code: str
    subject: str
    message: str


@dataclass(frozen=True, slots=True)
class MailInfo:
    seq: int
    type: str
    sender: str
    operation: str
    attempts: int
    retry_at: float | None


@dataclass(frozen=True, slots=True)
class TimerInfo:
    name: str
    type: str
    due: float | None
    operation: str


@dataclass(frozen=True, slots=True)
class EffectInfo:
    seq: int
    type: str
    lane: str
    live: bool
    """It dies with the process. In a stopped node it is what was under way at the end."""
    operation: str
    since: float | None
    attempts: int
    retry_at: float | None
    problem: Problem | None


@dataclass(frozen=True, slots=True)
class DeadLetterInfo(AsJson):
    """Mail that its actor could not handle. `seq` names it for a retry or a drop."""

    seq: int
    address: str
    type: str
    sender: str
    operation: str
    attempts: int
    at: float | None
    error: str
    message: Any = None
    """Its fields, abridged as an actor's `details` are. None if they cannot be read."""
    traceback: tuple[str, ...] = ()
    """Lines of `module:line in function`, each exception's ending in its type."""


@dataclass(frozen=True, slots=True)
class ActorInfo:
    address: str
    kind: str
    supervisor: str
    state: str
    waiting_for: str
    since: float | None
    problem: Problem | None
    operations: tuple[str, ...]
    """The open operations that it must finish, or that hold it."""
    restarts: int
    escalations: int
    error: str
    """Why it last crashed, or why its state cannot be read."""
    mailbox: tuple[MailInfo, ...]
    """The oldest of the `mail_count` messages that wait for it."""
    mail_count: int
    timers: tuple[TimerInfo, ...]
    effects: tuple[EffectInfo, ...]
    dead_letters: tuple[DeadLetterInfo, ...]
    details: Any
    """Its stored state, abridged. The shape follows the actor, and may change in any release."""


@dataclass(frozen=True, slots=True)
class KindInfo:
    """A branch of the supervision tree, with totals over every actor of the kind."""

    kind: str
    supervisor: str
    singleton: bool
    count: int
    states: dict[str, int]
    restarts: int
    escalations: int


@dataclass(frozen=True, slots=True)
class OperationInfo:
    id: str
    kind: str
    status: str
    stage: str
    amount: Sats
    label: str
    owner: str
    waiting_for: str
    created_at: float
    since: float
    problem: Problem | None


@dataclass(frozen=True, slots=True)
class Claim:
    """The indexer's word, not yet verified, that a coin has come or gone."""

    outpoint: str
    amount: Sats
    attempts: int
    retry_at: float | None
    problem: Problem | None


@dataclass(frozen=True, slots=True)
class Expiry:
    """Coins that share a state and their deadlines."""

    state: str
    count: int
    amount: Sats
    refresh_at: float
    critical_at: float
    expires_at: float


@dataclass(frozen=True, slots=True)
class Held:
    """A live coin that cannot be spent: its commitment is unconfirmed, or it is disputed."""

    outpoint: str
    amount: Sats
    dispute: str


@dataclass(frozen=True, slots=True)
class Trouble:
    """A problem that an actor last met."""

    address: str
    problem: Problem


@dataclass(frozen=True, slots=True)
class Setback:
    """A recent warning, or an operation that has lately failed."""

    at: float
    operation: str
    problem: Problem


@dataclass(frozen=True, slots=True)
class Unreadable:
    table: str
    key: str
    error: str


@dataclass(frozen=True, slots=True)
class Totals:
    """The sizes of the lists that a dump cuts short."""

    actors: int
    operations: int
    incoming: int
    mail: int
    effects: int
    dead_letters: int
    commands: int
    """Left in the store by other processes, and not yet taken up."""
    unreadable: int


@dataclass(frozen=True, slots=True)
class Step:
    """One handled message. A state of `-` is an actor that has not begun, or keeps no state."""

    at: float
    boot: int
    """Which start of the node handled it."""
    sender: str
    address: str
    type: str
    before: str
    after: str
    effects: tuple[str, ...]
    note: str
    """Where it left the operation, if it changed that."""


@dataclass(frozen=True, slots=True)
class OperationTrace(AsJson):
    version: int
    id: str
    operation: OperationInfo | None
    """None for a cause that a host's actor named."""
    messages: tuple[Step, ...]
    complete: bool
    """False once its oldest messages have made room for newer ones."""


@dataclass(frozen=True, slots=True)
class Dump(AsJson):
    """One consistent snapshot. Filters and paging narrow `actors` and nothing else."""

    version: int
    at: float
    network: str
    height: int | None
    running: bool
    starts: int
    redacted: bool
    findings: tuple[Finding, ...]
    balance: dict[str, Sats]
    totals: Totals
    operations: tuple[OperationInfo, ...]
    incoming: tuple[Claim, ...]
    held: tuple[Held, ...]
    expiries: tuple[Expiry, ...]
    exits: dict[str, int]
    """Coins in each phase of a unilateral exit, all of which the one `exit` actor drives."""
    troubles: tuple[Trouble, ...]
    setbacks: tuple[Setback, ...]
    dead_letters: tuple[DeadLetterInfo, ...]
    unreadable: tuple[Unreadable, ...]
    kinds: tuple[KindInfo, ...]
    actors: tuple[ActorInfo, ...]
    next: str | None
    """Give it as `after` for the next page."""
    wallet: bool = True
    """False for a system of a host's actors alone."""
    traces: tuple[str, ...] = ()
    """The latest causes that a host's actors have named, for `trace`."""
