"""Schnorr signatures, taproot outputs and key-path sighashes."""

from arknode.protocol import schnorr
from arknode.protocol.address import onchain_address, onchain_script
from arknode.protocol.network import Network
from arknode.protocol.script import p2tr
from arknode.protocol.sighash import Sighasher, join_signature
from arknode.protocol.taproot import LEAF_VERSION, Leaf, branch_hash, leaf_hash
from arknode.protocol.tx import Tx, TxOut
from tests.conformance.vectors import each, unhex

SIGNATURES, WALLET = "bip340/test-vectors.csv", "bip341/wallet-test-vectors.json"


def test_signatures_verify_as_published():
    for row in each(SIGNATURES):
        parts = (unhex(row[name]) for name in ("public key", "message", "signature"))
        assert schnorr.verify(*parts) == (row["verification result"] == "TRUE"), row["index"]


def test_digests_are_signed_as_published():
    for row in each(SIGNATURES, where=lambda row: row["secret key"] and len(row["message"]) == 64):
        secret, digest, aux = (unhex(row[name]) for name in ("secret key", "message", "aux_rand"))
        assert schnorr.xonly_key(secret) == unhex(row["public key"])
        assert schnorr.sign(secret, digest, aux) == unhex(row["signature"])


def root_and_leaves(node):
    if isinstance(node, dict):
        return leaf_hash(unhex(node["script"]), node["leafVersion"]), [node]
    if node is None:
        return b"", []
    (left, first), (right, second) = map(root_and_leaves, node)
    return branch_hash(left, right), first + second


def test_taproot_outputs_addresses_and_control_blocks():
    for case in each(WALLET, "scriptPubKey"):
        expected = case["expected"]
        root, leaves = root_and_leaves(case["given"]["scriptTree"])
        script = p2tr(schnorr.tweak_public(unhex(case["given"]["internalPubkey"]), root)[0])
        assert script == unhex(expected["scriptPubKey"])
        assert onchain_address(script, Network.BITCOIN) == expected["bip350Address"]
        assert onchain_script(expected["bip350Address"], Network.BITCOIN) == script
        for leaf, block in zip(leaves, expected.get("scriptPathControlBlocks", []), strict=True):
            if leaf["leafVersion"] == LEAF_VERSION:
                assert Leaf(unhex(leaf["script"]), unhex(block)).opens(script)


def test_key_path_witnesses_of_every_sighash_type():
    for case in each(WALLET, "keyPathSpending"):
        tx = Tx.from_hex(case["given"]["rawUnsignedTx"])
        spent = case["given"]["utxosSpent"]
        hasher = Sighasher(tx, [TxOut(o["amountSats"], unhex(o["scriptPubKey"])) for o in spent])
        final = Tx.from_hex(case["auxiliary"]["fullySignedTx"])
        assert final.hex() == case["auxiliary"]["fullySignedTx"]
        for spend in case["inputSpending"]:
            given = spend["given"]
            digest = hasher.digest(given["txinIndex"], None, given["hashType"])
            assert digest == unhex(spend["intermediary"]["sigHash"])
            root = unhex(given["merkleRoot"] or "")
            secret = schnorr.tweak_secret(unhex(given["internalPrivkey"]), root)
            witness = join_signature(schnorr.sign(secret, digest, bytes(32)), given["hashType"])
            assert [witness.hex()] == spend["expected"]["witness"]
            assert final.inputs[given["txinIndex"]].witness == (witness,)
