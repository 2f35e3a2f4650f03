"""What a node and a signer in another process say to each other: one call, one reply."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.coins import KeyRef, Preimage
from arknode.messages.operator import Terms
from arknode.messages.signing import Evidence
from arknode.protocol.statement import Statement

PATH = "/signer/v1"
MAX_CALL = 16 << 20


@record("ark.signer.call")
class Call(Record):
    """Answered as its request says, or with a `Problem`."""

    wallet: str
    """The xpub of account 0, so that the signer of another wallet says so."""
    request: Record


@record("ark.signer.ready")
class Ready(Record):
    """Answered with `Values`, empty."""

    terms: Terms


@record("ark.signer.xpub")
class Xpub(Record):
    """Answered with `Values`."""

    epoch: int


@record("ark.signer.cosigner")
class Cosigner(Record):
    """Answered with `Values`."""

    round: str


@record("ark.signer.sign")
class SignPsbt(Record):
    """Answered with `Values`."""

    psbt: bytes
    keys: tuple[tuple[bytes, KeyRef], ...]
    indexes: tuple[int, ...] | None
    evidence: Evidence


@record("ark.signer.attest")
class Attest(Record):
    """Answered with `Values`."""

    statement: Statement
    keys: tuple[KeyRef, ...]
    evidence: Evidence


@record("ark.signer.seal")
class SealPackage(Record):
    """Answered with `Values`."""

    content_hash: bytes


@record("ark.signer.open_tree")
class OpenTree(Record):
    """Answered with `TreeValues`: the public nonces."""

    evidence: Evidence


@record("ark.signer.sign_tree")
class FinishTree(Record):
    """Answered with `TreeValues`: the partial signatures."""

    session: str
    nonces: dict[str, dict[bytes, bytes]]


@record("ark.signer.values")
class Values(Record):
    values: tuple[bytes, ...] = ()


@record("ark.signer.tree_values")
class TreeValues(Record):
    session: str
    by_txid: dict[str, bytes]


@record("ark.signer.payment_hash")
class PaymentHash(Record):
    secret: Preimage


@record("ark.signer.reveal_preimage")
class RevealPreimage(Record):
    secret: Preimage
