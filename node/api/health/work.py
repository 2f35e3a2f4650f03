"""Operations and messages that do not get on."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from arknode.api.health.alert import SAMPLE, Alert, Level, Subject
from arknode.messages.wallet import WALLET
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.receiver import INCOMING
from arknode.storage.runtime import DEAD


def alerts(subject: Subject) -> Iterator[Alert]:
    view = subject.view
    if dead := DEAD.count(view):
        text = f"{dead} message(s) could not be handled: read why with `arknode dead-letters`"
        remedy = "then retry each with its --retry SEQ, or forget it with --drop SEQ"
        yield Alert(Level.WARNING, "dead_letters", f"{text}, {remedy}")
    postponed: Alert | None = None
    for id in islice(OPEN.keys(view), SAMPLE):
        action = ACTIONS.need(view, id)
        if action.parked and action.problem and not action.problem.is_signers:
            text = f"{action.kind} {id} waits for {action.parked}: {action.problem.message}"
            if action.owner == WALLET and action.not_before:
                text += f". It goes on by itself; `arknode cancel {id}` ends it"
                postponed = postponed or Alert(Level.NOTICE, "operation_postponed", text)
                continue
            remedy = f"It goes on once that is mended; `arknode trace {id}` shows each try"
            yield Alert(Level.WARNING, "operation_stuck", f"{text}. {remedy}")
            break
    if postponed:
        yield postponed
    for claim in islice(INCOMING.values(view), SAMPLE):
        if claim.is_stuck and claim.problem:
            text = f"{claim.vtxo.outpoint} is not verified: {claim.problem.message}"
            yield Alert(Level.WARNING, "unverified", f"{text}. `arknode sync` checks again")
            break
