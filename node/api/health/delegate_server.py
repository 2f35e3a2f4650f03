"""Requests that this wallet took as a delegate, and is not serving."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.runtime import STATES


def alerts(subject: Subject) -> Iterator[Alert]:
    if not STATES.has(subject.view, "ark.delegate"):
        return  # Few wallets are delegates, and the others need not load the records.
    from arknode.storage.delegate_server import delegate_state, open_count

    state, count = delegate_state(subject.view), open_count(subject.view)
    if state and count and not state.serving:
        message = f"requests to renew other people's coins are waiting here ({count:,})"
        remedy = "run `arknode delegate serve` in place of `arknode run`"
        yield Alert(Level.WARNING, "delegate_not_serving", f"{message}: {remedy}")
