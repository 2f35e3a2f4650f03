"""What a signer is shown beside a transaction. It believes none of it, and checks it all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from arknode.messages.codec import Record, record
from arknode.messages.coins import Lock
from arknode.messages.runtime import LiveEffect, Problem
from arknode.protocol.branch import Branch
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx, TxOut

SIGNING = "ark.signing"


@record("ark.signing.trade")
class Trade(Record):
    """Coins to be given up for outputs that a transaction of the operator's will make."""

    coins: tuple[tuple[Outpoint, int], ...]
    """Each with its amount."""
    offchain: tuple[TxOut, ...]
    onchain: tuple[TxOut, ...]
    round: str = ""
    """Names the key that cosigns the off-chain outputs."""


@record("ark.signing.replacement")
class Replacement(Record):
    """The operator's side of a trade: for a tree, a forfeit or a deposit's input."""

    trade: Trade
    commitment: Tx
    branch: Branch | None = None
    lifetime: Delay | None = None
    signatures: dict[str, bytes] = field(default_factory=dict)
    """The branch's final ones, by txid. There are none yet while the tree is being signed."""
    links: tuple[Tx, ...] = ()
    """The transactions between the commitment and the connectors."""


@record("ark.signing.operator_signed")
class OperatorSigned(Record):
    """For a checkpoint: the payment that spends it, with every other party's signature."""

    ark_tx: Psbt


@record("ark.signing.delegated")
class Delegated(Record):
    """For a request to a delegate: the unsigned proof of its intent."""

    proof: Psbt


Basis = Trade | Replacement | OperatorSigned | Delegated | None


@dataclass(frozen=True, slots=True)
class Evidence:
    own: tuple[Lock, ...] = ()
    """How the outputs that are the wallet's are derived. Any other output is a payment."""
    basis: Basis = None


def outputs_of(basis: Basis) -> Sequence[TxOut]:
    match basis:
        case Trade(_, offchain, onchain) | Replacement(Trade(_, offchain, onchain)):
            return (*offchain, *onchain)
        case OperatorSigned(ark_tx):
            return ark_tx.tx.outputs
        case Delegated(proof):
            return proof.tx.outputs
    return ()


@record("ark.signing.probe")
class Probe(LiveEffect):
    """Answered with `SignerState`."""


@record("ark.signing.probe_due")
class ProbeDue(Record):
    pass


@record("ark.signing.state")
class SignerState(Record):
    problem: Problem | None = None
