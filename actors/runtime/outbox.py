"""Running effects after their commit, and turning what they give back into mail."""

from __future__ import annotations

import heapq
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from arknode.actors.runtime import retry
from arknode.actors.runtime.absent import is_absent
from arknode.actors.runtime.turn import Batch, NoHandler
from arknode.messages.codec import MAX_MESSAGE, CodecError, Record, UnknownTag, decode, encode
from arknode.messages.errors import Unreachable
from arknode.messages.runtime import Effect, EffectFailed, Flight, Job, Lane, Problem, Retry
from arknode.storage import runtime as tables
from arknode.storage.txn import ordinal

log = logging.getLogger("arknode.runtime")

WORKERS = "workers"
PATIENCE = 60
"""Seconds of "slow down" that an effect with few tries waits out, before its actor is told."""

Emit = Callable[[Record], None]
"""Mails the actor that asked for an effect; a stream may call it long after the effect returned."""
Handler = Callable[[Any, Emit], Record | None]
Executor = Callable[[Lane, Callable[[], None]], None]


@dataclass(slots=True, eq=False)
class Report:
    """News of an effect, on its way back to the dispatcher."""

    job: Job
    message: Record | None = None
    body: bytes = b""
    """The worker encodes the message, so that what cannot be stored fails there, not a commit."""
    error: Exception | None = None
    final: bool = True


class Outbox:
    def __init__(
        self,
        handlers: Mapping[type[Effect], Handler],
        executor: Executor,
        report: Callable[[Report], None],
    ) -> None:
        self.handlers, self._executor, self._report = handlers, executor, report
        self._waiting: list[tuple[float, int, Job]] = []
        self.running: dict[int, Job] = {}

    @property
    def next_retry(self) -> float | None:
        return self._waiting[0][0] if self._waiting else None

    def recover(self, batch: Batch) -> None:
        """Run every stored effect again, at once. One of an absent actor stays where it is."""
        for key in tables.FLIGHTS.keys(batch.txn):
            tables.FLIGHTS.delete(batch.txn, key)
        for key, data in tables.OUTBOX.raw(batch.txn):
            try:
                job = decode(data, Job)
            except CodecError as error:
                level = logging.INFO if isinstance(error, UnknownTag) else logging.ERROR
                log.log(level, "effect %s stays in the outbox: %s", key, error)
                continue
            if not is_absent(batch, job.origin):
                batch.jobs.append(replace(job, not_before=0.0))

    def release(self, batch: Batch, settled: list[Report]) -> None:
        """Call after the sync."""
        for report in settled:
            if report.final:
                self.running.pop(report.job.seq, None)
        for job in batch.jobs:
            heapq.heappush(self._waiting, (job.not_before, job.seq, job))
        self.launch_due(batch.now)

    def resume(self, job: Job, now: float) -> None:
        """Take back a job that was held. If it is a retry, it still keeps its wait."""
        heapq.heappush(self._waiting, (job.not_before, job.seq, job))
        self.launch_due(now)

    def launch_due(self, now: float) -> bool:
        launched = False
        while self._waiting and self._waiting[0][0] <= now:
            self.launch(heapq.heappop(self._waiting)[2])
            launched = True
        return launched

    def launch(self, job: Job) -> None:
        self.running[job.seq] = job
        self._executor(job.effect.LANE, partial(self._run, job))

    def turn_back(self, job: Job, error: Exception) -> None:
        """Fail an effect without running it."""
        self._report(Report(job, error=error))

    def settle(self, batch: Batch, report: Report) -> None:
        """Clear the outbox entry and queue its result, in one transaction."""
        job, message, error = report.job, report.message, report.error
        stored = report.final and not job.effect.LIVE
        if stored and not tables.OUTBOX.delete(batch.txn, ordinal(job.seq)):
            return  # A result that came twice.
        if report.final and not stored:
            tables.FLIGHTS.delete(batch.txn, ordinal(job.seq))
        if error is not None:
            problem = Problem.of(error)
            if isinstance(error, Unreachable) and (again := _retried(job, problem, batch.now)):
                job = again
                if stored:
                    tables.OUTBOX.put(batch.txn, ordinal(job.seq), job)
                else:
                    tables.FLIGHTS.put(batch.txn, ordinal(job.seq), Flight.of(job))
                batch.jobs.append(job)
                return
            message = EffectFailed(job.effect, problem)
        if message is not None:
            batch.post(job.origin, message, job.cause, WORKERS, report.body)

    def _run(self, job: Job) -> None:
        def emit(message: Record) -> None:
            self._report(Report(job, message, encode(message, MAX_MESSAGE), final=False))

        try:
            if type(job.effect) not in self.handlers:  # Stored by a start that had one.
                raise NoHandler(type(job.effect))
            result = self.handlers[type(job.effect)](job.effect, emit)
            body = b"" if result is None else encode(result, MAX_MESSAGE)
        except Exception as error:
            planned = isinstance(getattr(error, "code", None), str)
            level = logging.INFO if planned else logging.ERROR
            log.log(level, "%s: %s", type(job.effect).__name__, error, exc_info=not planned)
            self._report(Report(job, error=error))
        else:
            self._report(Report(job, result, body))


def _retried(job: Job, problem: Problem, now: float) -> Job | None:
    kind, attempts = job.effect.RETRY, job.attempts + 1
    if problem.retry_after and kind is not Retry.ONCE:
        due = now + problem.retry_after
        waits = kind is Retry.FOREVER or job.since <= due <= job.since + PATIENCE
        return replace(job, not_before=due, last_problem=problem) if waits else None
    if retry.EFFECTS[kind].gives_up(attempts):
        return None
    due = now + retry.EFFECTS[kind].delay(attempts)
    return replace(job, attempts=attempts, not_before=due, last_problem=problem)
