"""The node's process and its disk."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject

LOW_DISK_BYTES = 128 << 20


def alerts(subject: Subject) -> Iterator[Alert]:
    link = subject.link
    if (inside := link.inside()) and (problem := inside[0].problem):
        yield Alert(Level.CRITICAL, "disk_failing", problem.message)
    if not subject.running:
        text = "no node is running, so payments go unnoticed and coins are not refreshed"
        yield Alert(Level.CRITICAL if inside else Level.WARNING, "not_running", text)
    try:
        if (free := shutil.disk_usage(link.store.path).free) < LOW_DISK_BYTES:
            text = f"only {free >> 20} MiB are free for the store"
            yield Alert(Level.WARNING if free >> 20 else Level.CRITICAL, "disk_low", text)
    except OSError as error:
        text = f"cannot look at {link.store.path}: {error.strerror}"
        yield Alert(Level.CRITICAL, "disk_failing", text)
