"""A running node's mirror: journalling each commit, and holding payments back until it has them.

The mirror's disk is touched only by one worker. If that hangs, nothing else does.
"""

from __future__ import annotations

import contextlib
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path

from arknode.actors.flow import Flows
from arknode.actors.rules.mirroring import Stake, behind
from arknode.actors.runtime.outbox import Executor, Outbox
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Batch
from arknode.adapters import keyfile
from arknode.home import config
from arknode.home.key_file import key_file
from arknode.home.layout import Directory
from arknode.messages.errors import ArknodeError, InvalidInput, RateLimited
from arknode.messages.frozen import replace
from arknode.messages.mirror import MirrorState
from arknode.messages.runtime import Job, Lane, Problem
from arknode.storage import mirror
from arknode.storage.mirror_writer import MirrorWriter, Progress
from arknode.storage.store import Store
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

log = logging.getLogger("arknode.mirror")

RETRY = backoff(0.5, 15)
FORFEIT_SHARE = 1 / 12
"""Of a session, a forfeit waits this much for the mirror. arkd may leave it only a seventh."""
CLOSE_SECONDS = 3.0
"""How long closing waits for one pass. The journal keeps the rest for the next start."""
NOTE_SECONDS = 0.2
"""How long good news waits for a commit to join, before it is given one of its own."""


@dataclass(frozen=True, slots=True)
class MirrorSettings:
    path: Path
    waits: bool = False

    @classmethod
    def of(cls, wallet: Path, path: Directory, waits: bool) -> MirrorSettings | None:
        """Without touching the path, whose disk may hang."""
        if not os.fspath(path):
            if waits:
                raise InvalidInput("payments cannot wait for a mirror when none is named")
            return None
        absolute = Path(os.path.abspath(os.path.expanduser(path)))
        if absolute.is_relative_to(os.path.abspath(wallet)):
            raise InvalidInput(f"a mirror belongs on another disk, and {path} is in the wallet")
        return cls(absolute, waits)


@dataclass(frozen=True, slots=True)
class _Held:
    job: Job
    stake: Stake
    version: int
    patience: float
    """It waits only while the mirror is less far behind than this."""


class Mirroring:
    """The dispatcher's `Follower`."""

    def __init__(
        self, wallet: Path, store: Store, settings: MirrorSettings, flows: Flows, run: Executor
    ) -> None:
        files, keys = {config.FILE: (wallet / config.FILE).read_bytes()}, wallet / key_file(wallet)
        self.writer = MirrorWriter(store, settings.path, files, keys, keyfile.is_sound)
        self._settings, self._flows, self._run = settings, flows, run
        self._stored = self._known = MirrorState("")
        """The state as last committed; and that, with what the worker has reported since."""
        self._closing: tuple[MirrorState, list[_Held]] = self._known, []
        self._held: list[_Held] = []
        self._results: deque[Progress | Problem] = deque()
        self._reported = threading.Event()
        self._pass_began: float | None = None
        self._unfinished = False
        self._failures, self._retry_at, self._note_at = 0, 0.0, 0.0
        self._now = 0.0

    def attach(self, outbox: Outbox, wake: Callable[[], None]) -> None:
        self._outbox, self._wake = outbox, wake

    def before_commit(self, batch: Batch, keys: Set[bytes], starting: bool) -> None:
        txn, state, settings = batch.txn, self._known, self._settings
        if starting:
            mark, run = len(txn.undo), batch.rng.randbytes(16).hex()
            state = mirror.begin_run(txn, str(settings.path), settings.waits, run, batch.now)
            keys = {*keys, *(key for key, _ in txn.undo[mark:])}
        state = mirror.save(txn, state, keys, batch.now)
        jobs = batch.jobs if settings.waits else ()
        stakes = ((job, flow.stake(txn, job)) for job in jobs for flow in self._flows)
        held = [_Held(job, it, state.version, _patience(txn, it)) for job, it in stakes if it]
        self._closing = state, held

    def after_commit(self, batch: Batch) -> None:
        self._known, held = self._closing
        self._stored = self._known
        if held:
            taken = {each.job.seq for each in held}
            batch.jobs[:] = [job for job in batch.jobs if job.seq not in taken]
            self._held += held
        self.poll(batch.now)

    def poll(self, now: float) -> bool:
        worked = self._keep_writing(now)
        held, self._held = self._held, []
        for each in held:
            if each.version <= self._known.held and not self._known.problem:
                self._outbox.resume(each.job, now)
            elif not (self._known.problem or mirror.is_late(self._known, now, each.patience)):
                self._held.append(each)
            elif each.stake is Stake.FORFEIT:
                self._outbox.resume(each.job, now)
            else:
                self._turn_back(each.job, now)
        return worked or len(held) > len(self._held)

    def next_deadline(self) -> float | None:
        if self._results:
            return 0.0
        times = [mirror.late_at(self._known, each.patience) for each in self._held]
        if self._wants_pass():
            times.append(self._retry_at)
        if self._known != self._stored:
            times.append(self._note_at)
        return min(times, default=None)

    def finish(self, wait_for_worker: Callable[[], bool] | None = None) -> None:
        """Once nothing commits any more, give the mirror the rest, unless it fails or hangs."""
        wait = wait_for_worker or (lambda: self._reported.wait(CLOSE_SECONDS))
        self._retry_at = 0.0
        self._keep_writing(self._now)
        while self._pass_began is not None and (self._results or wait()):
            self._keep_writing(self._now)
        if self._known != self._stored:
            with contextlib.suppress(ArknodeError), self.writer.store.write() as txn:
                if mirror.is_on(txn, self._known):  # Or another node has taken the store over.
                    mirror.save(txn, self._known, (), self._now)

    def _wants_pass(self) -> bool:
        state = self._known
        has_work = self._unfinished or state.held < state.version or state.problem is not None
        return has_work and self._pass_began is None

    def _keep_writing(self, now: float) -> bool:
        if now < self._now:  # The clock has stepped back.
            self._retry_at = self._note_at = 0.0
            self._pass_began = self._pass_began and min(self._pass_began, now)
        self._now, worked = now, bool(self._results)
        if worked:
            self._take(self._results.popleft(), now)
        if self._wants_pass() and now >= self._retry_at:
            self._pass_began, worked = now, True
            self._reported.clear()
            self._run(Lane.MIRROR, self._pass)
        return worked

    def _pass(self) -> None:
        try:
            result: Progress | Problem = self.writer.catch_up()
        except Exception as error:
            if not isinstance(error, ArknodeError):
                log.exception("the mirror's worker crashed")
            result = Problem.of(error)
        self._results.append(result)
        self._reported.set()
        self._wake()

    def _take(self, result: Progress | Problem, now: float) -> None:
        state, began, self._pass_began = self._known, self._pass_began or now, None
        if isinstance(result, Problem):
            if result != state.problem:
                log.warning("%s", result.message)
            self._failures += 1
            self._retry_at = now + RETRY.delay(self._failures)
            self._known = replace(state, problem=result)
        else:
            self._failures, self._unfinished = 0, result.unfinished
            state = replace(state, problem=None, size=result.size, same_disk=result.same_disk)
            if result.held:
                since = began if result.held < state.version else 0.0
                state = replace(state, held=result.held, behind_since=since)
            self._known = state
        is_news = mirror.trouble(self._known, now) != mirror.trouble(self._stored, now)
        self._note_at = now if is_news else now + NOTE_SECONDS

    def _turn_back(self, job: Job, now: float) -> None:
        cause = mirror.trouble(self._known, now)
        assert cause, "a payment is turned back only by a mirror in trouble"
        problem = behind(cause)
        self._outbox.turn_back(job, RateLimited(problem.message, problem.code, problem.retry_after))


def _patience(view: View, stake: Stake) -> float:
    if stake is not Stake.FORFEIT:
        return mirror.LATE_SECONDS
    return min(mirror.LATE_SECONDS, max(1, TERMS.need(view).session_seconds * FORFEIT_SHARE))
