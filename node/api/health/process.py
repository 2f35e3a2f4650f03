"""The node's process and its disk."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.meta import META

LOW_DISK_BYTES = 128 << 20
MENDED_SECONDS = 7 * 86_400


def alerts(subject: Subject) -> Iterator[Alert]:
    link = subject.link
    inside, mended_at = link.inside(), META.get(subject.view, "mended_at")
    if damage := link.store.damage():
        yield Alert(Level.CRITICAL, damage.code, damage.message)
    elif inside and (problem := inside[0].problem):
        yield Alert(Level.CRITICAL, "disk_failing", problem.message)
    if mended_at and subject.now - mended_at < MENDED_SECONDS:
        text = "a bit flipped in the store and was mended, so this disk or memory may be failing"
        yield Alert(Level.WARNING, "store_mended", f"{text}: run `arknode backup` to another disk")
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
