"""Handing one piece of mail to its actor, and what follows a reply, a refusal or a crash."""

from __future__ import annotations

import logging

from arknode.actors.runtime import retry, timers, tracebacks
from arknode.actors.runtime.absent import is_absent
from arknode.actors.runtime.mailboxes import Mailboxes
from arknode.actors.runtime.supervision import count_crash
from arknode.actors.runtime.turn import Batch, Behaviour, NoHandler, is_address, nobody_at
from arknode.messages.codec import MAX_MESSAGE, CodecError, Record, decode, encode
from arknode.messages.errors import ActorFailed, ArknodeError, Refused
from arknode.messages.runtime import Answer, DeadLetter, Lineage, Mail, Problem, Started
from arknode.storage import runtime as tables
from arknode.storage import traces
from arknode.storage.meta import META
from arknode.storage.txn import TxnError, ordinal

log = logging.getLogger("arknode.runtime")

Outcome = Record | ArknodeError | None
MAX_WRITES = 2_048
"""Once its turns have written this many rows, a batch takes only urgent mail."""


class Delivery:
    """The mail of one batch. Mail both sent and handled within it is never written at all."""

    def __init__(self, batch: Batch, mailboxes: Mailboxes, notes_keys: bool = False) -> None:
        self.batch = batch
        self._keys: set[bytes] | None = set() if notes_keys else None
        self._mailboxes = mailboxes
        self._unwritten: dict[int, Mail] = {}
        self._handled: list[int] = []
        """Stored mail that is done with."""
        self._first_seq = batch.seq
        self.outcomes: list[tuple[Mail, Outcome]] = []
        """For mail from outside the store, whose sender may be waiting."""

    def announce_start(self) -> None:
        """Each singleton's first turn, which not even failed mail may stand ahead of."""
        started = Started()
        for kind, actor in self.batch.actors.items():
            tables.KINDS.put(self.batch.txn, kind, Lineage(actor.supervisor, actor.singleton))
            if actor.singleton:
                mail = Mail(self.batch.next_seq(), kind, encode(started), sender="start")
                self._deliver(mail, started, actor)
                self._collect()

    def run(self, turns: int) -> None:
        """Handle that much mail at most; less if it is heavy, since urgent mail may be arriving."""
        mailboxes, actors = self._mailboxes, self.batch.actors
        mailboxes.release_due(self.batch.now)
        self._collect()
        writes, undo, traced = 0, self.batch.txn.undo, self.batch.traces
        for _ in range(turns):
            letter = mailboxes.take(writes + len(traced) >= MAX_WRITES)
            if letter is None:
                break
            mail, message = letter
            actor = actors.get(mail.to.partition("/")[0])
            if actor is None or message is None or mailboxes.blocked:
                self._handle(mail, message, actor)
            else:
                self._deliver(mail, message, actor)
            writes += len(undo)
            self._collect()

    def close(self) -> None:
        """Delete the mail that was handled, and write that which still waits, and the traces."""
        batch, txn = self.batch, self.batch.txn
        if self._handled:
            txn.delete_all(tables.MAIL.prefix, self._handled)
        if waiting := self._unwritten.items():
            txn.put_all(tables.MAIL.prefix, {seq: encode(mail) for seq, mail in waiting})
        if batch.traces:
            traces.file(txn, batch.traces)
        if batch.seq != self._first_seq:
            META.put(txn, "seq", batch.seq)

    def changed_keys(self) -> set[bytes]:
        """All that the batch has written or deleted, given `notes_keys`."""
        txn = self.batch.txn
        return {*(self._keys or ()), *txn.bulk, *(entry[0] for entry in txn.undo)}

    def _collect(self) -> None:
        """Queue what the last turn sent, and count what crashed in it."""
        batch = self.batch
        while batch.crashes:
            count_crash(batch, *batch.crashes.pop(0))
        for letter in batch.letters:
            mail = letter[0]
            self._unwritten[mail.seq] = mail
            self._mailboxes.queue_for(mail).append(letter)
        batch.letters.clear()
        if self._keys is not None:
            self._keys.update(entry[0] for entry in batch.txn.undo)
        batch.txn.undo.clear()

    def _handle(self, mail: Mail, message: Record | None, actor: Behaviour | None) -> None:
        """Mail that may have to be set aside, read or held back first."""
        if actor is None and is_absent(self.batch, mail.to):
            tables.MAIL_ASIDE.put(self.batch.txn, ordinal(mail.seq), mail)
            self._remove(mail)
            return
        try:
            if message is None:  # It comes from the store, so nobody has checked its address.
                actor = actor if is_address(mail.to) else None
                message = decode(mail.body, Record)
        except CodecError as error:
            if mail.timer:
                timers.claim(self.batch.txn, mail)
            self._bury(mail, error.message)
            return
        may_wait = self._mailboxes.blocked and not mail.attempts
        if not (may_wait and self._mailboxes.hold((mail, message), _ordering_key(message))):
            self._deliver(mail, message, actor)

    def _deliver(self, mail: Mail, message: Record, actor: Behaviour | None) -> None:
        batch = self.batch
        timer = timers.claim(batch.txn, mail) if mail.timer else None
        if mail.timer and timer is None:
            return self._remove(mail)
        if actor is None:
            return self._bury(mail, nobody_at(mail.to).message)
        try:
            reply = batch.run(actor, mail.to, message, mail.cause, mail.sender)
        except Refused as refusal:
            log.debug("%s refused %s: %s", mail.to, type(message).__name__, refusal)
            return self._finish(mail, refusal)
        except TxnError:
            raise
        except Exception as error:
            mail.attempts += 1
            if isinstance(error, NoHandler) or retry.FAILED_MAIL.gives_up(mail.attempts):
                return self._bury(mail, Problem.of(error).message, tracebacks.outline(error))
            if timer:
                timers.give_back(batch.txn, mail, timer)
            return self._retry_later(mail, message)
        return self._finish(mail, reply)

    def _retry_later(self, mail: Mail, message: Record) -> None:
        mail.not_before = self.batch.now + retry.FAILED_MAIL.delay(mail.attempts)
        self._unwritten[mail.seq] = mail
        self._mailboxes.back_off((mail, message), _ordering_key(message))

    def _bury(self, mail: Mail, reason: str, traceback: tuple[str, ...] = ()) -> None:
        log.error("mail %d to %s is a dead letter: %s", mail.seq, mail.to, reason)
        letter = DeadLetter(mail, reason, self.batch.now, traceback)
        tables.DEAD.put(self.batch.txn, ordinal(mail.seq), letter)
        self._finish(mail, ActorFailed(f"{mail.to} could not handle the request: {reason}"))

    def _finish(self, mail: Mail, outcome: Outcome) -> None:
        self._remove(mail)
        if not mail.sender:
            self.outcomes.append((mail, outcome))
        if mail.correlation or mail.id:
            answer = _answer(mail.correlation, outcome)
            if mail.correlation:
                self.batch.post(mail.sender, answer, mail.cause, mail.to)
            if mail.id:
                tables.remember_answer(self.batch.txn, mail.id, answer, self.batch.now)

    def _remove(self, mail: Mail) -> None:
        if self._unwritten.pop(mail.seq, None) is None or mail.attempts:
            self._handled.append(mail.seq)
        if mail.attempts:
            self._mailboxes.unblock(mail)


def _ordering_key(message: Record) -> str:
    try:
        return str(message.ordering_key())
    except Exception:  # One message's bug must not stop every actor.
        log.exception("%s has no ordering key", type(message).__name__)
        return ""


def _answer(correlation: str, outcome: Outcome) -> Answer:
    if isinstance(outcome, ArknodeError):
        return Answer(correlation, problem=Problem.of(outcome))
    answer = Answer(correlation, outcome)
    try:
        encode(answer, MAX_MESSAGE)
    except CodecError as error:  # The turn stands; only its reply cannot travel.
        return Answer(correlation, problem=Problem.of(error))
    return answer
