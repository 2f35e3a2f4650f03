"""Replies in the shape that arkd gives them."""

from arknode.devnet.wire import Response
from arknode.protocol import schnorr
from arknode.protocol.address import onchain_address
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.psbt_fields import PsbtInput
from arknode.protocol.tx import Tx, TxIn, TxOut

SIGNER, FORFEIT, OLD_SIGNER = (schnorr.public_key(bytes([n]) * 32) for n in (1, 2, 3))


def txid(n):
    return f"{n:064x}"


def script(n):
    return b"\x51\x20" + n.to_bytes(32, "big")


def psbt(n, **fields):
    tx = Tx(3, (TxIn(Outpoint.of(txid(n), 0)),), (TxOut(1_000, script(n)),))
    entry = PsbtInput(TxOut(1_000, script(0)), **(fields or {"key_signature": bytes(64)}))
    return Psbt.of(tx, [entry.witness_utxo]).with_inputs({0: entry})


PROOF = (psbt(1), '{"type":"get-data","expire_at":0}')
INFO = {
    "version": "v0.9.15",
    "signerPubkey": SIGNER.hex(),
    "forfeitPubkey": FORFEIT.hex(),
    "forfeitAddress": onchain_address(script(9), Network.REGTEST),
    "checkpointTapscript": "03010040b27520" + FORFEIT[1:].hex() + "ac",
    "network": "regtest",
    "sessionDuration": "30",
    "unilateralExitDelay": "1024",
    "boardingExitDelay": "144",
    "utxoMinAmount": "500",
    "utxoMaxAmount": "0",
    "vtxoMinAmount": "-1",
    "vtxoMaxAmount": "-1",
    "dust": "330",
    "fees": {
        "intentFee": {
            "offchainInput": "1.0",
            "offchainOutput": "2.0",
            "onchainInput": "3.0",
            "onchainOutput": "4.0",
        },
        "txFeeRate": "0",
    },
    "scheduledSession": None,
    "deprecatedSigners": [{"pubkey": OLD_SIGNER.hex(), "cutoffDate": "1700000000"}],
    "serviceStatus": {},
    "digest": "d1",
    "maxTxWeight": "40000",
    "maxOpReturnOutputs": "3",
}
COSIGNED = {"arkTxid": txid(1), "finalArkTx": "cHNidP8=", "signedCheckpointTxs": ["cHNidP8B"]}
BATCH_EVENTS = {
    "batchStarted": {"id": "b", "intentIdHashes": [txid(1)], "batchExpiry": "604672"},
    "treeTx": {
        "id": "b",
        "topic": [f"{txid(1)}:0"],
        "batchIndex": 1,
        "txid": "",
        "tx": "cHNidP8=",
        "children": {"1": txid(2)},
    },
    "treeSigningStarted": {
        "id": "b",
        "cosignersPubkeys": [SIGNER.hex()],
        "unsignedCommitmentTx": "cHNidP8=",
    },
    "treeNonces": {"id": "b", "txid": txid(2), "nonces": {SIGNER[1:].hex(): "02" * 66}},
    "treeSignature": {"id": "b", "batchIndex": 0, "txid": txid(2), "signature": "03" * 64},
    "batchFinalization": {"id": "b", "commitmentTx": "cHNidP8="},
    "batchFinalized": {"id": "b", "commitmentTxid": txid(3)},
    "batchFailed": {"id": "b", "reason": "not enough\n\x1b[2Jacks"},
}


def vtxo(n, on=None, **changes):
    return {
        "outpoint": {"txid": txid(n), "vout": 1},
        "createdAt": "1700000000",
        "expiresAt": "1700604672",
        "amount": "21000",
        "script": (on or script(n)).hex(),
        "isPreconfirmed": True,
        "isSwept": False,
        "isUnrolled": False,
        "isSpent": False,
        "spentBy": "",
        "commitmentTxids": [txid(7)],
        "settledBy": "",
        "arkTxid": "",
        "assets": [],
        "depth": 1,
    } | changes


def link(n, kind="ARK"):
    return {"txid": txid(n), "type": f"INDEXER_CHAINED_TX_TYPE_{kind}", "spends": []}


def page_of(name, items, request, size=3):
    index = int(dict(request.query)["page.index"])
    total = -(-len(items) // size)
    page = {"current": index, "next": min(index + 1, total), "total": total}
    return {name: items[(index - 1) * size : index * size], "page": page}


def status(grpc, message, number=None, name="", **metadata):
    kind = "type.googleapis.com/ark.v1.ErrorDetails"
    detail = {"@type": kind, "code": number, "name": name, "metadata": metadata}
    return {"code": grpc, "message": message, "details": [] if number is None else [detail]}


def failure(http, *details, **metadata):
    return Response.json(status(*details, **metadata), http)


STALE_DIGEST = status(9, "DIGEST_MISMATCH (49): invalid digest header", 49, "DIGEST_MISMATCH")
