"""`arknode run` in a process of its own, and the link through which a user calls it."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from arknode.engine.link import Link
from arknode.engine.socket_client import SocketClient
from arknode.home.layout import read_store
from arknode.sim.violation import Violation

PROGRAM = (sys.executable, "-m", "arknode")
PATIENCE = 3.0
"""Seconds that a user waits for a call while faults go on."""
_START_SECONDS, _STOP_SECONDS = 120, 330
_CRASH = re.compile(
    r"^(?:(?:ERROR|CRITICAL):.*|Exception in thread .*|Exception ignored .*)\n"
    r"(Traceback .*\n(?: .*\n)+.*)",
    re.MULTILINE,
)


class Child(Link):
    """Signals go only to the process that it started, and only until that has been waited for."""

    timeout: float | None = PATIENCE

    def __init__(self, directory: Path, program: Sequence[str]) -> None:
        client = SocketClient(directory)
        super().__init__(directory, read_store(directory, client.hold), client)
        self.log = directory.with_suffix(".log")
        self._command = [*program, "--dir", str(directory), "run"]
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()

    @property
    def alive(self) -> bool:
        """A paused node looks alive to its callers."""
        return self._process is not None and self.is_running()

    def start(self) -> None:
        """It does not wait, so a fault may strike while the node starts."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ARKNODE_")}
        with self._lock, self.log.open("ab") as log:
            self._process = self._process or subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment | {"ARKNODE_DEBUG": "1"},
                start_new_session=True,
            )

    def await_start(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.alive:
            self.check()
            if time.monotonic() > deadline:
                raise Violation("liveness", f"{self.directory.name} does not start")
            time.sleep(0.05)

    def signal(self, number: signal.Signals) -> None:
        with self._lock:
            if self._process:
                self._process.send_signal(number)

    def kill(self) -> None:
        with self._lock:
            if process := self._process:
                process.kill()
                if (
                    process.wait() == -signal.SIGKILL
                ):  # Else it died by itself, as `check` will say.
                    self._process = None

    def stop(self) -> None:
        """In good order, as a service manager asks."""
        with self._lock:
            process, self._process = self._process, None
        if process:
            try:
                process.terminate()
                self._check_status(process.wait(_STOP_SECONDS) or None)
            except subprocess.TimeoutExpired:
                raise Violation("liveness", f"{self.directory.name} does not stop") from None
            finally:
                process.kill()

    def check(self) -> None:
        with self._lock:
            self._check_status(self._process.poll() if self._process else None)

    def check_log(self) -> None:
        """The runtime survives an exception in an actor, an effect or a thread, and logs it."""
        if found := _CRASH.search(self.log.read_text(errors="replace")):
            first, *_, last = found[0].splitlines()
            raise Violation("crash", f"{self.directory.name}: {first}: {last}")

    def _check_status(self, status: int | None) -> None:
        if status is not None:
            said = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise Violation("crash", f"{self.directory.name} exited with {status}: {said}")
