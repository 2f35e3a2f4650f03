"""When a batch starts, and the calls by which clients take part in it."""

from __future__ import annotations

from arknode.devnet.operator.context import Context, Routes, Service
from arknode.devnet.operator.errors import Code, Status, refusing
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.intents import Intents
from arknode.devnet.operator.session import Session
from arknode.devnet.operator.signing import Shares, TreeSigning
from arknode.devnet.wire import Stream
from arknode.protocol.encoding import from_hex


class Batches(Service):
    def __init__(self, context: Context, intents: Intents) -> None:
        super().__init__(context)
        self._intents = intents
        self._session: Session | None = None
        self._heard_since = context.now()

    def routes(self) -> Routes:
        return {
            "GET /v1/batch/events": self._events,
            "POST /v1/batch/updateTopics": self._update_topics,
            "POST /v1/batch/ack": self._ack,
            "POST /v1/batch/tree/submitNonces": self._nonces,
            "POST /v1/batch/tree/submitSignatures": self._signatures,
            "POST /v1/batch/submitForfeitTxs": self._forfeits,
        }

    def tick(self) -> None:
        context = self.context
        while (due := self.next_deadline()) is not None and due <= context.now():
            if self._session is not None:
                self._session.advance()
                if self._session.done:
                    self._session = None
            elif selected := self._intents.take(context.settings.max_intents):
                self._session = Session(context, selected, self._intents.requeue)

    def next_deadline(self) -> float | None:
        if self._session is not None:
            return self._session.deadline
        wanted, schedule = self._wanted_start(), self.context.settings.schedule
        if wanted is None or schedule is None:
            return wanted
        return max(wanted, schedule.window(max(wanted, self.context.now()))[0])

    def _wanted_start(self) -> float | None:
        settings, queue = self.context.settings, self._intents.queue.values()
        if fresh := [waiting.since for waiting in queue if not waiting.absent]:
            enough = len(fresh) >= settings.min_intents
            return fresh[0] + (0 if enough else settings.gather_seconds)
        if not queue or not self.context.feeds.batches.listeners():
            return None  # Nobody could hear of the batch, so an orphaned intent costs nothing.
        # arkd's registration window, in which an absent owner can delete its intent.
        since = max(self._heard_since, *(waiting.since for waiting in queue))
        return since + settings.session_seconds / 6

    def reset(self) -> None:
        if self._session is not None:
            self._session.fail("the operator stopped")
        self._session = None

    def _events(self, call: Call) -> Stream:
        hub = self.context.feeds.batches
        if not hub.listeners():
            self._heard_since = self.context.now()
        listener = hub.create(self.context.new_id(), call.fields.texts("topics"))
        stream = hub.attach(listener)
        hub.send([listener], "streamStarted", {"id": listener.id})
        return stream

    def _update_topics(self, call: Call) -> Json:
        fields = call.fields
        stream_id = fields.text("streamId", "missing stream id")
        added, removed = (fields.child("modify").texts(n) for n in ("addTopics", "removeTopics"))
        if "overwrite" not in fields and not (added or removed):
            raise Status.INVALID_ARGUMENT("missing topics")
        if (listener := self.context.feeds.batches.get(stream_id)) is None:
            raise Status.NOT_FOUND(f"subscription {stream_id} not found")
        if "overwrite" in fields:
            topics = fields.child("overwrite").texts("topics")
            listener.topics.clear()
            listener.add(topics)
        listener.add(added)
        listener.remove(removed)
        return {"topicsAdded": added, "topicsRemoved": removed, "allTopics": list(listener.topics)}

    def _ack(self, call: Call) -> Json:
        intent_id = call.fields.text("intentId", "missing intent id")
        if self._session is None:
            raise Code.CONFIRMATION_SESSION_NOT_STARTED("confirmation session not started")
        if intent_id not in self._session.acks:
            raise Code.INTERNAL_ERROR("failed to confirm intent: intent hash not found")
        self._session.acks[intent_id] = True
        return {}

    def _shares(self, call: Call, name: str, size: int) -> tuple[TreeSigning, bytes, Shares]:
        batch_id, session = call.fields.text("batchId", "missing batch id"), self._session
        with refusing(Status.INVALID_ARGUMENT):
            key = from_hex(call.fields.text("pubkey"), "the cosigner pubkey", 33)
            shares = {t: from_hex(v, name, size) for t, v in call.fields.text_map(name).items()}
        if not shares:
            raise Status.INVALID_ARGUMENT(f"missing {name}")
        if session is None or session.id != batch_id or session.signing is None:
            raise Code.INTERNAL_ERROR(f'signing session not found for round "{batch_id}"')
        if key not in session.signing.duties:
            raise Code.INTERNAL_ERROR(f'cosigner {key.hex()} not found for round "{batch_id}"')
        return session.signing, key, shares

    def _nonces(self, call: Call) -> Json:
        signing, key, nonces = self._shares(call, "treeNonces", 66)
        if not signing.nonces_are_fixed:
            signing.nonces[key] = nonces
        return {}

    def _signatures(self, call: Call) -> Json:
        signing, key, partials = self._shares(call, "treeSignatures", 32)
        signing.partials[key] = partials
        return {}

    def _forfeits(self, call: Call) -> Json:
        forfeits = call.fields.texts("signedForfeitTxs")
        commitment = call.fields.text("signedCommitmentTx")
        if not forfeits and not commitment:
            raise Status.INVALID_ARGUMENT("either forfeit txs or commitment tx must be set")
        if self._session is None or (collection := self._session.collection) is None:
            code = Code.INVALID_FORFEIT_TXS if forfeits else Code.INVALID_BOARDING_INPUT_SIG
            raise code("no batch is collecting signatures")
        collection.add_forfeits(forfeits)
        if commitment:
            collection.add_deposit_signatures(commitment)
        return {}
