"""A wallet's mirror: how it stands, checking it, and beginning it again."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from arknode.api.guard import guarded
from arknode.engine.link import Link
from arknode.home import config, files
from arknode.home.layout import Directory
from arknode.messages.errors import Refused, StoreError, Timeout
from arknode.messages.mirror import MirrorState
from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem
from arknode.storage import mirror
from arknode.storage.files import sync_directory
from arknode.storage.mirror_log import LOG, Head, LogReader
from arknode.storage.mirror_writer import foreign, naming_errors
from arknode.storage.txn import View


@dataclass(frozen=True, slots=True)
class MirrorStatus(AsJson):
    """As the node last found it."""

    path: str
    on: bool
    """The node's latest start had it."""
    waits: bool
    """Payments wait for it."""
    current: bool
    """It holds every commit."""
    lag: float
    """Seconds since the first commit that it may lack."""
    size: int
    problem: Problem | None


@dataclass(frozen=True, slots=True)
class MirrorCopy(AsJson):
    """What a mirror's file holds."""

    path: str
    taken_at: int
    """When the last commit that can be restored from it was made."""
    size: int
    waited: bool
    """Payments waited for it then."""
    damaged: bool
    """More follows that commit, and cannot be read."""

    @classmethod
    def of(cls, path: Path, head: Head, reader: LogReader) -> MirrorCopy:
        return cls(str(path), int(head.at), reader.size, head.waits, reader.damaged)


class Mirror:
    """`node.mirror`."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def status(self) -> MirrorStatus | None:
        """None if the wallet never had a mirror. It reads only the store, so it cannot hang."""
        with self._link.store.read() as view:
            if (state := mirror.MIRROR.get(view)) is None:
                return None
            on, now = mirror.is_on(view, state), self._link.now(view)
        problem = mirror.trouble(state, now) if on else None
        current = on and state.held == state.version and not problem
        lag = mirror.lag(state, now) if on else now - (state.behind_since or state.at)
        return MirrorStatus(state.path, on, state.waits, current, lag, state.size, problem)

    @guarded
    def wait(self, timeout: float | None = None) -> None:
        """Return once the mirror holds all that has happened so far, such as a receipt."""
        with self._link.store.read() as view:
            wanted = _running(view)
        if not self._link.wait(lambda view: _running(view).held >= wanted.version, timeout):
            status = self.status()
            why = f": {status.problem.message}" if status and status.problem else ""
            raise Timeout(f"the mirror is still behind{why}")

    @guarded
    def verify(self, path: Directory | None = None) -> MirrorCopy:
        """Read the whole mirror. Raises `StoreError` if any of it is damaged, or is another's."""
        directory = self._directory(path)
        with naming_errors(directory), (directory / LOG).open("rb") as file:
            reader, head = LogReader(file), None
            for frame in reader.frames():
                head = frame.head
        if head and head.wallet != self._wallet():
            raise foreign(directory)
        if not reader.size:
            raise StoreError(f"no node has written to {directory} yet", "mirror_missing")
        if reader.damaged or not (head and head.base):
            message = f"the mirror at {directory} is damaged: `arknode mirror reset` begins another"
            raise StoreError(message, "mirror_damaged")
        return MirrorCopy.of(directory, head, reader)

    @guarded
    def reset(self, path: Directory | None = None) -> Path | None:
        """Have the node write its mirror afresh. Gives the name under which any old one is kept."""
        directory, kept = self._directory(path), None
        if not os.path.isdir(directory.parent):
            raise Refused(f"{directory.parent} does not exist: mount its disk", "mirror_missing")
        with naming_errors(directory):
            directory.mkdir(mode=0o700, exist_ok=True)
            log = directory / LOG
            if log.exists() and log.stat().st_size:
                if _owner(log) not in (None, self._wallet()):
                    raise foreign(directory)
                names = (directory / f"set-aside-{n}.log" for n in itertools.count(1))
                kept = log.rename(next(name for name in names if not name.exists()))
            if not log.exists():
                files.create_private(log, b"")  # An empty one tells the node that it may begin.
            sync_directory(directory)
        return kept

    def _directory(self, path: Directory | None) -> Path:
        status = self.status()
        if path is None and not (status and status.on and self._link.is_running()):
            path = config.load(self._link.directory).mirror
        if not (path := path or (status.path if status else "")):
            raise _no_mirror()
        return Path(path).expanduser().absolute()

    def _wallet(self) -> bytes:
        with self._link.store.read() as view:
            return mirror.wallet_id(view)


def _running(view: View) -> MirrorState:
    state = mirror.MIRROR.get(view)
    if state is None or not mirror.is_on(view, state):
        raise _no_mirror()
    return state


def _no_mirror() -> Refused:
    return Refused("this wallet keeps no mirror: set `mirror` in arknode.toml", "no_mirror")


def _owner(log: Path) -> bytes | None:
    with log.open("rb") as file:
        try:
            last = LogReader(file).last()
        except StoreError:
            return None
    return last.head.wallet if last else None
