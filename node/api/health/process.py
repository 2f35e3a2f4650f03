"""The node's process and its disk."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.meta import META

LOW_DISK_BYTES = 128 << 20
_IDLE = "payments go unnoticed and coins are not refreshed"
MENDED_SECONDS = 7 * 86_400


def alerts(subject: Subject) -> Iterator[Alert]:
    link, pulse = subject.link, subject.pulse
    inside = link.inside()
    trouble = pulse.trouble if pulse else ""
    if inside:
        trouble = inside[0].problem.message if inside[0].problem else ""
    if damage := link.store.damage():
        yield Alert(Level.CRITICAL, damage.code, damage.message)
    elif trouble:
        text = f"{trouble}. Make room on the disk or mend it, and the node goes on by itself"
        yield Alert(Level.CRITICAL, "disk_failing", text)
    mended_at = META.get(subject.view, "mended_at")
    if mended_at and subject.now - mended_at < MENDED_SECONDS:
        text = "a bit flipped in the store and was mended, so this disk or memory may be failing"
        remedy = "run `arknode backup` to another disk. This warning ends after a week"
        yield Alert(Level.WARNING, "store_mended", f"{text}: {remedy}")
    if pulse is None:
        why = inside[0].closed_because if inside else ""
        text = f"{why or 'no node is running'}, so {_IDLE}: start one with `arknode run`"
        yield Alert(Level.CRITICAL, "not_running", text)
    elif pulse.is_frozen:
        yield Alert(Level.CRITICAL, "frozen", f"{_IDLE}, as {pulse.complaint}")
    try:
        if (free := shutil.disk_usage(link.store.path).free) < LOW_DISK_BYTES:
            text = f"only {free >> 20} MiB are free for the store: make room on its disk"
            yield Alert(Level.WARNING if free >> 20 else Level.CRITICAL, "disk_low", text)
    except OSError as error:
        text = f"cannot look at {link.store.path}: {error.strerror}; mount its disk again"
        yield Alert(Level.CRITICAL, "disk_failing", text)
