"""The mirror, as the node last found it. Its disk is not touched, since that may hang."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.mirror import MIRROR, is_on, trouble

_OFF_SECONDS = 7 * 86_400
"""A mirror that has been off for longer is taken to be given up."""


def alerts(subject: Subject) -> Iterator[Alert]:
    if (state := MIRROR.get(subject.view)) is None:
        return
    if not is_on(subject.view, state):
        if subject.now < state.at + _OFF_SECONDS:
            yield Alert(
                Level.NOTICE,
                "mirror_off",
                f"the mirror at {state.path} is stale, as the last start did not name it: set "
                "`mirror` in arknode.toml, which every command reads, and start the node again",
            )
    elif problem := trouble(state, subject.now):
        if state.waits:
            yield Alert(Level.CRITICAL, problem.code, f"payments wait, as {problem.message}")
        else:
            yield Alert(Level.WARNING, problem.code, problem.message)
    elif state.same_disk:
        yield Alert(
            Level.NOTICE,
            "mirror_same_disk",
            f"the mirror at {state.path} would be lost with the wallet, whose disk it is on: "
            "name a directory on another",
        )
