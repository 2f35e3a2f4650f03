"""What keeps the wallet from spending, or from knowing all that it owns."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.backup import COPY, blind_spots, stale_problem
from arknode.storage.balance import scan_problem
from arknode.storage.scanner import halt_problem

_RESTORED_SECONDS = 7 * 86_400


def alerts(subject: Subject) -> Iterator[Alert]:
    view, now = subject.view, subject.now
    stale, copy = stale_problem(view), COPY.get(view)
    for problem in filter(None, (halt_problem(view), stale)):
        yield Alert(Level.CRITICAL, problem.code, problem.message)
    if not stale and (incomplete := scan_problem(view)):
        text = f"{incomplete}; the balance may be too low until `arknode restore` has finished"
        yield Alert(Level.WARNING, "scan_incomplete", text)
    if copy and not stale and now < copy.reconciled_at + _RESTORED_SECONDS:
        yield Alert(
            Level.NOTICE, "restored", f"{blind_spots(copy).message}. This notice ends after a week"
        )
