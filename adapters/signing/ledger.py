"""The signer's memory: what it has signed, what waits for a person, and what must not be reused.

It is SQLite, since `signer approve` writes to it from another process. Each verb is one synced
transaction, committed before any signature that depends on it exists.
"""

from __future__ import annotations

import contextlib
import enum
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from arknode.adapters.signing.outlay import Outlay, Paid, Usage, What
from arknode.messages.errors import NotFound, SignerRefused, SignerWait, StoreError
from arknode.protocol.delay import DAY

MAX_WAITING = 1_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS outlay (id INTEGER PRIMARY KEY, payments TEXT, fee INT, doubt TEXT);
CREATE TABLE IF NOT EXISTS rival (name TEXT, outlay INT, PRIMARY KEY (name, outlay));
CREATE INDEX IF NOT EXISTS rival_by_outlay ON rival (outlay);
CREATE TABLE IF NOT EXISTS charge (at REAL, paid INT, fee INT);
CREATE INDEX IF NOT EXISTS charge_by_time ON charge (at, paid, fee);
CREATE TABLE IF NOT EXISTS held (
    id TEXT PRIMARY KEY, what TEXT, payments TEXT, fee INT, reason TEXT, at REAL, verdict TEXT,
    subject TEXT UNIQUE
);
CREATE TABLE IF NOT EXISTS pin (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS reach (epoch INT PRIMARY KEY, highest INT);
"""
_HELD = "SELECT id, what, payments, fee, reason, at, verdict FROM held"


class Verdict(enum.StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    DENIED = "denied"


@dataclass(frozen=True, slots=True)
class Held:
    """A request that needs a person. Its id is random, and what it stands for never changes."""

    id: str
    what: What
    payments: tuple[Paid, ...]
    fee: int
    reason: str
    at: float
    verdict: Verdict


class Ledger:
    def __init__(
        self,
        path: Path,
        clock: Callable[[], float],
        randomness: Callable[[int], bytes] = os.urandom,
    ) -> None:
        self._path, self._clock, self._randomness = path, clock, randomness
        self._lock = threading.Lock()
        with self._as_store_errors():
            path.touch(0o600)
            self._db = sqlite3.connect(path, 10, isolation_level=None, check_same_thread=False)
            self._db.executescript(f"PRAGMA synchronous = EXTRA; BEGIN; {_SCHEMA} COMMIT;")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def admit(self, outlay: Outlay, judge: Callable[[Outlay, Usage], str]) -> None:
        """Charge it, or raise. Of rivals only the dearest counts, so a retry costs nothing."""
        with self._transaction() as db:
            refusal = None if outlay.is_free else self._charge(outlay, judge)
            for key in () if refusal else outlay.kept:
                db.execute(
                    "INSERT INTO reach VALUES (?1, ?2) ON CONFLICT DO UPDATE SET highest = ?2"
                    " WHERE highest < ?2",
                    (key.epoch, key.index),
                )
        if refusal:
            raise refusal

    def pin(self, pins: Sequence[tuple[Sequence[str], str]], complaint: str) -> None:
        """Bind a name out of each list to its value, for good. No name serves twice."""
        with self._transaction() as db:
            taken = set[str]()
            for names, value in pins:
                for name in (name for name in names if name not in taken):
                    db.execute("INSERT OR IGNORE INTO pin VALUES (?, ?)", (name, value))
                    query = "SELECT 1 FROM pin WHERE name = ? AND value = ?"
                    if db.execute(query, (name, value)).fetchone():
                        taken.add(name)
                        break
                else:
                    raise SignerRefused(complaint)

    def decide(self, id: str, verdict: Verdict) -> Held:
        with self._transaction() as db:
            query = "UPDATE held SET verdict = ?, at = ? WHERE id = ? AND at > ?"
            db.execute(query, (verdict, now := self._clock(), id, now - DAY))
            if held := self._held("id = ?", id):
                return held[0]
        raise NotFound(f"the signer holds no request {id[:40]!r}: it is used, lapsed or mistyped")

    def held(self) -> list[Held]:
        with self._transaction():
            return self._held("?", True)

    def usage(self) -> Usage:
        with self._transaction():
            return self._usage()

    def reach(self) -> Mapping[int, int]:
        """For each key epoch, the highest index that was taken as the wallet's own."""
        with self._transaction() as db:
            return dict(db.execute("SELECT epoch, highest FROM reach ORDER BY epoch"))

    def _charge(self, outlay: Outlay, judge: Callable[[Outlay, Usage], str]) -> Exception | None:
        db, now, due = self._db, self._clock(), outlay
        earlier, covered = self._rival_of(outlay)
        if earlier:
            due = replace(outlay, payments=(), fee=max(0, outlay.fee - covered), doubt="")
        if not due.is_free:
            subject = _subject(due)
            held = next(iter(self._held("subject = ?", subject)), None)
            verdict, rest = held and held.verdict, due
            if held and verdict is Verdict.APPROVED:
                rest = replace(due, payments=(), fee=max(0, due.fee - held.fee), doubt="")
            reason = judge(rest, self._usage())
            if held and reason and verdict is Verdict.WAITING:
                return self._wait(held)
            db.execute("DELETE FROM held WHERE subject = ? OR at <= ?", (subject, now - DAY))
            if held and verdict is Verdict.DENIED:
                return SignerRefused(f"request {held.id} was denied at the signer", "signer_denied")
            if reason:
                return self._hold(due, subject, reason)
            db.execute("DELETE FROM charge WHERE at <= ?", (now - 30 * DAY,))
            db.execute("INSERT INTO charge VALUES (?, ?, ?)", (now, rest.paid, rest.fee))
        self._remember(outlay, earlier)
        return None

    def _rival_of(self, outlay: Outlay) -> tuple[int, int]:
        """The id and fee of one that was let through, and that pays each payee at least as much."""
        query = (
            "SELECT id, payments, fee, doubt FROM rival JOIN outlay ON id = outlay WHERE name = ?"
        )
        for name in sorted(outlay.rivals):
            for id, payments, fee, doubt in self._db.execute(query, (f"{outlay.what} {name}",)):
                allowed = {paid.script: paid.amount for paid in _payments(payments)}
                within = all(p.amount <= allowed.get(p.script, -1) for p in outlay.payments)
                if within and outlay.doubt in ("", doubt):
                    return id, fee
        return 0, 0

    def _remember(self, outlay: Outlay, earlier: int) -> None:
        db, names = self._db, {f"{outlay.what} {name}" for name in outlay.rivals}
        if not earlier:
            row = _json(outlay.payments), outlay.fee, outlay.doubt
            id = db.execute("INSERT INTO outlay VALUES (NULL, ?, ?, ?)", row).lastrowid
            db.executemany("INSERT INTO rival VALUES (?, ?)", ((name, id) for name in names))
            return
        db.execute("UPDATE outlay SET fee = ?1 WHERE id = ?2 AND fee < ?1", (outlay.fee, earlier))
        # Only what every version spends makes them all rivals of the next.
        known = db.execute("SELECT name, outlay FROM rival WHERE outlay = ?", (earlier,)).fetchall()
        gone = (row for row in known if row[0] not in names)
        db.executemany("DELETE FROM rival WHERE name = ? AND outlay = ?", gone)

    def _hold(self, due: Outlay, subject: str, reason: str) -> SignerWait:
        if self._db.execute("SELECT count(*) FROM held").fetchone()[0] >= MAX_WAITING:
            message = f"{MAX_WAITING} requests wait at the signer already, and {reason}"
            return SignerWait(message, "awaiting_approval", 60)
        id, now = self._randomness(6).hex(), self._clock()
        row = id, due.what, _json(due.payments), due.fee, reason, now, Verdict.WAITING, subject
        self._db.execute("INSERT INTO held VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        return self._wait(self._held("id = ?", id)[0])

    def _wait(self, held: Held) -> SignerWait:
        message = f"{held.reason}: run `arknode signer approve {held.id}` where the signer is"
        return SignerWait.after(self._clock() - held.at, message, "awaiting_approval")

    def _held(self, where: str, value: object) -> list[Held]:
        query = f"{_HELD} WHERE {where} AND at > ? ORDER BY at"
        rows = self._db.execute(query, (value, self._clock() - DAY))
        return [
            Held(id, What(what), _payments(payments), fee, reason, at, Verdict(verdict))
            for id, what, payments, fee, reason, at, verdict in rows
        ]

    def _usage(self) -> Usage:
        query = "SELECT ifnull(sum(paid), 0), ifnull(sum(fee), 0) FROM charge WHERE at > ?"
        return Usage(*self._db.execute(query, (self._clock() - DAY,)).fetchone())

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._as_store_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    @contextlib.contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot use the signer's ledger {self._path}: {error}") from None


def _subject(due: Outlay) -> str:
    """What an approval is bound to. A payment may change its coins while it waits."""
    payments = [(paid.script, paid.amount) for paid in due.payments]
    return json.dumps([due.what, due.doubt, payments or sorted(due.rivals)])


def _json(payments: Sequence[Paid]) -> str:
    return json.dumps([astuple(paid) for paid in payments])


def _payments(text: str) -> tuple[Paid, ...]:
    return tuple(Paid(*row) for row in json.loads(text))
