"""What webhooks bring to a node."""

from __future__ import annotations

import json
import time
from functools import partial

from arknode.actors.effects.environment import Environment
from arknode.actors.flow import Flow
from arknode.actors.runtime.outbox import Emit
from arknode.actors.webhooks.actor import WebhookActor
from arknode.actors.webhooks.port import Endpoints
from arknode.messages.webhooks import DeliverEvent, EventDelivered
from arknode.storage.actions import EVENTS
from arknode.storage.txn import ordinal
from arknode.storage.webhooks import endpoint_file


def _deliver(env: Environment, effect: DeliverEvent, emit: Emit) -> EventDelivered:
    with env.store.read() as view:
        event = EVENTS.need(view, ordinal(effect.cursor))
    happened = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event.at))
    body = json.dumps({"type": event.kind, "timestamp": happened, "data": event.as_json()})
    file, message_id = endpoint_file(env.store.path, effect.id), f"msg_{effect.id}_{event.cursor}"
    env.service(Endpoints).deliver(file, message_id, body.encode())
    return EventDelivered(effect.id, effect.cursor)


FLOW = Flow(
    actors=lambda policy: [WebhookActor()],
    handlers=lambda env: {DeliverEvent: partial(_deliver, env)},
)
