"""Reading and verifying the proofs of ownership that several calls carry."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.errors import Code, Status, refusing
from arknode.devnet.operator.fields import Fields
from arknode.protocol.closure import Closure
from arknode.protocol.condition import check_condition
from arknode.protocol.intent import IntentKind, IntentMessage, verify_proof
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut


@dataclass(frozen=True, slots=True)
class Proof:
    psbt: Psbt
    message: IntentMessage

    @staticmethod
    def read(context: Context, fields: Fields, kind: IntentKind) -> Proof:
        """Parse the request's `intent`, and check its times."""
        if "intent" not in fields:
            raise Status.INVALID_ARGUMENT("missing intent")
        intent = fields.child("intent")
        with refusing(Status.INVALID_ARGUMENT, "failed to parse intent proof tx"):
            psbt = Psbt.from_base64(intent.text("proof", "missing intent proof"))
        with refusing(Status.INVALID_ARGUMENT, "invalid intent message"):
            message = IntentMessage.decode(intent.text("message", "missing intent message"))
        if message.kind is not kind:
            raise Status.INVALID_ARGUMENT(f"invalid intent message type: {message.kind}")
        if len(psbt.inputs) < 2:
            raise Code.INVALID_INTENT_PSBT("proof misses inputs")
        times = {"valid_at": message.valid_at, "expire_at": message.expire_at}
        with refusing(Code.INVALID_INTENT_TIMERANGE, "", **times, now=int(context.now())):
            message.check_time(context.now())
        return Proof(psbt, message)

    @property
    def outpoints(self) -> list[Outpoint]:
        return [txin.outpoint for txin in self.psbt.tx.inputs[1:]]

    def verify(self, context: Context) -> None:
        """Check that each coin is what the proof says it is, and that its owners signed."""
        for index, outpoint in enumerate(self.outpoints, 1):
            coin = context.records.vtxos.get(outpoint) or context.chain.coin(outpoint)
            if coin is None:
                raise Code.TX_NOT_FOUND(f"failed to get boarding input tx {outpoint.txid}")
            check_claim(self.psbt, index, coin.output)
        with refusing(Code.INVALID_INTENT_PROOF, "invalid intent proof"):
            verify_proof(self.psbt, self.message.encode(), context.keys.signers)
            # arkd evaluates a condition on the message's input too, unless the leaf is a note.
            first = self.psbt.inputs[0]
            if first.leaves and first.leaf.keys:
                condition = Closure.decode(first.leaf.script).condition
                if condition is not None:
                    check_condition(condition, first.condition or ())


def check_claim(psbt: Psbt, index: int, real: TxOut) -> None:
    entry = psbt.inputs[index]
    if len(entry.leaves) != 1:
        raise Code.INVALID_PSBT_INPUT(f"expected exactly one taproot leaf script on input {index}")
    if (claimed := entry.witness_utxo) is None:
        raise Code.INVALID_PSBT_INPUT(f"missing witness utxo on input {index}")
    if claimed.amount != real.amount:
        raise Code.INVALID_PSBT_INPUT(
            f"witness utxo value mismatch: got {claimed.amount} expected {real.amount}"
        )
    if claimed.script != real.script:
        raise Code.INVALID_PSBT_INPUT(
            f"invalid witness utxo script: got {claimed.script.hex()} expected {real.script.hex()}"
        )
