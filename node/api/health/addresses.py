"""Whether the words alone would still find every payment."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.addresses import gap_advice, needed_gap


def alerts(subject: Subject) -> Iterator[Alert]:
    if (gap := needed_gap(subject.view)) > subject.policy.noted_gap:
        message = f"{gap_advice(gap)}, then set noted_gap = {gap} under [policy]"
        yield Alert(Level.WARNING, "restore_gap", message)
