"""The operator's API, call by call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import cast

from arknode.actors.ports import IndexerPrivate, Keep, Port, Proof, Stream
from arknode.adapters.arkade import extensions, parse
from arknode.adapters.arkade.indexer import Indexer
from arknode.adapters.arkade.session import (
    FORFEITS,
    INFO,
    NONCES,
    TREE_SIGNATURES,
    Session,
    intent_json,
)
from arknode.adapters.arkade.streams import BatchFeed, ScriptFeed
from arknode.adapters.fields import Value
from arknode.adapters.transport import Transport
from arknode.messages.operator import BatchEvent, Cosigned, IndexedVtxo, ScriptEvent, Terms
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.psbt_fields import PsbtInput


class ArkadeClient:
    """It checks the shape of what comes back. What that says is for the actors to verify."""

    def __init__(self, transport: Transport) -> None:
        self._session = Session(transport)
        self._indexer = Indexer(self._session)

    def terms(self) -> Terms:
        terms = self._session.get(INFO, (), _terms)
        self._session.digest = terms.digest
        return terms

    def clock(self) -> float | None:
        lead = self._session.clock_lead
        return None if lead is None else self._session.transport.now() + lead

    def batch_events(self, topics: Sequence[str], listener: Callable[[BatchEvent], None]) -> Stream:
        return BatchFeed(self._session, topics, listener).open()

    def register_intent(self, proof: Proof, digest: str) -> str:
        body = {"intent": intent_json(proof)}
        return self._session.post("/v1/batch/registerIntent", body, parse.intent_id, digest)

    def delete_intent(self, proof: Proof) -> None:
        self._tell("/v1/batch/deleteIntent", intent=intent_json(proof))

    def ack(self, intent_id: str) -> None:
        self._tell("/v1/batch/ack", intentId=intent_id)

    def submit_nonces(self, batch: str, cosigner: bytes, nonces: Mapping[str, bytes]) -> None:
        self._tell(NONCES, batchId=batch, pubkey=cosigner.hex(), treeNonces=_in_hex(nonces))

    def submit_tree_signatures(
        self, batch: str, cosigner: bytes, signatures: Mapping[str, bytes]
    ) -> None:
        signed = _in_hex(signatures)
        self._tell(TREE_SIGNATURES, batchId=batch, pubkey=cosigner.hex(), treeSignatures=signed)

    def submit_forfeits(self, forfeits: Sequence[Psbt], commitment: Psbt | None) -> None:
        self._tell(
            FORFEITS,
            signedForfeitTxs=_in_base64(forfeits),
            signedCommitmentTx="" if commitment is None else commitment.to_base64(),
        )

    def submit_transfer(self, ark_tx: Psbt, checkpoints: Sequence[Psbt], digest: str) -> Cosigned:
        body = {"signedArkTx": ark_tx.to_base64(), "checkpointTxs": _in_base64(checkpoints)}
        return self._session.post("/v1/tx/submit", body, parse.cosigned, digest)

    def finalize_transfer(self, txid: str, checkpoints: Sequence[Psbt]) -> None:
        self._tell("/v1/tx/finalize", arkTxid=txid, finalCheckpointTxs=_in_base64(checkpoints))

    def pending_transfers(self, proof: Proof) -> tuple[Cosigned, ...]:
        return self._session.post("/v1/tx/pending", {"intent": intent_json(proof)}, parse.pending)

    def extension(self, port: Callable[..., Port]) -> Port:
        (found,) = (each for each in extensions.known() if each.port is port)
        return cast("Port", found.client(self._session))

    def vtxos_at(self, outpoints: Sequence[Outpoint]) -> tuple[IndexedVtxo, ...]:
        return self._indexer.vtxos_at(outpoints)

    def vtxos_on(
        self, scripts: Sequence[bytes], changed_since: int = 0, keep: Keep | None = None
    ) -> tuple[IndexedVtxo, ...]:
        return self._indexer.vtxos_on(scripts, changed_since, keep)

    def ancestors(
        self, outpoint: Outpoint, proof: Proof | None, limit: int
    ) -> tuple[list[str], str]:
        return self._indexer.ancestors(outpoint, proof, limit)

    def virtual_txs(self, txids: Sequence[str], token: str = "") -> dict[str, Psbt]:
        txs = self._indexer.virtual_txs(txids, token)
        inputs = (entry for psbt in txs.values() for entry in psbt.inputs)
        # Where a proof cannot help, a missing signature is left for the verifier to name.
        if not token and self._indexer.may_withhold and self._lacks_signatures(inputs):
            raise IndexerPrivate(
                "the indexer withholds the operator's signatures without proof of ownership"
            )
        return txs

    def script_events(
        self, scripts: Sequence[bytes], listener: Callable[[ScriptEvent], None]
    ) -> ScriptFeed:
        return ScriptFeed(self._session, scripts, listener).open()

    def _lacks_signatures(self, inputs: Iterable[PsbtInput]) -> bool:
        """An indexer that withholds answers as usual, but strips what the operator signed."""
        absent: set[bytes] = set()
        for entry in inputs:
            if entry.key_signature or entry.final_witness:
                continue
            if not entry.leaves:
                return True
            signed = {signature.key for signature in entry.leaf_signatures}
            with suppress(ProtocolError):  # A leaf that makes no sense is the verifier's to refuse.
                absent |= set(entry.leaf.keys) - signed
        if not absent:
            return False
        return not absent.isdisjoint(self.terms().signers)

    def _tell(self, path: str, **body: object) -> None:
        self._session.post(path, body, Value.mapping)


def _terms(info: Value) -> Terms:
    terms = parse.terms(info)
    for extension in extensions.known():
        terms = extension.with_offer(terms, info)
    return terms


def _in_hex(by_txid: Mapping[str, bytes]) -> dict[str, str]:
    return {txid: data.hex() for txid, data in by_txid.items()}


def _in_base64(psbts: Sequence[Psbt]) -> list[str]:
    return [psbt.to_base64() for psbt in psbts]
