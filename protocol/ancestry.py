"""Verifying the off-chain transactions that lead to a VTXO, each against its parents alone."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from . import schnorr
from .branch import BATCH_OUTPUT, check_offchain_shape, check_tree_depth, is_relayable, tree_step
from .delay import Delay
from .errors import VerificationError
from .offchain import checkpoint_delay
from .psbt import Psbt
from .spend import Spend, check_distinct, collaborative_locktime, verify_leaf_spend
from .tree import sweep_root
from .tx import LOCKTIME_THRESHOLD, Tx, total
from .vtxo_script import check_accepted, closures

MAX_ANCESTORS = 2_000
MAX_INPUTS = 128  # More than fit, with their witnesses, in a transaction that can be relayed.
_ANY_DELAY = Delay.blocks(1)


class Role(StrEnum):
    TREE = "tree"
    CHECKPOINT = "checkpoint"
    ARK = "ark"


@dataclass(frozen=True, slots=True)
class Ancestor:
    """A verified, fully signed transaction on the way from a commitment to a VTXO."""

    raw: bytes
    role: Role
    parents: tuple[str, ...]
    """Its off-chain parents; a tree's root has none."""
    depth: int
    """Transactions on the longest path that ends with it."""
    lifetimes: Mapping[str, int]
    """For each commitment under it, the seconds until the operator can sweep."""
    delay: Delay | None
    """Once its parents confirm, how soon somebody else can take an output that it spends."""

    @property
    def tx(self) -> Tx:
        return Tx.parse(self.raw)


@dataclass(frozen=True, slots=True)
class Trust:
    """What ancestors are judged by."""

    signers: Collection[bytes]
    forfeit_key: bytes
    min_checkpoint_seconds: int
    time: int
    height: int
    min_exit_seconds: int = 0
    """The least time we need to publish a checkpoint before a former owner can exit past it."""
    max_checkpoints: int = MAX_INPUTS


Lookup = Callable[[str], Ancestor | None]


def descend(tx: Tx, role: Role, parents: Mapping[str, Ancestor], delay: Delay | None) -> Ancestor:
    """The record of a signed transaction that is already checked. A tree's root has no parents."""
    lifetimes: dict[str, int] = {}
    for parent in parents.values():
        lifetimes |= parent.lifetimes
    if not parents and delay:
        lifetimes[tx.inputs[0].outpoint.txid] = delay.approx_seconds
    depth = 1 + max((parent.depth for parent in parents.values()), default=0)
    return Ancestor(tx.recalled().serialize(), role, tuple(parents), depth, lifetimes, delay)


def link_branch(txs: Iterable[Tx], lifetime: Delay) -> dict[str, Ancestor]:
    """The records of a signed branch, given parents first."""
    linked: dict[str, Ancestor] = {}
    for tx in txs:
        above = tx.inputs[0].outpoint.txid
        parents = {above: linked[above]} if above in linked else {}
        linked[tx.txid] = descend(tx, Role.TREE, parents, lifetime)
    return linked


def verify_ancestry(
    txid: str,
    fetched: Mapping[str, Psbt],
    commitments: Mapping[str, Tx],
    known: Lookup,
    trust: Trust,
) -> dict[str, Ancestor]:
    """Verify `txid` and those of its ancestors that are not `known`. Returns them parents first."""
    verified: dict[str, Ancestor] = {}

    def find(txid: str) -> Ancestor | None:
        return verified.get(txid) or known(txid)

    stack = [txid]
    while stack:
        if find(stack[-1]):
            stack.pop()
            continue
        psbt = fetched.get(stack[-1])
        if psbt is None or psbt.txid != stack[-1]:
            raise _missing(stack[-1])
        above = dict.fromkeys(txin.outpoint.txid for txin in psbt.tx.inputs)
        parents = {id: find(id) for id in above if id not in commitments}
        if waiting := [id for id, parent in parents.items() if parent is None]:
            stack += waiting
            continue
        found = {id: parent for id, parent in parents.items() if parent}
        verified[stack.pop()] = verify_ancestor(psbt, found, commitments, trust)
        if len(verified) > MAX_ANCESTORS:
            message = f"the coin has more than {MAX_ANCESTORS} new ancestors"
            raise VerificationError(message, "ancestry_too_large")
    spent = [txin.outpoint for id in verified for txin in fetched[id].tx.inputs]
    if len(set(spent)) != len(spent):
        message = "two ancestors spend the same output, so they can never both be published"
        raise VerificationError(message, "conflicting_ancestors")
    return verified


def verify_ancestor(
    psbt: Psbt, parents: Mapping[str, Ancestor], commitments: Mapping[str, Tx], trust: Trust
) -> Ancestor:
    """Check one transaction's links, amounts, scripts and signatures."""
    outpoints = [txin.outpoint for txin in psbt.tx.inputs]
    check_distinct(outpoints)
    if len(outpoints) > (most := min(MAX_INPUTS, trust.max_checkpoints)):
        message = f"transaction {psbt.txid} has more than {most} inputs (max_checkpoints)"
        raise VerificationError(message, "ancestry_too_large")
    txs = {at.txid: _parent_tx(at.txid, parents, commitments) for at in outpoints}
    real = {
        # What the PSBT claims to spend, or to be signed with, counts for nothing.
        index: replace(entry, witness_utxo=txs[at.txid].output(at.vout), final_witness=None)
        for index, (at, entry) in enumerate(zip(outpoints, psbt.inputs, strict=True))
    }
    psbt = psbt.with_inputs(real)
    roles = {parents[at.txid].role if at.txid in parents else None for at in outpoints}
    if not psbt.inputs[0].leaves:
        if roles == {Role.TREE} or (roles == {None} and outpoints[0].vout == BATCH_OUTPUT):
            return _verify_tree_tx(psbt, parents, trust)
    elif roles == {Role.CHECKPOINT}:
        return _verify_by_leaves(psbt, Role.ARK, parents, trust)
    elif len(outpoints) == 1 and roles <= {Role.TREE, Role.ARK}:
        return _verify_by_leaves(psbt, Role.CHECKPOINT, parents, trust)
    message = f"transaction {psbt.txid} is no tree, checkpoint or Ark transaction"
    raise VerificationError(message, "bad_ancestor")


def _parent_tx(txid: str, parents: Mapping[str, Ancestor], commitments: Mapping[str, Tx]) -> Tx:
    tx = parents[txid].tx if txid in parents else commitments.get(txid)
    if tx is None or tx.txid != txid:
        raise _missing(txid)
    return tx


def _missing(txid: str) -> VerificationError:
    return VerificationError(f"ancestor {txid} is missing", "ancestor_missing")


def _verify_tree_tx(psbt: Psbt, parents: Mapping[str, Ancestor], trust: Trust) -> Ancestor:
    entry = psbt.inputs[0]
    if entry.expiry is None or any(parent.delay != entry.expiry for parent in parents.values()):
        message = f"tree transaction {psbt.txid} does not state its batch's expiry"
        raise VerificationError(message, "bad_ancestor")
    step = tree_step(psbt, psbt.spent_output(0), sweep_root(trust.forfeit_key, entry.expiry))
    if not entry.key_signature or not schnorr.verify(step.key, step.digest, entry.key_signature):
        code = "bad_signature" if entry.key_signature else "missing_signature"
        raise VerificationError(f"tree transaction {psbt.txid} has no valid signature", code)
    tx = psbt.tx.with_witnesses([(entry.key_signature,)])
    ancestor = descend(tx, Role.TREE, parents, entry.expiry)
    check_tree_depth(ancestor.depth)
    return ancestor


def _verify_by_leaves(
    psbt: Psbt, role: Role, parents: Mapping[str, Ancestor], trust: Trust
) -> Ancestor:
    spends = [Spend.from_psbt(psbt, index) for index in range(len(psbt.inputs))]
    delays: list[Delay] = []
    for index, spend in enumerate(spends):
        verify_leaf_spend(psbt, index)
        check_accepted(spend.tree, trust.signers, _ANY_DELAY, require_exit=False)
        delays += [leaf.delay for leaf in closures(spend.tree) if leaf.delay]
        if role is Role.ARK:
            _check_checkpoint_output(spend, trust)
    locktime = collaborative_locktime([spend.closure for spend in spends])
    passed = locktime <= (trust.time if locktime >= LOCKTIME_THRESHOLD else trust.height)
    sequences = all(txin == spend.txin for txin, spend in zip(psbt.tx.inputs, spends, strict=True))
    if psbt.tx.locktime != locktime or not passed or not sequences:
        raise VerificationError(f"transaction {psbt.txid} is still time-locked", "unpublishable")
    # A key signature beside the leaf's would be taken for the witness, and was not checked.
    bare = {i: replace(entry, key_signature=None) for i, entry in enumerate(psbt.inputs)}
    tx = psbt.with_inputs(bare).finalize()
    check_offchain_shape(tx, total(psbt.spent))
    if not is_relayable(tx):
        message = f"transaction {tx.txid} has dust, or an output or witness that nodes do not relay"
        raise VerificationError(message, "unpublishable")
    delay = min(delays, key=lambda delay: delay.approx_seconds, default=None)
    if role is Role.CHECKPOINT and delay and delay.approx_seconds < trust.min_exit_seconds:
        message = f"a former owner can exit past checkpoint {tx.txid} after only {delay}"
        raise VerificationError(message, "unsafe_exit_delay")
    return descend(tx, role, parents, delay)


def _check_checkpoint_output(spend: Spend, trust: Trust) -> None:
    """Besides the leaf spent, only the operator's delayed one may be there."""
    others = [script for script in spend.tree.scripts if script != spend.leaf_script]
    if len(others) != 1 or spend.outpoint.vout != 0:
        message = f"checkpoint output {spend.outpoint} has leaves that it should not"
        raise VerificationError(message, "bad_checkpoint_script")
    delay = checkpoint_delay(others[0], trust.forfeit_key)
    if delay.approx_seconds < trust.min_checkpoint_seconds:
        message = f"the operator can take checkpoint {spend.outpoint.txid} after only {delay}"
        raise VerificationError(message, "unsafe_checkpoint_delay")
