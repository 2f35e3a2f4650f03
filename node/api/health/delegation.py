"""A delegate that cannot be counted on, and coins that it does not cover."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.api.health.alert import Alert, Level, Subject
from arknode.storage.delegation import delegating


def alerts(subject: Subject) -> Iterator[Alert]:
    state = delegating(subject.view)
    meanwhile = "keep the node running, or choose another with `arknode delegate use`"
    if problem := state.problem:
        remedy = f"; {meanwhile}" if problem.code == "delegate_unreachable" else ""
        yield Alert(Level.WARNING, problem.code, problem.message + remedy)
    elif state.missed:
        yield Alert(Level.WARNING, "delegate_missed", f"{state.missed.message}; {meanwhile}")
    elif state.delegate and state.left_out:
        text = f"some coins are not delegated: {state.left_out.message}"
        remedy = "the node tries again, and `arknode delegate status` says when it must next run"
        yield Alert(Level.NOTICE, "not_delegated", f"{text}; {remedy}")
