"""Processes that play schedules, so that a run which hangs or dies takes no other with it.

Only text goes in and out, and nothing of the node is imported: a cluster's workers load this.
"""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

READY = "ready\n"
HUNG, DIED = "hung", "died"
_FRAME = re.compile(r'File ".*?([^/\\]+)", line (\d+) in')


class Lost(Exception):
    """A run gave no outcome. The arguments are `HUNG` or `DIED`, and what is known of it."""


class CannotPlay(Exception):
    """No process gets as far as a first run, so no seed is to blame."""


class Player:
    """One process, which `arknode.sim.player` runs."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="arknode-player-")
        self._log = Path(self._scratch.name) / "stderr"
        self._is_ready = False
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "arknode.sim.player", self._scratch.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                start_new_session=True,  # Ctrl-C must not look like the death of a run.
            )

    def play(self, schedule: str, timeout: float) -> str:
        pipe_in, pipe_out = self.process.stdin, self.process.stdout
        assert pipe_in and pipe_out
        if not self._is_ready and pipe_out.readline() != READY:
            raise CannotPlay(self._last_words().strip().rpartition("\n")[2] or self._ending())
        self._is_ready = True
        self._log.write_bytes(b"")
        with contextlib.suppress(OSError):  # It is dead, as the empty answer will show.
            pipe_in.write(f"{timeout} {schedule}\n")
            pipe_in.flush()
        if (outcome := pipe_out.readline()).endswith("\n"):
            return outcome
        _, *stack = re.split(r"^(Timeout|Fatal Python)", self._last_words(), flags=re.M)
        places = " < ".join(map(":".join, _FRAME.findall("".join(stack))[:3]))
        where = f", at {places}" if places else ""
        if "Timeout" in stack:
            raise Lost(HUNG, f"the run had not ended after {timeout:g} s{where}")
        raise Lost(DIED, self._ending() + where)

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError), self.process:  # Waits, and closes the pipes.
            pass
        self._scratch.cleanup()

    def _last_words(self) -> str:
        self.process.wait()
        return self._log.read_text(encoding="utf-8", errors="replace")

    def _ending(self) -> str:
        status = self.process.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"its process {how}"


class Players:
    """As many as there are threads that call `play` at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Player] = []
        self._busy: set[Player] = set()
        self._is_closed = False

    def play(self, schedule: str, timeout: float) -> str:
        with self._lock:
            if self._is_closed:
                raise CannotPlay("the campaign has ended")
            player = self._idle.pop() if self._idle else Player()
            self._busy.add(player)
        outcome = ""
        try:
            return (outcome := player.play(schedule, timeout))
        finally:
            with self._lock:
                self._busy.remove(player)
                if outcome and not self._is_closed:
                    self._idle.append(player)
                else:
                    player.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for player in self._busy:
                player.process.kill()
            while self._idle:
                self._idle.pop().close()


_of_campaign: dict[str, Players] = {}


def play_for(schedule: str, timeout: float, campaign: str) -> str:
    """A cluster's task. The processes are the campaign's own, as the next may bring new code."""
    return _of_campaign.setdefault(campaign, Players()).play(schedule, timeout)


def dismiss(campaign: str) -> None:
    """It stays listed, so that a task which starts late makes no new process."""
    _of_campaign.setdefault(campaign, Players()).close()
