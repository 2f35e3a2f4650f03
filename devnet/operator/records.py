"""What the operator remembers across a restart. Tests may read every table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from arknode.devnet.operator.journal import Journal, Table
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.taproot import Leaf
from arknode.protocol.tx import Tx, TxOut


@dataclass(frozen=True, slots=True)
class Vtxo:
    outpoint: Outpoint
    script: bytes  # P2TR, even for a sub-dust output.
    amount: int
    created_at: int
    expires_at: int
    commitment_txids: tuple[str, ...]
    depth: int = 0  # Offchain transactions since a batch.
    swept: bool = False
    unrolled: bool = False
    spent: bool = False
    spent_by: str = ""  # The checkpoint or forfeit.
    settled_by: str = ""  # The commitment or offboard transaction.
    ark_txid: str = ""
    updated_ms: int = 0
    assets: Mapping[str, int] = field(default_factory=dict, hash=False)  # Amounts by asset id.

    @property
    def output(self) -> TxOut:
        return TxOut(self.amount, self.script)

    @property
    def preconfirmed(self) -> bool:
        return self.depth > 0

    @property
    def is_note(self) -> bool:
        return not self.commitment_txids

    def is_recoverable(self, now: float) -> bool:
        """Whether only a batch can take it, and then without a forfeit."""
        return self.swept or now > self.expires_at


@dataclass(frozen=True, slots=True)
class Deposit:
    """An on-chain input of an intent."""

    outpoint: Outpoint
    output: TxOut
    leaf: Leaf  # Its first collaborative leaf.


@dataclass(frozen=True, slots=True)
class Intent:
    id: str
    txid: str
    proof: str
    message: str
    vtxos: tuple[Outpoint, ...]
    deposits: tuple[Deposit, ...]  # An unrolled VTXO is listed both here and in `vtxos`.
    offchain_outputs: tuple[TxOut, ...]
    onchain_outputs: tuple[TxOut, ...]
    cosigners: tuple[bytes, ...]
    fee: int
    leaf_extension: TxOut | None = None  # What its leaf holds after the coins: the asset packet.

    @property
    def inputs(self) -> tuple[Outpoint, ...]:
        return tuple(dict.fromkeys((*self.vtxos, *(each.outpoint for each in self.deposits))))


@dataclass(frozen=True, slots=True)
class Node:
    """A transaction of a VTXO tree or a connector tree. Its PSBT is in `Records.txs`."""

    txid: str
    spends: Outpoint
    children: Mapping[int, str]
    commitment_txid: str


@dataclass(frozen=True, slots=True)
class Batch:
    """A batch that at least one intent acknowledged, or a grant."""

    id: str
    intents: tuple[Intent, ...]
    started_at: int
    ended_at: int
    expiry: int
    failure: str = ""  # Empty if it was finalized.
    commitment: Tx | None = None  # Signed. A failed batch has one only if it was withheld.
    tree: tuple[str, ...] = ()  # Txids, parents first.
    connectors: tuple[str, ...] = ()
    forfeits: Mapping[Outpoint, str] = field(default_factory=dict)
    vtxos: tuple[Outpoint, ...] = ()
    expires_at: int = 0
    sweeps: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Forfeit:
    """A forfeit that was accepted, whatever became of its batch."""

    vtxo: Outpoint
    connector: Outpoint
    commitment_txid: str
    psbt: str  # Fit to be cosigned and published.
    received: str = ""  # As it came, which is how the indexer serves it.


@dataclass(frozen=True, slots=True)
class OffchainTx:
    txid: str
    checkpoints: Mapping[Outpoint, str]  # The txid for each VTXO spent, in input order.
    created_at: int
    stage: Literal["accepted", "finalized", "failed"] = "accepted"
    vtxos: tuple[Outpoint, ...] = ()

    @property
    def is_final(self) -> bool:
        return self.stage == "finalized"


@dataclass(frozen=True, slots=True)
class Offboard:
    tx: Tx
    forfeits: Mapping[Outpoint, str]
    fee: int
    replay_until: float


@dataclass(frozen=True, slots=True)
class Conviction:
    batch_id: str
    reason: str
    expires_at: float


_KINDS = (
    TxOut,
    Leaf,
    Vtxo,
    Deposit,
    Intent,
    Node,
    Batch,
    Forfeit,
    OffchainTx,
    Offboard,
    Conviction,
)


class Records:
    def __init__(self, directory: Path | None, now: Callable[[], float]) -> None:
        self._now = now
        journal = self._journal = Journal(directory, _KINDS)
        self.vtxos: Table[Outpoint, Vtxo] = journal.table("vtxos")
        self.batches: Table[str, Batch] = journal.table("batches")  # By id, failed ones too.
        self.commitments: Table[str, str] = journal.table("commitments")  # Txid to batch id.
        self.intents: Table[str, Intent] = journal.table("intents")  # Settled, by proof txid.
        self.nodes: Table[str, Node] = journal.table("nodes")
        self.txs: Table[str, str] = journal.table("txs")  # Base64 PSBTs by txid.
        self.forfeits: Table[str, Forfeit] = journal.table("forfeits")
        # For each deposit, the commitment transactions in which its owner signed it away.
        self.signed_deposits: Table[Outpoint, tuple[str, ...]] = journal.table("signed_deposits")
        self.offchain_txs: Table[str, OffchainTx] = journal.table("offchain_txs")
        self.assets: Table[str, str] = journal.table("assets")  # Id to control asset's id, or "".
        self.offboards: Table[str, Offboard] = journal.table("offboards")
        self.convictions: Table[str, tuple[Conviction, ...]] = journal.table("convictions")
        # Own transactions that a reorg could still undo.
        self.published: Table[str, Tx] = journal.table("published")
        self.withheld: Table[str, str] = journal.table("withheld")  # Commitment txid to batch id.
        self.set_aside: Table[Outpoint, str] = journal.table("set_aside")  # The coins they spend.
        # Confirmed outputs to sweep, each with the txid of the virtual transaction spending it.
        self.sweepable: Table[Outpoint, str] = journal.table("sweepable")
        self.frauds: Table[Outpoint, None] = journal.table("frauds")  # Not yet answered.
        self.meta: Table[str, Any] = journal.table("meta")
        self.on_vtxo_change: Callable[[Outpoint, Vtxo | None], None] = lambda outpoint, old: None
        self.unfinished = {t: None for t, tx in self.offchain_txs.items() if not tx.is_final}
        # For each script, its VTXOs in order of last change, with their order of creation.
        self._by_script: dict[bytes, dict[Outpoint, int]] = {}
        self._unspent: dict[bytes, dict[Outpoint, None]] = {}
        for vtxo in self.vtxos.values():
            self._index(vtxo)
        for script, ranks in self._by_script.items():
            by_change = sorted(ranks, key=lambda outpoint: self.vtxos[outpoint].updated_ms)
            self._by_script[script] = {outpoint: ranks[outpoint] for outpoint in by_change}

    def commit(self) -> None:
        self._journal.commit()

    def close(self) -> None:
        self._journal.close()

    def outpoints_of(self, script: bytes, since_ms: int = 0) -> list[Outpoint]:
        """Those changed since then, oldest first."""
        ranks = self._by_script.get(script, {})
        recent = takewhile(lambda each: self.vtxos[each].updated_ms >= since_ms, reversed(ranks))
        return sorted(recent, key=ranks.__getitem__)

    def unspent_of(self, script: bytes) -> list[Outpoint]:
        return list(self._unspent.get(script, ()))

    def vtxos_of(self, script: bytes) -> list[Vtxo]:
        return [self.vtxos[outpoint] for outpoint in self.outpoints_of(script)]

    def is_pending(self, vtxo: Vtxo) -> bool:
        """Whether it is spent by a payment whose outputs do not exist."""
        return vtxo.ark_txid in self.unfinished and not vtxo.unrolled

    def psbt(self, txid: str) -> Psbt:
        return Psbt.from_base64(self.txs[txid])

    def batch_of(self, commitment_txid: str) -> Batch | None:
        batch_id = self.commitments.get(commitment_txid)
        return None if batch_id is None else self.batches[batch_id]

    def put_offchain_tx(self, tx: OffchainTx) -> None:
        self.offchain_txs.put(tx.txid, tx)
        self.unfinished[tx.txid] = None
        if tx.is_final:
            del self.unfinished[tx.txid]

    def put_vtxo(self, vtxo: Vtxo, **changes: Any) -> Vtxo:
        old = self.vtxos.get(vtxo.outpoint)
        self.on_vtxo_change(vtxo.outpoint, old)
        vtxo = replace(vtxo, updated_ms=int(self._now() * 1000), **changes)
        self.vtxos.put(vtxo.outpoint, vtxo)
        self._index(vtxo)
        if vtxo.spent_by and vtxo.unrolled and not (old and old.spent_by and old.unrolled):
            self.frauds.put(vtxo.outpoint, None)
        return vtxo

    def _index(self, vtxo: Vtxo) -> None:
        ranks = self._by_script.setdefault(vtxo.script, {})
        ranks[vtxo.outpoint] = ranks.pop(vtxo.outpoint, len(ranks))
        unspent = self._unspent.setdefault(vtxo.script, {})
        if vtxo.spent:
            unspent.pop(vtxo.outpoint, None)
        else:
            unspent[vtxo.outpoint] = None
