"""One webhook: it posts the event after its cursor, and no other until that one is accepted."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import Rank
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import EventCame
from arknode.messages.codec import Record
from arknode.messages.errors import InvalidInput, NotFound, Refused
from arknode.messages.runtime import EffectFailed, Problem
from arknode.messages.webhooks import (
    GONE,
    NO_SECRET,
    WEBHOOK,
    AddWebhook,
    DeliverEvent,
    EventDelivered,
    RemoveWebhook,
    RetryWebhook,
    Webhook,
)
from arknode.messages.webhooks import WebhookPhase as Phase
from arknode.storage.actions import EVENTS
from arknode.storage.runtime import STATES
from arknode.storage.webhooks import next_event

MAX_WEBHOOKS = 16
MAX_WAIT = 3600
RETRY = backoff(5, MAX_WAIT, factor=3)
_TIMER = "retry"


class WebhookActor(DurableActor):
    kind = WEBHOOK
    rank = Rank.KEEPER

    @classmethod
    def label(cls, state: Record | None) -> str:
        return state.phase.value if isinstance(state, Webhook) else "-"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        turn.cause = ""  # A delivery is no step of the operation that it tells of.
        hook = turn.state_as(Webhook)
        match message:
            case AddWebhook():
                _send_next(turn, _added(turn, message))
            case RemoveWebhook() | RetryWebhook() if hook is None:
                raise NotFound(f"no webhook is called {turn.key}")
            case RemoveWebhook():
                turn.retire()
                return hook
            case RetryWebhook() if hook and hook.phase is not Phase.SENDING:
                turn.cancel_timer(_TIMER)
                _send_next(turn, hook)
            case EventCame() if hook and hook.phase is Phase.CURRENT:
                _send_next(turn, hook)
            case EventDelivered(id, cursor) if hook and hook.id == id:
                _send_next(turn, Webhook(id, hook.origin, cursor))
            case EffectFailed(DeliverEvent(id), problem) if hook and hook.id == id:
                _back_off(turn, hook, problem)
            case RetryWebhook() | EventCame() | EventDelivered() | EffectFailed():
                pass  # It is at work already, or this was for one that has been removed.
            case _:
                raise Unexpected(message)
        return None


def _added(turn: Turn, request: AddWebhook) -> Webhook:
    if turn.state:
        raise Refused(f"a webhook called {turn.key} exists: remove it first", "name_taken")
    if STATES.count(turn.txn, f"{WEBHOOK}/") >= MAX_WEBHOOKS:
        raise Refused(f"a wallet has at most {MAX_WEBHOOKS} webhooks", "too_many")
    newest = next((event.cursor for _, event in EVENTS.items(turn.txn, reverse=True)), 0)
    if request.after is not None and not 0 <= request.after <= newest:
        raise InvalidInput(f"the cursors of this wallet's events run from 0 to {newest}")
    return Webhook(request.id, request.origin, newest if request.after is None else request.after)


def _send_next(turn: Turn, hook: Webhook) -> None:
    if event := next_event(turn.txn, hook.cursor):
        turn.effect(DeliverEvent(hook.id, event.cursor))
    else:
        ledger.notify_at_event(turn)
    turn.become(replace(hook, phase=Phase.SENDING if event else Phase.CURRENT))


def _back_off(turn: Turn, hook: Webhook, problem: Problem) -> None:
    attempts, stops = hook.attempts + 1, problem.code in (GONE, NO_SECRET)
    if not stops:
        wait = max(RETRY.delay(attempts), min(problem.retry_after, MAX_WAIT))
        turn.set_timer(_TIMER, wait, RetryWebhook())
    phase = Phase.STOPPED if stops else Phase.RETRYING
    turn.become(replace(hook, phase=phase, attempts=attempts, problem=problem))
