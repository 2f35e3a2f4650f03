"""Webhooks: events posted to a host's server, in order. No record here holds a secret or a path."""

from __future__ import annotations

import enum

from arknode.messages.codec import Record, record
from arknode.messages.runtime import Effect, Lane, Problem, Retry

WEBHOOK = "ark.webhook"
"""Each lives at `ark.webhook/NAME`."""
GONE, NO_SECRET, LAGGING = "webhook_gone", "webhook_secret_missing", "webhook_lagging"


class WebhookPhase(enum.StrEnum):
    CURRENT = "current"
    SENDING = "sending"
    RETRYING = "retrying"
    STOPPED = "stopped"


@record("ark.webhook.state")
class Webhook(Record):
    id: str
    """Names the file with its URL and its secret."""
    origin: str
    cursor: int
    """Of the last event that its endpoint accepted."""
    phase: WebhookPhase = WebhookPhase.CURRENT
    attempts: int = 0
    """Failed ones, at the next event."""
    problem: Problem | None = None


@record("ark.webhook.add")
class AddWebhook(Record):
    id: str
    origin: str
    after: int | None
    """None for the events that are yet to come."""


@record("ark.webhook.remove")
class RemoveWebhook(Record):
    pass


@record("ark.webhook.retry")
class RetryWebhook(Record):
    pass


@record("ark.webhook.deliver")
class DeliverEvent(Effect):
    """The actor counts the tries, since it keeps the order."""

    LANE = Lane.WEBHOOK
    RETRY = Retry.ONCE

    id: str
    cursor: int


@record("ark.webhook.delivered")
class EventDelivered(Record):
    id: str
    cursor: int
