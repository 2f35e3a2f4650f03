"""The queue of intents, and the calls that fill, read and empty it."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.devnet.operator.admission import admit, price
from arknode.devnet.operator.context import Context, Routes, Service
from arknode.devnet.operator.errors import Code
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.proofs import Proof
from arknode.devnet.operator.records import Intent
from arknode.protocol.intent import IntentKind
from arknode.protocol.outpoint import Outpoint


@dataclass(frozen=True, slots=True)
class Waiting:
    intent: Intent
    since: float
    absent: bool  # It was offered a batch and did not answer.


class Intents(Service):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.queue: dict[str, Waiting] = {}
        self._by_input: dict[Outpoint, Intent] = {}

    def routes(self) -> Routes:
        return {
            "POST /v1/batch/registerIntent": self._register,
            "POST /v1/batch/estimateFee": self._estimate,
            "POST /v1/batch/deleteIntent": self._delete,
            "POST /v1/intent": self._get,
            "GET /v1/intent": self._get,
        }

    def reset(self) -> None:
        self.queue.clear()
        self._by_input.clear()

    def take(self, count: int) -> list[Intent]:
        """Move the oldest out of the queue. Those whose coins are gone vanish without a word."""
        taken = []
        for waiting in list(self.queue.values())[:count]:
            self._remove(waiting.intent)
            if self._is_fundable(waiting.intent):
                taken.append(waiting.intent)
            else:
                self.context.holds.release(waiting.intent.id)
        return taken

    def requeue(self, intent: Intent) -> None:
        if self._duplicate(intent) is None:
            self._add(intent, absent=True)
        else:
            self.context.holds.release(intent.id)

    def _is_fundable(self, intent: Intent) -> bool:
        chain, vtxos = self.context.chain, self.context.records.vtxos
        deposits = [deposit.outpoint for deposit in intent.deposits]
        return all(chain.coin(each) and not chain.outspend(each) for each in deposits) and not any(
            vtxos[each].spent or (vtxos[each].unrolled and each not in deposits)
            for each in intent.vtxos
        )

    def _duplicate(self, intent: Intent) -> Outpoint | None:
        return next((each for each in intent.inputs if each in self._by_input), None)

    def _add(self, intent: Intent, *, absent: bool) -> None:
        self.queue[intent.id] = Waiting(intent, self.context.now(), absent)
        self._by_input.update(dict.fromkeys(intent.inputs, intent))
        self.context.holds.take(intent.id, intent.vtxos, exclusive=False)

    def _remove(self, intent: Intent) -> None:
        del self.queue[intent.id]
        for outpoint in intent.inputs:
            del self._by_input[outpoint]

    def _register(self, call: Call) -> Json:
        context = self.context
        intent = admit(context, Proof.read(context, call.fields, IntentKind.REGISTER))
        if (outpoint := self._duplicate(intent)) is not None:
            raise Code.INTERNAL_ERROR(
                "failed to push intent: "
                f"duplicated input, {outpoint} already registered by another intent"
            )
        if not context.faults.drop_intents:
            self._add(intent, absent=False)
        if context.faults.error_after_register:
            raise Code.INTERNAL_ERROR("something went wrong")
        return {"intentId": intent.id}

    def _estimate(self, call: Call) -> Json:
        proof = Proof.read(self.context, call.fields, IntentKind.ESTIMATE_FEE)
        return {"fee": str(price(self.context, proof, estimate=True))}

    def _matches(self, call: Call, kind: IntentKind) -> list[Intent]:
        """As in arkd, only a VTXO finds an intent: one with deposits alone is out of reach."""
        proof = Proof.read(self.context, call.fields, kind)
        proof.verify(self.context)
        vtxos = (each for each in proof.outpoints if each in self.context.records.vtxos)
        found = filter(None, map(self._by_input.get, vtxos))
        return list({intent.id: intent for intent in found}.values())

    def _delete(self, call: Call) -> Json:
        if not (matches := self._matches(call, IntentKind.DELETE)):
            raise Code.INVALID_INTENT_PROOF("no matching intents found for intent proof")
        for intent in matches:
            self._remove(intent)
            self.context.holds.release(intent.id)
        return {}

    def _get(self, call: Call) -> Json:
        if "txid" not in call.fields:
            found = self._matches(call, IntentKind.GET_INTENT)
            return {"intent": None, "intents": [_shown(intent) for intent in found]}
        if (settled := self.context.records.intents.get(call.fields.text("txid"))) is None:
            raise Code.INTENT_NOT_FOUND("intent not found")
        return {"intent": _shown(settled), "intents": [_shown(settled)]}


def _shown(intent: Intent) -> Json:
    return {"proof": intent.proof, "message": intent.message}
