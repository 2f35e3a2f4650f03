"""What the runtime itself says and stores. Nothing here knows of Ark."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import ClassVar

from arknode.messages.codec import Record, record, register
from arknode.messages.errors import (
    SIGNER_WAITS,
    ArknodeError,
    RateLimited,
    Refused,
    Unreachable,
    error_for,
)
from arknode.messages.plain import AsJson

ROOT = "root"
MAX_PROBLEM = 4000


class Lane(enum.StrEnum):
    """Each lane has its own workers, so a slow call in one never delays another."""

    BATCH = "batch"
    OPERATOR = "operator"
    INDEXER = "indexer"
    CHAIN = "chain"
    HOST = "host"
    MIRROR = "mirror"
    WEBHOOK = "webhook"
    SERVICE = "service"


class Retry(enum.StrEnum):
    """How often an effect is tried while its peer is unreachable.

    A "slow down" is no try: it is waited out, for a minute at most unless the effect is tried for
    ever. After that the actor hears of it, in `Problem.retry_after`.
    """

    ONCE = "once"
    """Never repeated, not even after a "slow down"."""
    WHEN_TOLD = "when_told"
    """Repeated only after a "slow down"."""
    BRIEFLY = "briefly"
    FOREVER = "forever"


class Effect(Record):
    """Work outside the store, run by a worker after the turn that asked for it is on disk."""

    __slots__ = ()
    LANE: ClassVar[Lane] = Lane.HOST
    RETRY: ClassVar[Retry] = Retry.BRIEFLY
    LIVE: ClassVar[bool] = False
    """A live effect is never stored, so it dies with the process and cannot be replayed."""


class LiveEffect(Effect):
    """Tried once and never stored: its actor's own state says what to run again, and when."""

    __slots__ = ()
    RETRY = Retry.ONCE
    LIVE = True


def _storable(text: str) -> str:
    """An error may quote any input, however long and whether or not it is valid Unicode."""
    return text[:MAX_PROBLEM].encode(errors="backslashreplace").decode()


@record("problem")
class Problem(Record, AsJson):
    """An error as a value."""

    code: str
    message: str
    retry_after: float = field(default=0.0, compare=False)
    """If set, the peer only said "later": ask again in that many seconds, and count no try."""

    @classmethod
    def of(cls, error: BaseException) -> Problem:
        code = getattr(error, "code", None)
        if isinstance(code, str):
            wait = error.retry_after if isinstance(error, RateLimited) else 0.0
            return cls(_storable(code), _storable(str(error)), wait)
        return cls("internal", _storable(f"{type(error).__name__}: {error}"))

    @property
    def is_outage(self) -> bool:
        """No usable answer came, so it says nothing of the request itself."""
        return self.code in Unreachable.codes

    @property
    def is_signers(self) -> bool:
        return self.code in SIGNER_WAITS

    def error(self, default: type[ArknodeError] = Refused) -> ArknodeError:
        return error_for(self.code, self.message, default)

    def refusal(self) -> Refused:
        """For raising within a turn, where any other error would be a crash."""
        error = self.error()
        return error if isinstance(error, Refused) else Refused(self.message, self.code)


@record("runtime.started")
class Started(Record):
    """The process has started. Handled before any mail; all live effects are gone."""


@record("runtime.clock_set_back")
class ClockSetBack(Record):
    """Stored times may lie in the future. Each timer has kept the wait that it had left."""

    seconds: float


@record("runtime.answer")
class Answer(Record):
    """The outcome of a durable ask."""

    correlation: str
    value: Record | None = None
    problem: Problem | None = None


@record("runtime.effect_failed")
class EffectFailed(Record):
    effect: Effect
    problem: Problem


@record("runtime.child_failed")
class ChildFailed(Record):
    """Tells a supervisor that restarting has not helped one of its children."""

    address: str
    reason: str


@register("runtime.mail")
@dataclass(slots=True)
class Mail(Record):
    seq: int
    to: str
    body: bytes
    cause: str = ""
    """The operation that this message serves, for traces."""
    sender: str = ""
    correlation: str = ""
    """Set on a durable ask, whose answer goes to the sender."""
    id: str = ""
    """Set on mail from outside the store, whose outcome is remembered under it."""
    timer: str = ""
    attempts: int = 0
    not_before: float = 0.0


@record("runtime.timer")
class Timer(Record):
    seq: int
    due: float
    message: Record
    cause: str = ""
    urgent: bool = False


@record("runtime.job")
class Job(Record):
    """An effect in the outbox."""

    seq: int
    origin: str
    effect: Effect
    cause: str
    since: float
    attempts: int = 0
    not_before: float = 0.0
    last_problem: Problem | None = None


@record("runtime.flight")
class Flight(Record):
    """What a dump says of an effect. A live one stores only this, which cannot be run again."""

    seq: int
    origin: str
    effect: str
    lane: Lane
    cause: str
    since: float
    attempts: int = 0
    not_before: float = 0.0
    last_problem: Problem | None = None

    @classmethod
    def of(cls, job: Job) -> Flight:
        name, lane = type(job.effect).__name__, job.effect.LANE
        retries = (job.attempts, job.not_before, job.last_problem)
        return cls(job.seq, job.origin, name, lane, job.cause, job.since, *retries)


@record("runtime.lineage")
class Lineage(Record):
    """A kind of actor's place in the tree, for readers that do not have its class."""

    supervisor: str
    singleton: bool


@record("runtime.dead_letter")
class DeadLetter(Record):
    mail: Mail
    reason: str
    at: float
    traceback: tuple[str, ...] = ()


@record("runtime.system")
class SystemMark(Record):
    """The store holds a host's actors and no wallet."""

    created_at: float
    salt: bytes = field(repr=False)
    """Keys the pseudonyms of its redacted dumps."""


@record("runtime.seen")
class Seen(Record):
    """Marks an outside id as taken, and holds its answer once there is one."""

    answer: Answer | None = None


@record("runtime.post")
class Post(Record):
    """A command left in the store by another process."""

    id: str
    to: str
    body: bytes


@record("runtime.health")
class Health(Record):
    restarts: int = 0
    escalations: int = 0
    recent: tuple[float, ...] = ()
    last_error: str = ""


@record("runtime.trace")
class Trace(Record):
    """One handled message, and what it did to its actor."""

    cause: str
    at: float
    boot: int
    sender: str
    address: str
    message: str
    before: str
    after: str
    effects: tuple[str, ...] = ()
    note: str = ""
    """What the turn did to the operation that it is filed under."""


@record("runtime.replay")
class ReplayDeadLetter(Record):
    seq: int


@record("runtime.drop")
class DropDeadLetter(Record):
    seq: int
