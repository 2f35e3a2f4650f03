"""A campaign's results file: one line of JSON for each run, with the code and schedule it had."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from arknode.api.views import Json
from arknode.messages.errors import InvalidInput, Refused
from arknode.sim.coverage import Transition
from arknode.sim.run import Tally
from arknode.sim.schedule import Schedule
from arknode.sim.simulate import Outcome
from arknode.sim.violation import Violation

_START = b'{"code": "'
_LAYERS = ("protocol", "messages", "storage", "actors", "adapters", "devnet", "sim")
_COUNTS = tuple(each.name for each in fields(Tally))


@cache
def code_digest() -> str:
    """Of arknode's source files, wherever they are installed."""
    sources = {}
    for package in ("arknode", *(f"arknode.{layer}" for layer in _LAYERS)):
        root = Path(importlib.import_module(package).__path__[0])
        for file in filter(Path.exists, root.rglob("*.py")):
            name = ".".join((package, *file.relative_to(root).parts))
            sources[name] = hashlib.sha256(file.read_text("utf-8").encode()).hexdigest()
    return _digest(sources)


def schedule_digest(schedule: Schedule) -> str:
    """It covers every option that decides a run."""
    return _digest(schedule.as_json())


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def line_of(outcome: Outcome) -> str:
    schedule, violation = outcome.schedule, outcome.violation
    counts = {name: getattr(outcome.tally, name) for name in _COUNTS}
    counts["transitions"] = {edge_name(edge): n for edge, n in outcome.tally.transitions.items()}
    line = {
        "code": code_digest(),
        "schedule": schedule_digest(schedule),
        "seed": schedule.seed,
        "operations": schedule.operations,
        "like": schedule.like,
        "violation": violation and {"invariant": violation.invariant, "message": violation.message},
        "digest": outcome.digest,
        "cpu_seconds": round(outcome.cpu_seconds, 3),
        "steps_taken": outcome.steps_taken,
        "counts": counts,
        "dumps": outcome.dumps,
    }
    return json.dumps(line) + "\n"


def outcome_of(line: Json, schedule: Schedule) -> Outcome:
    counts: dict[str, Any] = {name: Counter(line["counts"][name]) for name in _COUNTS}
    counts["transitions"] = Counter({_edge(name): n for name, n in counts["transitions"].items()})
    violation = Violation(**line["violation"]) if line["violation"] else None
    parts = line["steps_taken"], violation, line["dumps"], line["cpu_seconds"]
    return Outcome(schedule, line["digest"], Tally(**counts), *parts)


def edge_name(edge: Transition) -> str:
    return "{}: {} -> {}".format(*edge)


def _edge(name: str) -> Transition:
    kind, _, states = name.partition(": ")
    old, _, new = states.partition(" -> ")
    return kind, old, new


class Results:
    """Lines are only added, so those of other code or options stay for their own campaigns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._translated(), contextlib.ExitStack() as stack:
            self._file = stack.enter_context(path.open("a+b"))
            stack.enter_context(FileLock(f"{path}.lock", blocking=False))
            self._resources = stack.pop_all()

    def close(self) -> None:
        with self._translated():
            self._resources.close()

    def read(self) -> Iterator[Json]:
        """To its end, before any `add`: that drops a last line which a crash cut short."""
        with self._translated():
            self._file.seek(0)
            for number, text in enumerate(self._file, 1):
                begun = text.rstrip(b"\0")[: len(_START)]  # A power cut can leave zeros.
                if not text.endswith(b"\n") and _START.startswith(begun):
                    self._file.truncate(self._file.tell() - len(text))
                    return
                yield self._parsed(number, text)

    def add(self, outcome: Outcome) -> None:
        with self._translated():
            self._file.write(line_of(outcome).encode())
            self._file.flush()

    def _parsed(self, number: int, text: bytes) -> Json:
        with contextlib.suppress(ValueError):
            if text.startswith(_START) and "schedule" in (line := json.loads(text)):
                return dict(line)
        raise InvalidInput(f"line {number} of {self._path} is not the result of a run")

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise Refused(f"another campaign is writing to {self._path}") from None
        except OSError as error:
            raise InvalidInput(f"cannot keep results in {self._path}: {error.strerror}") from None
