"""The signer, where the keys are outside the node."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from arknode.api.health.alert import SAMPLE, Alert, Level, Subject
from arknode.messages.signing import SIGNING, SignerState
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.runtime import STATES


def alerts(subject: Subject) -> Iterator[Alert]:
    view = subject.view
    if not isinstance(state := STATES.get(view, SIGNING), SignerState):
        return
    actions = (ACTIONS.need(view, id) for id in islice(OPEN.keys(view), SAMPLE))
    parked = ((action, action.problem) for action in actions if action.parked and action.problem)
    waits = {problem.code: (action, problem) for action, problem in parked if problem.is_signers}
    held = waits.pop("awaiting_approval", None)
    if problem := state.problem or next((problem for _, problem in waits.values()), None):
        text = f"{problem.message}. Until it serves, payments wait and no coin is refreshed"
        yield Alert(Level.CRITICAL, problem.code, f"{text}: check `arknode signer serve`")
    if held:
        action, problem = held
        text = f"{action.kind} {action.id} waits, as {problem.message}"
        yield Alert(Level.WARNING, "awaiting_approval", text)
