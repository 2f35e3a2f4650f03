"""How each webhook stands, and the file beside the store that holds its URL and its secret."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from arknode.messages.actions import Event
from arknode.messages.runtime import Problem
from arknode.messages.webhooks import LAGGING, NO_SECRET, WEBHOOK, Webhook, WebhookPhase
from arknode.storage.actions import EVENTS
from arknode.storage.runtime import STATES
from arknode.storage.txn import View, ordinal

LAG_SECONDS = 60


def endpoint_file(store: Path, id: str) -> Path:
    """No backup or mirror has it, so a copy of a wallet never posts to the original's endpoints."""
    return store.parent / "webhooks" / f"{id}.json"


def webhooks(view: View) -> Iterator[tuple[str, Webhook]]:
    for address, state in STATES.items(view, f"{WEBHOOK}/"):
        if isinstance(state, Webhook):
            yield address.partition("/")[2], state


def next_event(view: View, cursor: int) -> Event | None:
    return next((event for _, event in EVENTS.items(view, start=ordinal(cursor + 1))), None)


def lag(view: View, hook: Webhook, now: float) -> float:
    """Seconds for which its oldest undelivered event has waited."""
    event = next_event(view, hook.cursor)
    return max(0.0, now - event.at) if event else 0.0


def webhook_troubles(view: View, now: float) -> Iterator[tuple[str, Problem]]:
    """For each that is stopped or behind: its address, and the cause with the remedy."""
    for name, hook in webhooks(view):
        retry, cause = f"`arknode webhook retry {name}`", hook.problem
        if cause and hook.phase is WebhookPhase.STOPPED:
            code, remedy = cause.code, f"once it takes events again, run {retry}"
            if code == NO_SECRET:
                remedy = f"run `arknode webhook remove {name}`, and add it --after {hook.cursor}"
            text = f"webhook {name} has stopped, as {cause.message}: {remedy}"
        elif (seconds := lag(view, hook, now)) >= LAG_SECONDS:
            code, text = LAGGING, f"webhook {name} is {seconds:.0f} s behind"
            if cause:
                text += f", as {cause.message}: mend its endpoint, then wait or run {retry}"
            else:
                text += ": keep a node running, and it catches up"
        else:
            continue
        yield f"{WEBHOOK}/{name}", Problem(code, text)
