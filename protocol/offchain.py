"""Out-of-round payments: a checkpoint for each input, and the Ark transaction that spends them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from .closure import Closure
from .delay import Delay
from .errors import ProtocolError, ScriptError, VerificationError
from .psbt import Psbt, SignRequest
from .schnorr import xonly
from .spend import Spend, check_distinct, collaborative_locktime
from .taproot import TapTree
from .tx import ANCHOR, TRUC_VERSION, Tx, TxOut, total
from .vtxo_script import sweep_script

MAX_CHECKPOINTS = 64


@dataclass(frozen=True, slots=True)
class Transfer:
    """Input `i` of the Ark transaction spends checkpoint `i`."""

    ark_tx: Psbt
    checkpoints: tuple[Psbt, ...]

    @property
    def txid(self) -> str:
        return self.ark_tx.txid


def checkpoint_delay(script: bytes, forfeit_key: bytes) -> Delay:
    """How long after a checkpoint confirms this leaf lets the operator take it."""
    delay = Closure.decode(script).delay
    if delay is None or script != sweep_script(forfeit_key, delay):
        message = "the checkpoint script is not a delay followed by the operator's forfeit key"
        raise ScriptError(message, "bad_checkpoint_script")
    return delay


def build_checkpoint(spend: Spend, checkpoint_script: bytes) -> tuple[Psbt, Spend]:
    """The checkpoint of one input, and the spend of its output."""
    tree = TapTree((checkpoint_script, spend.leaf_script))
    checkpoint = _spending([spend], [TxOut(spend.amount, tree.output_script)])
    return checkpoint, replace(spend, outpoint=checkpoint.tx.outpoint(0), tree=tree)


def build_transfer(
    spends: Sequence[Spend], outputs: Sequence[TxOut], checkpoint_script: bytes
) -> Transfer:
    """Unsigned, and the same for the same inputs and outputs. It pays no fee."""
    check_distinct([spend.outpoint for spend in spends])
    held = sum(spend.amount for spend in spends)
    if total(outputs) != held:
        message = f"the outputs of a payment total {total(outputs)} sat, and its inputs {held}"
        raise ProtocolError(message, "amount_mismatch")
    built = [build_checkpoint(spend, checkpoint_script) for spend in spends]
    ark_tx = _spending([onward for _, onward in built], outputs)
    return Transfer(ark_tx, tuple(checkpoint for checkpoint, _ in built))


def accept_cosigned(
    ours: Transfer, ark_tx: Psbt, checkpoints: Sequence[Psbt], signers: Collection[bytes]
) -> Transfer:
    """Our own transfer with the operator's verified signatures; nothing else of its reply is kept.

    A checkpoint signed without its signature on the Ark transaction would be a gift to it.
    """
    theirs = {checkpoint.txid: checkpoint for checkpoint in checkpoints}
    if ark_tx.txid != ours.txid or theirs.keys() != {mine.txid for mine in ours.checkpoints}:
        message = f"the operator answered payment {ours.txid} with other transactions"
        raise VerificationError(message, "transfer_mismatch")
    return Transfer(
        _with_cosignatures(ours.ark_tx, ark_tx, signers),
        tuple(_with_cosignatures(mine, theirs[mine.txid], signers) for mine in ours.checkpoints),
    )


def _spending(spends: Sequence[Spend], outputs: Sequence[TxOut]) -> Psbt:
    locktime = collaborative_locktime([spend.closure for spend in spends])
    tx = Tx(TRUC_VERSION, tuple(spend.txin for spend in spends), (*outputs, ANCHOR), locktime)
    return Psbt(tx.recalled(), tuple(spend.psbt_input() for spend in spends))


def _with_cosignatures(ours: Psbt, theirs: Psbt, signers: Collection[bytes]) -> Psbt:
    requests = ours.sign_requests([xonly(signer) for signer in signers])
    found: list[tuple[SignRequest, bytes]] = []
    for request in requests:
        signature = theirs.inputs[request.index].signature(request.key, request.leaf_hash or b"")
        if signature is not None:
            found.append((request, signature))
    if len(found) != len(requests) or len({r.index for r in requests}) != len(ours.inputs):
        message = f"the operator has not signed every input of {ours.txid}"
        raise VerificationError(message, "missing_signature")
    merged = ours.with_signatures(found)
    for request in requests:
        merged.verify_signature(request.index, request.key, merged.inputs[request.index].leaf)
    return merged
