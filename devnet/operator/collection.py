"""What clients give up in a batch: forfeits, and signatures on their deposits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.errors import Code, refusing
from arknode.devnet.operator.fraud import accept_forfeit
from arknode.devnet.operator.plan import Plan
from arknode.protocol.errors import SignatureError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import collaborative_locktime, verify_leaf_spend
from arknode.protocol.tx import Tx


class Collection:
    def __init__(self, context: Context, plan: Plan) -> None:
        self._context, self._plan = context, plan
        self._commitment = plan.commitment
        self._signed: set[int] = set()
        self.forfeits: dict[Outpoint, str] = {}
        self.forged: dict[Outpoint, None] = {}  # Their forfeit came with a wrong signature.

    @property
    def missing_forfeits(self) -> list[Outpoint]:
        answered = self.forfeits.keys() | self.forged
        return [outpoint for outpoint in self._plan.connectors if outpoint not in answered]

    @property
    def missing_deposits(self) -> list[int]:
        return [index for index in range(self._plan.deposits) if index not in self._signed]

    def add_forfeits(self, texts: Sequence[str]) -> None:
        """As in arkd, a wrong signature is not refused here: it fails the batch.

        Each signature counts under its own sighash type, which is all that delegation needs.
        """
        connectors, commitment = self._plan.connectors, self._commitment.txid
        for text in texts:
            with refusing(Code.INVALID_FORFEIT_TXS, "failed to sign forfeit txs"):
                psbt = Psbt.from_base64(text)
                spent = (txin.outpoint for txin in psbt.tx.inputs)
                if (vtxo := next((each for each in spent if each in connectors), None)) is None:
                    raise ValueError(f"forfeit tx {psbt.txid} spends no vtxo that needs one")
                try:
                    txid = accept_forfeit(
                        self._context, psbt, vtxo, connectors[vtxo], commitment, any_sighash=True
                    )
                except SignatureError:
                    if vtxo not in self.forfeits:
                        self.forged[vtxo] = None
                    continue
            self.forged.pop(vtxo, None)
            self.forfeits[vtxo] = txid

    def add_deposit_signatures(self, text: str) -> None:
        with refusing(Code.INVALID_BOARDING_INPUT_SIG, "failed to verify boarding tapscript sigs"):
            theirs = Psbt.from_base64(text)
            if theirs.txid != self._commitment.txid:
                raise ValueError(f"txid mismatch: {theirs.txid} != {self._commitment.txid}")
            changes = {}
            for index, entry in enumerate(theirs.inputs[: self._plan.deposits]):
                signed = {signature.leaf_hash for signature in entry.leaf_signatures}
                if leaves := tuple(leaf for leaf in entry.leaves if leaf.hash in signed):
                    changes[index] = replace(
                        self._commitment.inputs[index],
                        leaves=leaves[:1],
                        leaf_signatures=entry.leaf_signatures,
                        condition=entry.condition,
                    )
            merged = self._commitment.with_inputs(changes)
            for index in changes:
                closure = verify_leaf_spend(merged, index, self._context.keys.signers)
                if collaborative_locktime([closure]):
                    raise ValueError(f"input {index} is signed on a leaf with a locktime")
        if not changes:
            raise Code.INVALID_BOARDING_INPUT_SIG("no signed inputs found")
        self._commitment = merged
        self._signed.update(changes)
        table = self._context.records.signed_deposits
        for outpoint in (merged.tx.inputs[index].outpoint for index in changes):
            if merged.txid not in (earlier := table.get(outpoint, ())):
                table.put(outpoint, (*earlier, merged.txid))

    def signed_commitment(self) -> Tx:
        keys = self._context.keys
        cosigned = keys.cosign(self._commitment, range(self._plan.deposits))
        return keys.sign_own(cosigned, self._plan.own_inputs).finalize()
