"""Webhooks that are stopped or behind."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.webhooks import webhook_troubles


def alerts(subject: Subject) -> Iterator[Alert]:
    for _, problem in webhook_troubles(subject.view, subject.now):
        yield Alert(Level.WARNING, problem.code, problem.message)
