"""Off-chain transactions: submit, finalize, and the call that finds unfinished ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from arknode.devnet.operator.assets import check_assets, record_assets
from arknode.devnet.operator.context import Routes, Service
from arknode.devnet.operator.errors import Code, Refusal, refusing
from arknode.devnet.operator.faults import spoiled
from arknode.devnet.operator.feeds import News
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.limits import check_amount, check_unlocked, check_weight
from arknode.devnet.operator.proofs import Proof, check_claim
from arknode.devnet.operator.records import OffchainTx, Vtxo
from arknode.devnet.operator.settings import Settings
from arknode.protocol.assets import is_extension, packet_of
from arknode.protocol.intent import IntentKind
from arknode.protocol.offchain import Transfer, build_transfer
from arknode.protocol.psbt import Field, Psbt
from arknode.protocol.script import is_op_return, is_p2tr, is_subdust, owner_script
from arknode.protocol.spend import Spend, collaborative_locktime, verify_leaf_spend
from arknode.protocol.tx import ANCHOR, Tx, TxOut

_OUTPUT_TAP_TREE = b"\x06"


class Payments(Service):
    def routes(self) -> Routes:
        return {
            "POST /v1/tx/submit": self._submit,
            "POST /v1/tx/finalize": self._finalize,
            "POST /v1/tx/pending": self._pending,
        }

    def _submit(self, call: Call) -> Json:
        with refusing(Code.INVALID_ARK_PSBT, "failed to parse tx"):
            theirs = Psbt.from_base64(call.fields.text("signedArkTx", "missing signed ark tx"))
        with refusing(Code.INVALID_CHECKPOINT_PSBT, "failed to parse tx"):
            texts = call.fields.texts("checkpointTxs", "missing checkpoint txs")
            checkpoints = [Psbt.from_base64(text) for text in texts]
        return self._reply(self.accept(theirs, checkpoints))

    def accept(self, theirs: Psbt, checkpoints: Sequence[Psbt]) -> OffchainTx:
        context, records = self.context, self.context.records
        if not all(checkpoint.inputs for checkpoint in checkpoints):
            raise Code.INVALID_PSBT_MISSING_INPUT("invalid checkpoint tx")
        if len({each.tx.inputs[0].outpoint for each in checkpoints}) < len(checkpoints):
            raise Code.INVALID_PSBT_INPUT("duplicated vtxo input")
        if theirs.txid in records.offchain_txs:
            raise Code.INVALID_ARK_PSBT(f"duplicated offchain tx {theirs.txid}")
        ours = self._rebuild(theirs, {each.txid: self._spend(each) for each in checkpoints})
        if not all(entry.leaf_signatures for entry in theirs.inputs):
            raise Code.INVALID_PSBT_INPUT("missing tapscript spend sig in ark tx input")
        ark_tx = _with_witness_of(theirs, ours.ark_tx)
        with refusing(Code.INVALID_SIGNATURE, f"invalid signature in ark tx {theirs.txid}"):
            for index in range(len(ark_tx.inputs)):
                verify_leaf_spend(ark_tx, index, context.keys.signers)
        check_weight(ark_tx, context.settings.max_tx_weight, "ark tx")

        for psbt in (ark_tx, *ours.checkpoints):
            records.txs.put(psbt.txid, context.keys.cosign(psbt).to_base64())
        spent = {each.tx.inputs[0].outpoint: each.txid for each in ours.checkpoints}
        for outpoint, txid in spent.items():
            vtxo = records.vtxos[outpoint]
            records.put_vtxo(vtxo, spent=True, spent_by=txid, ark_txid=ark_tx.txid)
        payment = OffchainTx(ark_tx.txid, spent, int(context.now()))
        records.put_offchain_tx(payment)
        return payment

    def _spend(self, checkpoint: Psbt) -> Spend:
        context, outpoint = self.context, checkpoint.tx.inputs[0].outpoint
        if (vtxo := context.records.vtxos.get(outpoint)) is None:
            raise Code.VTXO_NOT_FOUND("some vtxos not found", vtxo_outpoints=outpoint)
        context.check_not_banned(vtxo.script)
        for code, state, applies in (
            (Code.VTXO_ALREADY_REGISTERED, "already registered", outpoint in context.holds),
            (Code.VTXO_ALREADY_SPENT, "already spent", vtxo.spent),
            (Code.VTXO_ALREADY_UNROLLED, "already unrolled", vtxo.unrolled),
            (Code.VTXO_RECOVERABLE, "is recoverable", vtxo.is_recoverable(context.now())),
        ):
            if applies:
                raise code(f"{outpoint} {state}", vtxo_outpoint=outpoint)
        check_claim(checkpoint, 0, vtxo.output)
        with refusing(Code.INVALID_PSBT_INPUT):
            spend = Spend.from_psbt(checkpoint, 0)
            locktime = collaborative_locktime([spend.closure])
        with refusing(Code.INVALID_VTXO_SCRIPT):
            context.check_script(spend.tree, context.settings.exit_delay, require_exit=False)
        check_unlocked(context, locktime)
        return replace(spend, condition=None)  # As in arkd, a client must add it again to finalize.

    def _rebuild(self, theirs: Psbt, spends: Mapping[str, Spend]) -> Transfer:
        """The transactions as the operator would build them, which must be those it was sent."""
        order = [txin.outpoint.txid for txin in theirs.tx.inputs]
        if sorted(order) != sorted(spends):
            raise Code.CHECKPOINT_MISMATCH("the ark tx does not spend just the checkpoint txs")
        outputs = _checked_outputs(theirs.tx, self.context.settings)
        check_assets(self.context, theirs.tx, [spends[txid].outpoint for txid in order])
        with refusing(Code.INTERNAL_ERROR, "failed to rebuild ark transaction"):
            inputs = [spends[txid] for txid in order]
            ours = build_transfer(inputs, outputs, self.context.checkpoint_script)
        for checkpoint in ours.checkpoints:
            if checkpoint.txid not in spends:
                text = f"invalid checkpoint txs: {checkpoint.txid} not found"
                raise Code.CHECKPOINT_MISMATCH(text)
        if ours.txid != theirs.txid:
            raise Code.ARK_TX_MISMATCH(f"expected tx {ours.txid}, got {theirs.txid}")
        return ours

    def _reply(self, payment: OffchainTx) -> Json:
        context, faults = self.context, self.context.faults

        def shown(txid: str, bad: bool, missing: bool) -> str:
            if not (bad or missing):
                return context.records.txs[txid]
            psbt = context.records.psbt(txid)
            return context.keys.tampered(psbt, spoiled if bad else lambda _: None).to_base64()

        ark_tx = shown(payment.txid, faults.bad_ark_signature, faults.missing_ark_signature)
        checkpoints = [
            shown(txid, faults.bad_checkpoint_signature, faults.missing_checkpoint_signature)
            for txid in sorted(payment.checkpoints.values())  # arkd keeps no order either.
        ]
        return {"arkTxid": payment.txid, "finalArkTx": ark_tx, "signedCheckpointTxs": checkpoints}

    def _finalize(self, call: Call) -> Json:
        txid = call.fields.text("arkTxid", "missing ark txid")
        self.finalize(txid, call.fields.texts("finalCheckpointTxs", "missing final checkpoint txs"))
        return {}

    def finalize(self, txid: str, texts: Sequence[str]) -> list[Vtxo]:
        records = self.context.records
        if (payment := records.offchain_txs.get(txid)) is None:
            raise Code.TX_NOT_FOUND(f"offchain tx {txid} not found", txid=txid)
        if payment.stage != "accepted":
            raise Code.INTERNAL_ERROR(
                "failed to finalize offchain tx: not in a valid stage to finalize offchain tx"
            )
        ark_tx = records.psbt(txid)
        try:
            checkpoints = self._final_checkpoints(payment, ark_tx, texts)
        except Refusal:
            records.put_offchain_tx(replace(payment, stage="failed"))  # Its inputs stay spent.
            raise
        for checkpoint in checkpoints:
            records.txs.put(checkpoint.txid, checkpoint.to_base64())
        spent = [records.vtxos[outpoint] for outpoint in payment.checkpoints]
        new = self._create_outputs(ark_tx.tx, spent)
        outpoints = tuple(vtxo.outpoint for vtxo in new)
        records.put_offchain_tx(replace(payment, stage="finalized", vtxos=outpoints))
        records.commit()
        news = News("arkTx", txid, records.txs[txid], new, spent, checkpoints=payment.checkpoints)
        self.context.feeds.announce(news)
        return new

    def _final_checkpoints(
        self, payment: OffchainTx, ark_tx: Psbt, texts: Sequence[str]
    ) -> list[Psbt]:
        records, final = self.context.records, []
        with refusing(Code.INVALID_SIGNATURE, "invalid signature in checkpoint tx"):
            theirs = {psbt.txid: psbt for psbt in map(Psbt.from_base64, texts)}
            for entry, (vtxo, txid) in zip(ark_tx.inputs, payment.checkpoints.items(), strict=True):
                if txid not in theirs:
                    raise Code.INVALID_PSBT_INPUT(f"tx {txid} not found")
                if records.vtxos[vtxo].unrolled:
                    raise Code.VTXO_ALREADY_UNROLLED(f"{vtxo} already unrolled", vtxo_outpoint=vtxo)
                checkpoint = _with_witness_of(theirs[txid], records.psbt(txid))
                verify_leaf_spend(checkpoint, 0)
                assert entry.taptree is not None
                tree = Field(_OUTPUT_TAP_TREE, entry.taptree.encode())
                final.append(replace(checkpoint, outputs=((tree,), ())))
        return final

    def _create_outputs(self, tx: Tx, spent: Sequence[Vtxo]) -> list[Vtxo]:
        by_expiry = sorted(spent, key=lambda vtxo: vtxo.expires_at)
        given = record_assets(self.context, tx)
        return [
            self.context.records.put_vtxo(
                Vtxo(
                    tx.outpoint(vout),
                    owner_script(output.script),
                    output.amount,
                    created_at=int(self.context.now()),
                    expires_at=by_expiry[0].expires_at,
                    commitment_txids=tuple(dict.fromkeys(v.commitment_txids[0] for v in by_expiry)),
                    depth=1 + max(vtxo.depth for vtxo in spent),
                    swept=is_subdust(output.script) or any(vtxo.swept for vtxo in spent),
                    assets=given.get(vout, {}),
                )
            )
            for vout, output in enumerate(tx.outputs)
            if is_p2tr(owner_script(output.script)) and not is_extension(output.script)
        ]

    def _pending(self, call: Call) -> Json:
        records = self.context.records
        proof = Proof.read(self.context, call.fields, IntentKind.GET_PENDING_TX)
        vtxos = filter(None, map(records.vtxos.get, proof.outpoints))
        txids = dict.fromkeys(vtxo.ark_txid for vtxo in vtxos if records.is_pending(vtxo))
        if txids:
            proof.verify(self.context)
        return {"pendingTxs": [self._reply(records.offchain_txs[txid]) for txid in txids]}


def _with_witness_of(theirs: Psbt, ours: Psbt) -> Psbt:
    """Our own PSBT with their signatures, so that nothing they claim about an input is trusted."""
    changes = {
        index: replace(mine, leaf_signatures=other.leaf_signatures, condition=other.condition)
        for index, (mine, other) in enumerate(zip(ours.inputs, theirs.inputs, strict=True))
    }
    return ours.with_inputs(changes)


def _checked_outputs(tx: Tx, terms: Settings) -> list[TxOut]:
    """The outputs without the anchor."""
    outputs = [output for output in tx.outputs if output.script != ANCHOR.script]
    if len(outputs) != len(tx.outputs) - 1:
        raise Code.MALFORMED_ARK_TX(f"tx {tx.txid} must have exactly one anchor output")
    if sum(is_extension(output.script) for output in outputs) > 1:
        raise Code.MALFORMED_ARK_TX(f"tx {tx.txid} has multiple extension outputs")
    for index, output in enumerate(outputs):
        if is_extension(output.script):
            if output.amount:
                text = f"extension OP_RETURN output #{index} has non-zero value ({output.amount})"
                raise Code.MALFORMED_ARK_TX(text)
            with refusing(Code.MALFORMED_ARK_TX, f"tx {tx.txid} has malformed extension output"):
                packet_of(tx)
        elif is_subdust(output.script):
            if output.amount >= terms.dust:
                raise Code.MALFORMED_ARK_TX(f"subdust OP_RETURN output #{index} is not below dust")
            check_amount(index, output.amount, terms.vtxo_min_amount, terms.dust, "vtxo")
        elif is_op_return(output.script):
            if output.amount:
                raise Code.MALFORMED_ARK_TX(f"OP_RETURN output #{index} has non-zero value")
        else:
            least = max(terms.vtxo_min_amount, terms.dust)
            check_amount(index, output.amount, least, terms.vtxo_max_amount, "vtxo")
            if not is_p2tr(output.script):
                raise Code.MALFORMED_ARK_TX(f"output #{index} is not a taproot pkscript")
    count, most = sum(is_op_return(each.script) for each in outputs), terms.max_op_return_outputs
    if count > most:
        raise Code.MALFORMED_ARK_TX(f"tx has {count} OP_RETURN outputs, max {most} are allowed")
    return outputs
