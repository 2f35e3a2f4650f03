"""The runtime's queues, sorted by the actor that each entry belongs to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from arknode.dump import foreign
from arknode.dump.model import DeadLetterInfo, EffectInfo, MailInfo, TimerInfo
from arknode.dump.records import UNREADABLE, Rows, abridged, name_of_tag, type_name, untyped
from arknode.messages.codec import RECORDS, CodecError, decode
from arknode.messages.runtime import Flight, Job, Lane, Problem, Timer
from arknode.storage import runtime as tables

SHOWN = 20
"""Entries of one queue that are listed for one actor."""


class Queues:
    """These tables are ordered by time, so each is read once and only its heads are kept."""

    def __init__(self, rows: Rows) -> None:
        self.mail: dict[str, list[MailInfo]] = defaultdict(list)
        self.effects: dict[str, list[EffectInfo]] = defaultdict(list)
        self.dead: dict[str, list[DeadLetterInfo]] = defaultdict(list)
        self.mail_count: Counter[str] = Counter()
        self.effect_count = self.dead_count = 0
        self.health = dict(rows.items(tables.HEALTH))
        for mail in rows.values(tables.MAIL):
            self.mail_count[mail.to] += 1
            if len(self.mail[mail.to]) < SHOWN:
                retries = (mail.attempts, mail.not_before or None)
                name = type_name(rows.view, mail.body)
                info = MailInfo(mail.seq, name, mail.sender, mail.cause, *retries)
                self.mail[mail.to].append(info)
        for flight, live in _flights(rows):
            self.effect_count += 1
            if len(self.effects[flight.origin]) < SHOWN:
                self.effects[flight.origin].append(_effect(flight, live))
        for letter in dead_letters(rows):
            self.dead_count += 1
            if len(self.dead[letter.address]) < SHOWN:
                self.dead[letter.address].append(letter)

    def addresses(self) -> set[str]:
        return {*self.mail, *self.effects, *self.dead, *self.health}


def dead_letters(rows: Rows) -> Iterator[DeadLetterInfo]:
    for letter in rows.values(tables.DEAD):
        mail = letter.mail
        route = (mail.seq, mail.to, type_name(rows.view, mail.body), mail.sender, mail.cause)
        content = abridged(foreign.read(rows.view, mail.body)), letter.traceback
        yield DeadLetterInfo(*route, mail.attempts, letter.at, letter.reason, *content)


def timers_of(rows: Rows, address: str) -> list[TimerInfo]:
    found = []
    for key, data in tables.TIMERS.raw(rows.view, f"{address} "):
        name = key.partition(" ")[2]
        try:
            timer = decode(data, Timer)
            found.append(TimerInfo(name, type(timer.message).__name__, timer.due, timer.cause))
        except CodecError as error:
            match untyped(data):
                case [_, _, _, float(due), [str(tag), v, *_], str(cause), *_] if tag not in RECORDS:
                    found.append(TimerInfo(name, name_of_tag(rows.view, tag, v), due, cause))
                case _:
                    rows.note(tables.TIMERS.name, key, error.message)
                    found.append(TimerInfo(name, UNREADABLE, None, ""))
    return sorted(found, key=lambda timer: timer.due or 0)[:SHOWN]


def _flights(rows: Rows) -> Iterator[tuple[Flight, bool]]:
    for key, data in tables.OUTBOX.raw(rows.view):
        try:
            yield Flight.of(decode(data, Job)), False
        except CodecError as error:
            if flight := _foreign_job(rows, data):
                yield flight, False
            else:
                rows.note(tables.OUTBOX.name, key, error.message)
    yield from ((flight, True) for flight in rows.values(tables.FLIGHTS))


def _foreign_job(rows: Rows, data: bytes) -> Flight | None:
    """A host's effect, read by a process that lacks its class."""
    match untyped(data):
        case [
            _, _, int(seq), str(origin), [str(tag), version, *_], str(cause), float(since),
            int(attempts), float(not_before), problem, *_,
        ] if tag not in RECORDS:  # fmt: skip
            last = Problem(str(problem[2]), str(problem[3])) if problem else None
            name = name_of_tag(rows.view, tag, version)
            return Flight(seq, origin, name, Lane.HOST, cause, since, attempts, not_before, last)
    return None


def _effect(flight: Flight, live: bool) -> EffectInfo:
    retries = (flight.attempts, flight.not_before or None, flight.last_problem)
    return EffectInfo(
        flight.seq, flight.effect, flight.lane, live, flight.cause, flight.since, *retries
    )
