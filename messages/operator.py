"""What an operator tells us, as typed values. None of it is trusted."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.codec import Record, record
from arknode.messages.coins import Assets
from arknode.protocol.delay import Delay
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from arknode.protocol.offboard import Offer
from arknode.protocol.outpoint import Outpoint


@dataclass(frozen=True, slots=True)
class DeprecatedSigner:
    key: bytes  # x-only
    cutoff: int  # Unix seconds; 0 if the operator names none.


@dataclass(frozen=True, slots=True)
class Schedule:
    """Windows that the operator announces for its batches. It may run some in between too."""

    period: int
    offset: int
    """A window opens this many seconds after each multiple of the period."""
    length: int
    session_seconds: int

    def start(self, now: float) -> int:
        """Of the window that is open, or else of the next."""
        last = int(now) - (int(now) - self.offset) % self.period
        return last if now < last + self.length else last + self.period

    def wait(self, now: float) -> float:
        return max(0.0, self.start(now) - now)


@record("operator.terms")
class Terms(Record):
    network: Network
    signer: bytes  # x-only
    forfeit_key: bytes  # x-only
    forfeit_script: bytes
    checkpoint_script: bytes
    exit_delay: Delay
    boarding_delay: Delay
    session_seconds: int
    dust: int
    min_vtxo: int
    max_vtxo: int | None
    min_utxo: int
    max_utxo: int | None
    """Zero means that the operator takes no deposits."""
    max_weight: int
    fees: FeePrograms
    deprecated: tuple[DeprecatedSigner, ...] = ()
    digest: str = ""
    version: str = ""
    offboard: Offer | None = None
    """None if the operator pays on chain only through rounds."""
    schedule: Schedule | None = None

    @property
    def signers(self) -> tuple[bytes, ...]:
        """The operator's key and all its deprecated ones, past their cutoff or not."""
        return (self.signer, *(old.key for old in self.deprecated))

    @property
    def longest_session(self) -> int:
        return max(self.session_seconds, self.schedule.session_seconds if self.schedule else 0)

    @property
    def least_vtxo(self) -> int:
        return max(self.dust, self.min_vtxo)


@dataclass(frozen=True, slots=True)
class IndexedVtxo:
    """The indexer's word on one VTXO."""

    outpoint: Outpoint
    amount: int
    script: bytes
    created_at: int
    expires_at: int
    commitments: tuple[str, ...] = ()
    preconfirmed: bool = False
    spent: bool = False
    swept: bool = False
    unrolled: bool = False
    spent_by: str = ""
    """The checkpoint or forfeit that spends it."""
    ark_txid: str = ""
    settled_by: str = ""
    assets: Assets = ()


@record("operator.cosigned")
class Cosigned(Record):
    """The reply to a submitted transfer, as the base64 PSBTs that came."""

    txid: str
    ark_tx: str
    checkpoints: tuple[str, ...]


@record("operator.stream_opened")
class StreamOpened(Record):
    """From here on the stream misses nothing."""


@record("operator.stream_ended")
class StreamEnded(Record):
    reason: str
    retry_after: float = 0.0
    """If set, the operator only said "slow down", for that many seconds."""


@record("operator.batch_started")
class BatchStarted(Record):
    batch: str
    intent_hashes: tuple[str, ...]
    lifetime: int
    """The operator's bare number: blocks below 512, else seconds."""


@record("operator.tree_tx")
class TreeTx(Record):
    batch: str
    is_connector: bool
    psbt: str
    children: dict[int, str]
    topics: tuple[str, ...] = ()


@record("operator.tree_signing_started")
class TreeSigningStarted(Record):
    batch: str
    cosigners: tuple[bytes, ...]
    commitment: str


@record("operator.tree_nonces")
class TreeNonces(Record):
    batch: str
    txid: str
    nonces: dict[bytes, bytes]
    """By x-only key."""


@record("operator.tree_signature")
class TreeSignature(Record):
    batch: str
    txid: str
    signature: bytes


@record("operator.batch_finalization")
class BatchFinalization(Record):
    batch: str
    commitment: str


@record("operator.batch_finalized")
class BatchFinalized(Record):
    batch: str
    txid: str


@record("operator.batch_failed")
class BatchFailed(Record):
    batch: str
    reason: str


@record("operator.script_activity")
class ScriptActivity(Record):
    """VTXOs on our scripts that a transaction made, spent or swept."""

    vtxos: tuple[IndexedVtxo, ...]


BatchEvent = (
    StreamOpened
    | StreamEnded
    | BatchStarted
    | TreeTx
    | TreeSigningStarted
    | TreeNonces
    | TreeSignature
    | BatchFinalization
    | BatchFinalized
    | BatchFailed
)
ScriptEvent = StreamOpened | StreamEnded | ScriptActivity
