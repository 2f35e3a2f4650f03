"""The node's ways to the world. Only effect handlers use them, never a turn.

Every call is bounded in time and size and may come from any thread. It raises `Unreachable` when
no usable answer came (so the request may have taken effect), and never returns a partial answer.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from arknode.messages.errors import Refused

if TYPE_CHECKING:
    from arknode.messages.chain import Header, Lack, Sighting, Unspent
    from arknode.messages.operator import BatchEvent, Cosigned, IndexedVtxo, ScriptEvent, Terms
    from arknode.protocol.block import BlockContents
    from arknode.protocol.outpoint import Outpoint
    from arknode.protocol.psbt import Psbt
    from arknode.protocol.tx import Tx

Port = TypeVar("Port")
Keep = Callable[["IndexedVtxo"], bool]
Proof = tuple["Psbt", str]
"""A signed intent proof, and the exact message that it signs."""


class ArkCode(enum.IntEnum):
    """The operator's error numbers that we act on."""

    INTERNAL_ERROR = 0
    INVALID_ARK_PSBT = 1
    VTXO_ALREADY_REGISTERED = 4
    INVALID_PSBT_INPUT = 5
    VTXO_ALREADY_SPENT = 6
    VTXO_RECOVERABLE = 8
    TX_NOT_FOUND = 19
    INVALID_INTENT_PROOF = 23
    VTXO_BANNED = 29
    VTXO_NOT_FOUND = 30
    INTENT_INSUFFICIENT_FEE = 31
    ASSET_VALIDATION_FAILED = 33
    BUILD_VERSION_TOO_OLD = 48
    DIGEST_MISMATCH = 49
    SUBSCRIPTION_NOT_FOUND = 50


class OperatorRefused(Refused):
    """The operator answered with an error of its own, whatever the HTTP status.

    `number` is arkd's code, or None if the answer named none. `code` is its name in lower case.
    """

    codes = ("operator_refused",)

    def __init__(
        self,
        message: str,
        code: str | None = None,
        number: int | None = None,
        metadata: Mapping[str, str] | None = None,
        *,
        is_rejection: bool = False,
    ) -> None:
        super().__init__(message, code)
        self.number = number
        self.metadata = dict(metadata or {})
        self.is_rejection = is_rejection
        """Its status was "invalid argument" or "not found": it judged the request itself."""


class IndexerPrivate(Refused):
    """The indexer shows transactions only to those who prove that they own the coin."""

    codes = ("indexer_private",)


class ChainRejected(Refused):
    """The chain source refused a transaction; the message holds its reason."""

    codes = ("chain_rejected",)


class NoFeeEstimate(Refused):
    """The chain source answered, and has no fee rate to give."""

    codes = ("no_fee_rate",)


class Stream(Protocol):
    def close(self) -> None:
        """Stop listening, without blocking. No event follows, not even `StreamEnded`."""


class ScriptStream(Stream, Protocol):
    def add(self, scripts: Sequence[bytes]) -> None:
        """Listen to these too. If it raises, the stream may be deaf to them."""


class Operator(Protocol):
    """Streams open in the background and report `StreamOpened`, or `StreamEnded` if they cannot.

    `digest` is that of the terms that a request was built under, and `DIGEST_MISMATCH` is raised
    if they have changed. Calls that take none keep up with the operator's digest by themselves.
    """

    def terms(self) -> Terms: ...

    def clock(self) -> float | None:
        """Its time now, going by the date on its last answer, if that had one. Asks nothing."""

    def batch_events(
        self, topics: Sequence[str], listener: Callable[[BatchEvent], None]
    ) -> Stream: ...

    def register_intent(self, proof: Proof, digest: str) -> str: ...

    def delete_intent(self, proof: Proof) -> None: ...

    def ack(self, intent_id: str) -> None: ...

    def submit_nonces(self, batch: str, cosigner: bytes, nonces: Mapping[str, bytes]) -> None: ...

    def submit_tree_signatures(
        self, batch: str, cosigner: bytes, signatures: Mapping[str, bytes]
    ) -> None: ...

    def submit_forfeits(self, forfeits: Sequence[Psbt], commitment: Psbt | None) -> None: ...

    def submit_transfer(
        self, ark_tx: Psbt, checkpoints: Sequence[Psbt], digest: str
    ) -> Cosigned: ...

    def finalize_transfer(self, txid: str, checkpoints: Sequence[Psbt]) -> None: ...

    def pending_transfers(self, proof: Proof) -> tuple[Cosigned, ...]: ...

    def extension(self, port: Callable[..., Port]) -> Port:
        """The calls that one flow makes of the operator, as that flow's own port."""

    def vtxos_at(self, outpoints: Sequence[Outpoint]) -> tuple[IndexedVtxo, ...]:
        """Those of the outpoints that the indexer knows."""

    def vtxos_on(
        self, scripts: Sequence[bytes], changed_since: int = 0, keep: Keep | None = None
    ) -> tuple[IndexedVtxo, ...]:
        """Every VTXO on the scripts, spent ones too, updated since that Unix second.

        `keep` sifts them as they come, so that a long history is never in memory whole.
        """

    def ancestors(
        self, outpoint: Outpoint, proof: Proof | None, limit: int
    ) -> tuple[list[str], str]:
        """The txids of up to `limit` off-chain ancestors, and a token for `virtual_txs`."""

    def virtual_txs(self, txids: Sequence[str], token: str = "") -> dict[str, Psbt]:
        """Those of the transactions that the indexer has, by their computed txid."""

    def script_events(
        self, scripts: Sequence[bytes], listener: Callable[[ScriptEvent], None]
    ) -> ScriptStream: ...


class Services(Protocol):
    def __call__(self, port: Callable[..., Port]) -> Port:
        """A flow's own port to a server other than the operator."""


class Chain(Protocol):
    def tip(self) -> Header: ...

    def header(self, height: int) -> Header | None:
        """The block at that height on the best chain."""

    def contents(self, block_hash: str) -> BlockContents:
        """What that block pays and spends, verified against its hash."""

    def sighting(self, txid: str) -> Sighting | None: ...

    def transaction(self, txid: str) -> Tx | None: ...

    def spender(self, outpoint: Outpoint) -> Sighting | None: ...

    def asks_in_bulk(self) -> bool:
        """Whether a question about many scripts costs no more than one about a single script."""

    def unspent(self, scripts: Sequence[bytes]) -> tuple[Unspent, ...]:
        """Outputs on the scripts that nothing spends, in a block or in the mempool."""

    def used(self, scripts: Sequence[bytes]) -> frozenset[bytes]:
        """Those that were ever paid; from a source with no history, those that hold coins now."""

    def fee_rates(self, *targets: int) -> tuple[float, ...]:
        """sat/vB to confirm within each count of blocks, at least 1; else `NoFeeEstimate`."""

    def broadcast(self, txs: Sequence[Tx]) -> None:
        """One transaction, or a parent and its child. One that is already known is a success."""

    def lacks(self) -> tuple[Lack, ...]:
        """Try each kind of question, and name those that it cannot answer."""

    def clock(self) -> float | None:
        """The time of a development network that publishes one; else None."""
