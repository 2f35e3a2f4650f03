"""Handing one piece of mail to its actor, and what follows a reply, a refusal or a crash."""

from __future__ import annotations

import logging

from arknode.actors.runtime import retry
from arknode.actors.runtime.mailboxes import Mailboxes
from arknode.actors.runtime.supervision import count_crash
from arknode.actors.runtime.turn import Batch, Letter
from arknode.messages.codec import CodecError, Record, decode, encode
from arknode.messages.errors import ActorFailed, ArknodeError, Refused
from arknode.messages.runtime import Answer, DeadLetter, Mail, Problem, Seen
from arknode.storage import runtime as tables
from arknode.storage.migrations import META
from arknode.storage.txn import TxnError, ordinal

log = logging.getLogger("arknode.runtime")

Outcome = Record | ArknodeError | None
_MAIL = tables.MAIL.prefix


class Delivery:
    """The mail of one batch. Mail both sent and handled within it is never written at all."""

    def __init__(self, batch: Batch, mailboxes: Mailboxes) -> None:
        self.batch = batch
        self._mailboxes = mailboxes
        self._unwritten: dict[int, Mail] = {}
        self._first_seq = batch.seq
        self.outcomes: list[tuple[Mail, Outcome]] = []
        """For mail from outside the store, whose sender may be waiting."""

    def collect(self) -> None:
        """Queue what the last turn sent, and count what crashed in it."""
        batch = self.batch
        while batch.crashes:
            count_crash(batch, *batch.crashes.pop(0))
        for letter in batch.letters:
            self._unwritten[letter[0].seq] = letter[0]
            self._mailboxes.add(letter)
        batch.letters.clear()
        batch.txn.undo.clear()

    def handle(self, letter: Letter) -> None:
        mail, message = letter
        batch = self.batch
        try:
            message = message or decode(mail.body, Record)
        except CodecError as error:
            return self._bury(mail, error.message)
        if (mail.attempts or self._mailboxes.holding) and self._mailboxes.hold(
            (mail, message), message.ordering_key(), batch.now
        ):
            return None
        if mail.timer and not self._claim_timer(mail):
            return self._remove(mail)
        try:
            reply = batch.run(mail.to, message, mail.cause, mail.sender)
        except Refused as refusal:
            log.debug("%s refused %s: %s", mail.to, type(message).__name__, refusal)
            self._finish(mail, refusal)
        except TxnError:
            raise
        except Exception as error:
            self._retry_later(mail, message, error)
        else:
            self._finish(mail, reply)
        return self.collect()

    def close(self) -> None:
        """Write the mail that is still waiting."""
        self.collect()
        put = self.batch.txn.put
        for seq, mail in self._unwritten.items():
            put(b"%b%016x" % (_MAIL, seq), encode(mail))
        if self.batch.seq != self._first_seq:
            META.put(self.batch.txn, "seq", self.batch.seq)

    def _claim_timer(self, mail: Mail) -> bool:
        """False if the timer was set again or cancelled since it fired."""
        key = f"{mail.to} {mail.timer}"
        timer = tables.TIMERS.get(self.batch.txn, key)
        if timer is None:
            return mail.attempts > 0  # Claimed by its first, failed attempt.
        return timer.seq == mail.seq and tables.TIMERS.delete(self.batch.txn, key)

    def _retry_later(self, mail: Mail, message: Record, error: Exception) -> None:
        mail.attempts += 1
        if retry.FAILED_MAIL.gives_up(mail.attempts):
            return self._bury(mail, Problem.of(error).message)
        mail.not_before = self.batch.now + retry.FAILED_MAIL.delay(mail.attempts)
        self._unwritten[mail.seq] = mail
        self._mailboxes.hold((mail, message), message.ordering_key(), self.batch.now)
        return None

    def _bury(self, mail: Mail, reason: str) -> None:
        log.error("mail %d to %s is a dead letter: %s", mail.seq, mail.to, reason)
        tables.DEAD.put(self.batch.txn, ordinal(mail.seq), DeadLetter(mail, reason, self.batch.now))
        self._finish(mail, ActorFailed(f"{mail.to} could not handle the request: {reason}"))
        self.collect()

    def _finish(self, mail: Mail, outcome: Outcome) -> None:
        self._remove(mail)
        if not mail.sender:
            self.outcomes.append((mail, outcome))
        if mail.correlation or mail.id:
            answer = _answer(mail.correlation, outcome)
            if mail.correlation:
                self.batch.post(mail.sender, answer, mail.cause, mail.to)
            if mail.id and tables.SEEN.has(self.batch.txn, mail.id):
                tables.SEEN.put(self.batch.txn, mail.id, Seen(answer))

    def _remove(self, mail: Mail) -> None:
        if self._unwritten.pop(mail.seq, None) is None or mail.attempts:
            self.batch.txn.delete(b"%b%016x" % (_MAIL, mail.seq))


def _answer(correlation: str, outcome: Outcome) -> Answer:
    if isinstance(outcome, ArknodeError):
        return Answer(correlation, problem=Problem.of(outcome))
    answer = Answer(correlation, outcome)
    try:
        encode(answer)
    except CodecError as error:  # The turn stands; only its reply cannot travel.
        return Answer(correlation, problem=Problem.of(error))
    return answer
