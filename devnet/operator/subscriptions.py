"""Script subscriptions, the stream of all transactions, and every stream's heartbeat."""

from __future__ import annotations

from arknode.devnet.operator.context import Routes, Service
from arknode.devnet.operator.errors import Code, Status
from arknode.devnet.operator.fields import Call, Fields, Json
from arknode.devnet.operator.paging import parse_script
from arknode.devnet.operator.streams import Listener
from arknode.devnet.wire import Stream

GRACE_SECONDS = 60


class Subscriptions(Service):
    def routes(self) -> Routes:
        return {
            "POST /v1/indexer/script/subscribe": self._subscribe,
            "POST /v1/indexer/script/unsubscribe": self._unsubscribe,
            "GET /v1/indexer/script/subscription/*": self._stream,
            "GET /v1/indexer/subscription": self._stream,
            "POST /v1/indexer/subscription/update": self._update,
            "GET /v1/txs": self._all_txs,
        }

    def tick(self) -> None:
        if self.context.faults.forget_subscriptions:
            self.context.feeds.scripts.forget()
        for hub in self.context.feeds.hubs:
            hub.beat()

    def next_deadline(self) -> float | None:
        beats = (hub.next_beat() for hub in self.context.feeds.hubs)
        return min((beat for beat in beats if beat is not None), default=None)

    def _listener(self, listener_id: str) -> Listener:
        listener = self.context.feeds.scripts.get(listener_id)
        if listener is None or self.context.faults.forget_subscriptions:
            raise Code.SUBSCRIPTION_NOT_FOUND(f"subscription {listener_id} not found")
        return listener

    def _subscribe(self, call: Call) -> Json:
        scripts = _scripts(call.fields, "scripts", "missing scripts")
        if listener_id := call.fields.text("subscriptionId"):
            listener = self._listener(listener_id)
        else:
            listener = self.context.feeds.scripts.create(self.context.new_id(), (), GRACE_SECONDS)
        listener.add(scripts)
        return {"subscriptionId": listener.id}

    def _unsubscribe(self, call: Call) -> Json:
        listener = self._listener(call.fields.text("subscriptionId", "missing subscription id"))
        if scripts := call.fields.texts("scripts"):
            listener.remove(scripts)
        else:
            self.context.feeds.scripts.drop(listener)
        return {}

    def _stream(self, call: Call) -> Stream:
        hub = self.context.feeds.scripts
        if listener_id := call.path[0] if call.path else call.fields.text("subscriptionId"):
            return hub.attach(self._listener(listener_id))
        listener = hub.create(self.context.new_id(), _scripts(_script_filter(call), "add"))
        stream = hub.attach(listener)
        hub.send([listener], "subscriptionStarted", {"subscriptionId": listener.id})
        return stream

    def _update(self, call: Call) -> Json:
        listener = self._listener(call.fields.text("subscriptionId", "missing subscription id"))
        if "filter" not in call.fields:
            raise Status.INVALID_ARGUMENT("missing filter")
        change = _script_filter(call)
        added, removed = _scripts(change, "add"), _scripts(change, "remove")
        if "scripts" in call.fields.child("filter") and not (added or removed):
            listener.topics.clear()
        listener.add(added)
        listener.remove(removed)
        return {}

    def _all_txs(self, call: Call) -> Stream:
        hub = self.context.feeds.txs
        return hub.attach(hub.create(self.context.new_id()))


def _scripts(fields: Fields, name: str, missing: str = "") -> list[str]:
    return [parse_script(text).hex() for text in fields.texts(name, missing)]


def _script_filter(call: Call) -> Fields:
    if call.fields.child("filter").texts("expressions"):
        raise Status.UNIMPLEMENTED("this operator filters by script only")
    return call.fields.child("filter").child("scripts")
