"""The offboard extension: paying on chain at once, against forfeits bound to that payment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arknode.devnet.chain import Rejected
from arknode.devnet.errors import DevnetError
from arknode.devnet.operator import offboard_checks as checks
from arknode.devnet.operator.context import Context, Routes, Service
from arknode.devnet.operator.errors import Code, Status, refusing
from arknode.devnet.operator.feeds import News
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.fraud import accept_forfeit, give_up
from arknode.devnet.operator.records import Offboard
from arknode.protocol import offboard, schnorr
from arknode.protocol.offboard import Order
from arknode.protocol.onchain import Draft
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.script import p2tr
from arknode.protocol.tx import Tx

SESSION_SECONDS = 30
QUOTE_SECONDS = 15 * 60


@dataclass(frozen=True, slots=True)
class _Session:
    order: Order
    draft: Draft
    connector_secret: bytes
    ends_at: float


class Offboards(Service):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sessions: dict[str, _Session] = {}
        self._quoted: dict[float, float] = {}  # Each rate, and when it was last given out.

    def routes(self) -> Routes:
        return {
            f"POST {offboard.PREFIX}/prepare": self._prepare,
            f"POST {offboard.PREFIX}/finish": self._finish,
        }

    def advertisement(self) -> Json:
        if not self.context.settings.offboard:
            return {}
        fees = self.context.settings.offboard_fees
        terms = {
            "feeRate": repr(self._quote()),
            "baseFee": str(fees.base),
            "fixedVbytes": fees.fixed_vbytes,
            "brackets": [{"blocks": each.blocks, "ppm": each.ppm} for each in fees.brackets],
        }
        return {offboard.PREFIX: terms}

    def tick(self) -> None:
        for txid, session in list(self._sessions.items()):
            if session.ends_at <= self.context.now():
                self._end(txid)

    def next_deadline(self) -> float | None:
        return min((session.ends_at for session in self._sessions.values()), default=None)

    def reset(self) -> None:
        self._sessions.clear()
        self._quoted.clear()

    def publish_withheld(self, txid: str) -> None:
        """Broadcast an offboard that `faults.withhold_offboard` denied, and spend its VTXOs."""
        records = self.context.records
        kept = records.offboards.get(txid)
        if kept is None or records.set_aside.get(kept.tx.inputs[0].outpoint) != txid:
            raise DevnetError(f"the operator holds no withheld offboard {txid}")
        for txin in kept.tx.inputs:
            records.set_aside.discard(txin.outpoint)
        self._settle(kept)

    def _quote(self) -> float:
        now, rate = self.context.now(), float(max(1, self.context.chain.fee_rate))
        recent = {old: at for old, at in self._quoted.items() if now - at <= QUOTE_SECONDS}
        self._quoted = recent | {rate: now}
        return rate

    def _begin_call(self) -> None:
        if not self.context.settings.offboard:
            raise Status.NOT_FOUND("Not Found")
        self.tick()

    def _prepare(self, call: Call) -> Json:
        self._begin_call()
        context, order = self.context, checks.read_order(call.fields)
        proofs = call.fields.children("proofs")
        if held := next((each for each in order.inputs if each in context.holds), None):
            session = next((s for s in self._sessions.values() if s.order == order), None)
            if session is None:
                raise Code.OFFBOARD_INPUTS_LOCKED(f"{held} is in use", vtxo_outpoint=held)
            checks.check_proofs(context, order, proofs)
        else:
            rate = self._quote()
            checks.check_order(context, order, proofs, self._quoted)
            session = self._open(order, max(rate, order.rate))
        tx = session.draft.tx
        named = [connector.outpoint for connector in offboard.connectors(tx, len(order.inputs))]
        if context.faults.unrelated_connector:
            named = [Outpoint.of(tx.inputs[0].outpoint.txid, each.vout) for each in named]
        return {"offboardTx": tx.hex(), "connectors": named}

    def _open(self, order: Order, rate: float) -> _Session:
        context, secret = self.context, self.context.keys.new_secret()
        output = replace(order.output, amount=order.output.amount - context.faults.short_output)
        script = p2tr(schnorr.xonly_key(secret))
        outputs = offboard.leading_outputs(output, script, len(order.inputs))
        with refusing(Code.OFFBOARD_UNAVAILABLE, "the operator cannot fund it"):
            draft = context.wallet.fund(outputs, rate=rate)
        session = _Session(order, draft, secret, context.now() + SESSION_SECONDS)
        self._sessions[draft.tx.txid] = session
        context.holds.take(draft.tx.txid, (*order.inputs, *(c.outpoint for c in draft.coins)))
        return session

    def _end(self, txid: str) -> _Session:
        self.context.holds.release(txid)
        return self._sessions.pop(txid)

    def _finish(self, call: Call) -> Json:
        self._begin_call()
        context, txid = self.context, call.fields.text("txid", "missing txid")
        done = context.records.offboards.get(txid)
        if done and context.now() < done.replay_until:
            return self._signed_reply(done.tx)
        unknown = Code.OFFBOARD_UNKNOWN_SESSION("no offboard with that txid is pending")
        if txid not in self._sessions:
            raise unknown
        done = self._sign(self._end(txid), call.fields.texts("signedForfeitTxs"))
        if context.faults.withhold_offboard:
            context.records.offboards.put(txid, replace(done, replay_until=0))
            for txin in done.tx.inputs:
                context.records.set_aside.put(txin.outpoint, txid)
            raise unknown
        self._settle(done)
        return self._signed_reply(done.tx)

    def _sign(self, session: _Session, texts: Sequence[str]) -> Offboard:
        context, unsigned = self.context, session.draft.tx
        inputs = offboard.sort_inputs(session.order.inputs)
        if len(texts) != len(inputs):
            raise Code.OFFBOARD_INVALID_FORFEITS(f"{len(texts)} forfeits for {len(inputs)} inputs")
        value = sum(checks.spendable(context, outpoint).amount for outpoint in inputs)
        connectors, forfeits = offboard.connectors(unsigned, len(inputs)), {}
        for at, connector, text in zip(inputs, connectors, texts, strict=True):
            with refusing(Code.OFFBOARD_INVALID_FORFEITS, f"the forfeit of {at}"):
                psbt = Psbt.from_base64(text)
                forfeits[at] = accept_forfeit(context, psbt, at, connector, unsigned.txid)
        tx = context.wallet.sign(session.draft)
        try:
            context.chain.test_accept(tx)
        except Rejected:
            raise Code.OFFBOARD_UNAVAILABLE("the mempool would not take the offboard") from None
        context.keys.keep_connector(session.connector_secret)
        return Offboard(tx, forfeits, value - session.order.output.amount, session.ends_at)

    def _settle(self, done: Offboard) -> None:
        context, tx = self.context, done.tx
        split = offboard.fan_out(tx, len(done.forfeits))
        links = [Psbt.of(split, tx.outputs[1:2])] if split else []
        context.records.offboards.put(tx.txid, done)
        spent = give_up(context, done.forfeits, tx.txid, links)
        context.wallet.publish(tx)
        context.feeds.announce(News("commitmentTx", tx.txid, tx.hex(), spent=spent))

    def _signed_reply(self, tx: Tx) -> Json:
        bare = self.context.faults.unsigned_offboard
        return {"signedOffboardTx": tx.serialize(witness=not bare).hex()}
