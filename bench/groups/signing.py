"""Building and signing, beside the official SDK. Every payment and every round is a new one."""

from __future__ import annotations

import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from arknode.adapters.signer import BranchSigner
from arknode.protocol import musig, schnorr
from arknode.protocol.branch import verify_branch
from arknode.protocol.delay import Delay
from arknode.protocol.offchain import build_transfer
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.tree import TreeLeaf, TreeNode, sweep_root, vtxo_tree
from arknode.protocol.tx import Tx, TxIn, TxOut
from arknode.protocol.vtxo_script import default_tree, sweep_script
from bench import sdk
from bench.measure import Row, interleave, timed
from bench.stage import check

SECRET = os.urandom(32)
OWNER = schnorr.xonly_key(SECRET)
SIGNER, FORFEIT_KEY, PAYEE = (schnorr.xonly_key(os.urandom(32)) for _ in range(3))
DELAY, LIFETIME = Delay.seconds(86_528), Delay.seconds(604_672)
CHECKPOINT_SCRIPT = sweep_script(FORFEIT_KEY, DELAY)
OURS = default_tree(OWNER, SIGNER, DELAY)
OUTPUTS = (
    TxOut(21_000, default_tree(PAYEE, SIGNER, DELAY).output_script),
    TxOut(79_000, OURS.output_script),
)
USERS, DEPTH, ROUNDS = 64, 7, 5


@dataclass(frozen=True)
class Round:
    """What the operator sends one cosigner, as it comes off the wire."""

    commitment: str
    nodes: list[dict[str, object]]
    nonces: dict[str, dict[str, str]]


def run(scratch: Path) -> list[Row]:
    with sdk.running() as peer:
        txid = os.urandom(32).hex()
        _check_alike(_pay(txid), _sdk_pay(peer, txid))
        rate = interleave(
            {
                "ours": lambda: bool(_pay(os.urandom(32).hex())),
                "sdk": lambda: bool(_sdk_pay(peer, os.urandom(32).hex())),
            }
        )
        pairs = [(_time_branch(), _time_sdk_branch(peer)) for _ in range(1 + ROUNDS)][1:]
    ours, theirs = (1 / statistics.median(side) for side in zip(*pairs, strict=True))
    return [
        Row("build and sign a payment vs the SDK", rate["ours"], rate["sdk"], 10),
        Row("validate and sign a 7-deep branch vs the SDK", ours, theirs, 50),
    ]


def _pay(txid: str) -> list[str]:
    spend = Spend.collaborative(Outpoint.of(txid, 0), 100_000, OURS)
    transfer = build_transfer([spend], OUTPUTS, CHECKPOINT_SCRIPT)
    return [
        psbt.signed([OWNER], lambda _, digest: schnorr.sign(SECRET, digest)).to_base64()
        for psbt in (transfer.ark_tx, *transfer.checkpoints)
    ]


def _sdk_pay(peer: sdk.Sdk, txid: str) -> list[str]:
    signed: list[str] = peer(
        "payment",
        secret=SECRET.hex(),
        owner=OWNER.hex(),
        signer=SIGNER.hex(),
        delay=DELAY.value,
        checkpointScript=CHECKPOINT_SCRIPT.hex(),
        txid=txid,
        amount=100_000,
        outputs=[(output.amount, output.script.hex()) for output in OUTPUTS],
    )
    return signed


def _check_alike(ours: list[str], theirs: list[str]) -> None:
    for pair in zip(map(Psbt.from_base64, ours), map(Psbt.from_base64, theirs), strict=True):
        check(pair[0].txid == pair[1].txid, "the SDK built another payment")
        for psbt in pair:
            psbt.verify_input(0, skip=[SIGNER])


def _round(cosigner: bytes) -> Round:
    operator, *others = (schnorr.public_key(os.urandom(32)) for _ in range(USERS))
    leaves = [TreeLeaf(OUTPUTS[1:], (cosigner, operator))]
    leaves += [TreeLeaf(OUTPUTS[:1], (key, operator)) for key in others]
    tree = vtxo_tree(leaves, FORFEIT_KEY, LIFETIME)
    commitment = Tx(2, (TxIn(Outpoint.of(os.urandom(32).hex(), 0)),), (tree.output,))
    path = [
        node
        for node in tree.nodes(commitment.outpoint(0))
        if cosigner in node.psbt.inputs[0].cosigners
    ]
    check(len(path) == DEPTH, f"the branch is {len(path)} deep")
    return Round(
        Psbt.of(commitment, [tree.output]).to_base64(),
        [_chunk(node) for node in path],
        {
            node.psbt.txid: {key[1:].hex(): _nonce().hex() for key in node.psbt.inputs[0].cosigners}
            for node in path
        },
    )


def _chunk(node: TreeNode) -> dict[str, object]:
    return {"txid": node.psbt.txid, "tx": node.psbt.to_base64(), "children": dict(node.children)}


def _nonce() -> bytes:
    return schnorr.public_key(os.urandom(32)) + schnorr.public_key(os.urandom(32))


def _time_branch() -> float:
    secret = os.urandom(32)
    cosigner = schnorr.public_key(secret)
    round = _round(cosigner)
    musig._taproot_key_agg.cache_clear()  # What the operator worked out must not serve us.
    started = time.perf_counter()
    nodes = [Psbt.from_base64(str(node["tx"])) for node in round.nodes]
    commitment = Psbt.from_base64(round.commitment).tx
    branch = verify_branch(commitment, nodes, cosigner, OUTPUTS[1:], FORFEIT_KEY, LIFETIME)
    nonces = {
        txid: {bytes.fromhex(key): bytes.fromhex(nonce) for key, nonce in given.items()}
        for txid, given in round.nonces.items()
    }
    signatures = BranchSigner(secret, branch, os.urandom).sign(nonces)
    seconds = time.perf_counter() - started
    check(len(signatures) == DEPTH, "a transaction went unsigned")
    return seconds


def _time_sdk_branch(peer: sdk.Sdk) -> float:
    round, root = _round(bytes.fromhex(peer("session"))), sweep_root(FORFEIT_KEY, LIFETIME).hex()

    def sign() -> None:
        check(peer("branch", **vars(round), sweepRoot=root) == DEPTH, "the SDK skipped some")

    return timed(sign)
