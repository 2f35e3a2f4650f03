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
from typing import Any, cast

from arknode.actors.books.passes import progress_of
from arknode.engine.link import Link, Predicate
from arknode.engine.socket_client import SocketClient
from arknode.home.layout import read_store
from arknode.messages.exit import EXIT
from arknode.messages.fraud import FRAUD
from arknode.messages.progress import Ticket
from arknode.messages.scanner import SCANNER, LookNow
from arknode.sim.violation import Violation
from arknode.sim.wallet import SimNode
from arknode.storage.txn import View

PROGRAM = (sys.executable, "-m", "arknode")
_START_SECONDS, _STOP_SECONDS, _STALL_SECONDS = 120, 330, 300
_MOST_LOOKS = 30
"""Time moves on under a node that is still busy after these, as it does in the simulator."""
_CRASH = re.compile(
    r"^(?:(?:ERROR|CRITICAL):.*|Exception in thread .*|Exception ignored .*)\n"
    r"(Traceback .*\n(?: .*\n)+.*)",
    re.MULTILINE,
)


class Child(Link):
    """Signals go only to the process that it started, and only until that has been waited for."""

    def __init__(self, directory: Path, program: Sequence[str]) -> None:
        client = SocketClient(directory)
        super().__init__(directory, read_store(directory, client.hold), client)
        self.log = directory.with_suffix(".log")
        self._command = [*program, "--dir", str(directory), "run"]
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()
        self._looks = self._wanted_look = 0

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

    def restart(self) -> None:
        """One that is starting already goes on."""
        self.start()
        self.await_start()

    def poll_chain(self) -> None:
        """As its timer would. That is also how it learns that the devnet's clock has jumped."""
        ticket = self.ask(SCANNER, LookNow())
        assert isinstance(ticket, Ticket)
        self._wanted_look = ticket.number

    def await_rest(self, is_quiet: Predicate) -> None:
        """Until that poll has worked, and nothing is left to do. Its own polls are the clock."""

        def is_done(view: View) -> bool:
            looks = progress_of(view, SCANNER)
            self._looks = looks.finished
            has_looked = looks.finished >= self._wanted_look and not looks.problem
            is_busy = any(progress_of(view, actor).busy for actor in (FRAUD, EXIT))
            return has_looked and not is_busy and is_quiet(view)

        self.holds(is_done)
        first, seen, since = self._looks, self._looks, time.monotonic()
        while self._looks < first + _MOST_LOOKS and not self.wait(is_done, 1):
            self.check()
            if self._looks != seen:
                seen, since = self._looks, time.monotonic()
            elif time.monotonic() > since + _STALL_SECONDS:
                raise Violation("liveness", f"{self.directory.name} has stopped reading the chain")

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


class RealNode(SimNode):
    """What the plays call a node, over the socket of a real one."""

    def __init__(self, child: Child) -> None:
        super().__init__(cast(Any, child))
        self.child = child

    def await_rest(self) -> None:
        self.child.await_rest(self._is_quiet)
