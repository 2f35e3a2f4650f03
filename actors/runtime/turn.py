"""One actor handling one message: all of it reaches the disk, or none of it."""

from __future__ import annotations

import contextlib
import enum
import logging
import math
import random
from collections.abc import Container, Iterator, Mapping
from types import TracebackType
from typing import Any, ClassVar, Protocol, TypeVar

from arknode.messages.codec import MAX_MESSAGE, Record, encode, encode_row, recall
from arknode.messages.errors import ActorFailed, NotFound, Refused
from arknode.messages.runtime import Answer, Effect, Flight, Job, Mail, Problem, Timer, Trace
from arknode.storage import runtime as tables
from arknode.storage import traces
from arknode.storage.meta import META
from arknode.storage.txn import Txn, TxnError, ordinal

log = logging.getLogger("arknode.runtime")

R = TypeVar("R", bound=Record)
Letter = tuple[Mail, Record | None]
"""Mail, with its decoded message if that is already at hand."""

MAX_ADDRESS = 256
_STATE = tables.STATES.prefix
_UNREAD: Any = object()
_NAMELESS = frozenset({str, int, bool, bytes, float, tuple, type(None)})


class ChildCrashed(ActorFailed):
    """An actor raised while it was being called. Its writes are undone and its crash counted."""


class NoHandler(Exception):
    """No other try can mend it, so the message is a dead letter at once."""

    def __init__(self, effect: type[Effect]) -> None:
        name = effect.__name__
        super().__init__(f"the effect {name} has no handler: pass handlers={{{name}: function}}")


class Behaviour(Protocol):
    """What turns need of a `DurableActor`."""

    supervisor: ClassVar[str]
    singleton: ClassVar[bool]
    minds_clock: ClassVar[bool]
    urgent: ClassVar[bool]
    rank: ClassVar[int | None]

    def receive(self, turn: Turn, message: Record) -> Record | None: ...

    def label(self, state: Record | None) -> str: ...

    def on_failure(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None, /
    ) -> None: ...


B = TypeVar("B", bound=Behaviour)


def actor_at(actors: Mapping[str, B], address: str) -> B:
    actor = actors.get(address.partition("/")[0])
    if actor is None or not is_address(address):
        raise nobody_at(address)
    return actor


def nobody_at(address: str) -> NotFound:
    return NotFound(f"no actor answers at {address[:MAX_ADDRESS]!a}")


def is_address(text: str) -> bool:
    """An address begins keys in the store, where a space ends it."""
    return text.isascii() and " " not in text and len(text) <= MAX_ADDRESS


class Batch:
    """What the turns of one transaction share, and what they leave to be let out after it."""

    def __init__(
        self,
        txn: Txn,
        now: float,
        boot: int,
        actors: Mapping[str, Behaviour],
        rng: random.Random,
        handled: Container[type[Effect]],
    ) -> None:
        self.handled = handled
        self.txn, self.now, self.boot, self.actors, self.rng = txn, now, boot, actors, rng
        self.seq = META.get(txn, "seq")
        self.letters: list[Letter] = []
        self.jobs: list[Job] = []
        self.traces: list[traces.Filed] = []
        self.crashes: list[tuple[str, Exception]] = []
        self.current: Turn | None = None

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def post(
        self, to: str, message: Record, cause: str = "", sender: str = "", body: bytes = b""
    ) -> None:
        """Mail from the runtime itself. Pass its `body` if it has been encoded already."""
        mail = Mail(self.next_seq(), to, body or encode(message), cause, sender)
        self.letters.append((mail, message))

    def mark(self) -> tuple[int, int, int, int]:
        return len(self.txn.undo), len(self.letters), len(self.jobs), len(self.traces)

    def rollback(self, mark: tuple[int, int, int, int]) -> None:
        self.txn.rollback(mark[0])
        del self.letters[mark[1] :]
        del self.jobs[mark[2] :]
        del self.traces[mark[3] :]

    def run(
        self, actor: Behaviour, address: str, message: Record, cause: str, sender: str
    ) -> Record | None:
        """Take a turn. If it raises, it has left nothing behind."""
        mark, caller = self.mark(), self.current
        self.current = turn = Turn(self, address, cause, caller)
        order = self.seq = self.seq + 1
        try:
            reply = actor.receive(turn, message)
            if turn.cause or turn.notes:
                self._trace(order, actor, turn, message, sender, self.jobs[mark[2] :])
            return reply
        except TxnError:
            raise
        except Exception as error:
            self.rollback(mark)
            if not isinstance(error, Refused | ChildCrashed):
                log.error("%s crashed on %s", address, type(message).__name__, exc_info=True)
                self.crashes.append((address, error))
            raise
        finally:
            self.current = caller

    def _trace(
        self,
        order: int,
        actor: Behaviour,
        turn: Turn,
        message: Record,
        sender: str,
        jobs: list[Job],
    ) -> None:
        route = (self.now, self.boot, sender, turn.address, _headline(message))
        change = actor.label(turn.before), actor.label(turn.state or turn.final)
        effects = tuple(type(job.effect).__name__ for job in jobs if job.origin == turn.address)
        for cause, note in {turn.cause: "", **dict(turn.notes)}.items():
            if cause:
                trace = Trace(turn.cause, *route, *change, effects, note)
                self.traces.append((str(cause), order, encode(trace)))


def _headline(message: Record) -> str:
    """Its type, and that of whatever it wraps. Never a value, which might be private."""
    wrapped = []
    for name in getattr(message, "__match_args__", ()):
        value = getattr(message, name, None)
        if type(value) in _NAMELESS:
            continue
        if isinstance(value, Problem):
            wrapped.append(value.code[:40])
        elif isinstance(value, Record):
            wrapped.append(type(value).__name__)
        elif isinstance(value, enum.Enum):
            wrapped.append(value.name.lower())
    return type(message).__name__ + (f"({', '.join(wrapped)})" if wrapped else "")


class Turn:
    """An actor's only way to the world. Everything it offers is data until the commit."""

    __slots__ = (
        "_batch",
        "_before",
        "_caller",
        "_row",
        "_state",
        "address",
        "cause",
        "final",
        "notes",
        "now",
        "txn",
    )

    def __init__(self, batch: Batch, address: str, cause: str, caller: Turn | None) -> None:
        self._batch = batch
        self._caller = caller
        self._before = self._state = _UNREAD
        self._row = _STATE + address.encode()
        self.address = address
        self.cause = cause
        """The operation being served. Set it to have this turn, and all it causes, traced."""
        self.notes: list[tuple[str, str]] = []
        """Operations that this turn changed, each with how. It is traced under them too."""
        self.final: Record | None = None
        self.now = batch.now
        self.txn = batch.txn

    @property
    def key(self) -> str:
        return self.address.partition("/")[2]

    @property
    def state(self) -> Record | None:
        return self._read() if self._state is _UNREAD else self._state

    @property
    def before(self) -> Record | None:
        """The state as this turn found it."""
        return self._read() if self._state is _UNREAD else self._before

    def state_as(self, cls: type[R]) -> R | None:
        state = self._read() if self._state is _UNREAD else self._state
        if state is None or isinstance(state, cls):
            return state
        raise TypeError(f"{self.address} holds {type(state).__name__}, not {cls.__name__}")

    def become(self, state: Record) -> None:
        if self._state is _UNREAD:
            self._read()
        self.txn.put(self._row, encode_row(state))
        self._state = state

    def retire(self, final: Record | None = None) -> None:
        """End this actor: its state, timers and crash record go. Traces show `final` as its end."""
        _ = self.state
        self._state, self.final = None, final
        tables.STATES.delete(self.txn, self.address)
        tables.HEALTH.delete(self.txn, self.address)
        for key in tables.TIMERS.keys(self.txn, f"{self.address} "):
            self.cancel_timer(key.partition(" ")[2])

    def tell(self, to: str, message: Record) -> None:
        if not is_address(to):
            raise ValueError(f"{to[:MAX_ADDRESS]!a} is not an address")
        if not isinstance(self.cause, str):
            raise TypeError(f"a cause is text, not {type(self.cause).__name__}")
        batch, body = self._batch, encode(message, MAX_MESSAGE)
        batch.seq += 1
        batch.letters.append((Mail(batch.seq, to, body, self.cause, self.address), message))

    def ask(self, to: str, message: Record, correlation: str) -> None:
        """Ask durably: an `Answer` comes back as mail, whichever side restarts meanwhile."""
        encode(Answer(correlation))  # What cannot be stored fails this turn, not the commit.
        self.tell(to, message)
        mail = self._batch.letters[-1][0]
        mail.correlation = correlation or str(mail.seq)

    def resend(self, mail: Mail) -> None:
        """Queue old mail afresh. Whoever waited for it has had their error already."""
        again = Mail(self._batch.next_seq(), mail.to, mail.body, mail.cause, mail.sender)
        self._batch.letters.append((again, None))

    def call(self, to: str, message: Record) -> Record | None:
        """Have another actor take its turn inside this one, so that both commit or neither does.

        Its refusal is raised here, with its writes undone.
        """
        ours, callee = self.actor(self.address).rank, self._batch.actors.get(to.partition("/")[0])
        is_child = to.startswith(f"{self.address}/")
        if ours and callee and (callee.rank or 0) >= ours and not is_child:
            raise RuntimeError(f"{self.address} cannot call {to}: calls go down, and mail goes up")
        turn: Turn | None = self
        while turn:
            if turn.address == to:
                raise RuntimeError(f"{to} cannot be called during its own turn")
            turn = turn._caller
        try:
            return self._batch.run(
                actor_at(self._batch.actors, to), to, message, self.cause, self.address
            )
        except (Refused, ChildCrashed, TxnError):
            raise
        except Exception as error:
            raise ChildCrashed(f"{to} crashed: {type(error).__name__}: {error}") from error

    def call_for(self, to: str, message: Record, reply: type[R]) -> R:
        value = self.call(to, message)
        if not isinstance(value, reply):
            raise TypeError(f"{to} answered {type(value).__name__}, not {reply.__name__}")
        return value

    def effect(self, effect: Effect) -> None:
        """Its result, or `EffectFailed`, comes back as mail."""
        job = Job(self._batch.next_seq(), self.address, effect, self.cause, self.now)
        data = encode(job, MAX_MESSAGE)  # Even a live one, which `EffectFailed` may carry back.
        if type(effect) not in self._batch.handled:
            raise NoHandler(type(effect))
        if effect.LIVE:
            tables.FLIGHTS.put(self.txn, ordinal(job.seq), Flight.of(job))
        else:
            self.txn.put(tables.OUTBOX.prefix + ordinal(job.seq).encode(), data)
        self._batch.jobs.append(job)

    def set_timer(self, name: str, delay: float, message: Record) -> None:
        """Replaces any timer of that name, even one that has fired but is not yet handled."""
        if not name or not math.isfinite(delay):
            raise ValueError(f"a timer needs a name and a finite delay, not {name!r} and {delay}")
        urgent = actor_at(self._batch.actors, self.address).urgent
        timer = Timer(self._batch.next_seq(), self.now + delay, message, self.cause, urgent)
        tables.set_timer(self.txn, self.address, name, timer)

    def cancel_timer(self, name: str) -> None:
        tables.cancel_timer(self.txn, self.address, name)

    def has_timer(self, name: str) -> bool:
        return tables.TIMERS.has(self.txn, f"{self.address} {name}")

    def actor(self, address: str) -> Behaviour:
        """The object that serves an address, for what it declares. Talk to it by mail."""
        return actor_at(self._batch.actors, address)

    def fresh_id(self) -> str:
        return f"{self._batch.rng.getrandbits(64):016x}"

    @contextlib.contextmanager
    def atomic(self, keep: bool = True) -> Iterator[None]:
        """Undo the block if it raises, or in any case with `keep=False` (a dry run)."""
        mark, state, notes = self._batch.mark(), self.state, len(self.notes)
        undo = True
        try:
            yield
            undo = not keep
        except TxnError:
            undo = False
            raise
        finally:
            if undo:
                self._batch.rollback(mark)
                self._state = state
                del self.notes[notes:]

    def _read(self) -> Record | None:
        data = self.txn.get(self._row)
        self._before = self._state = state = None if data is None else recall(data, Record)
        return state
