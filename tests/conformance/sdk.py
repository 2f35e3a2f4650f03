"""Reads the shapes that the files made with the official SDK share."""

from arknode.protocol import schnorr
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.taproot import TapTree
from arknode.protocol.tx import TxOut
from tests.conformance.vectors import load, unhex


def key(file, name, form="xonly"):
    return unhex(load(file)["keys"][name][form])


def tree(scripts):
    return TapTree(tuple(map(unhex, scripts)))


def output(given):
    return TxOut(given["amount"], unhex(given["script"]))


def spend(given):
    leaves, at = tree(given["tapscripts"]), Outpoint.of(given["txid"], given["vout"])
    assert leaves.output_script == unhex(given["pk_script"])
    return Spend(at, given["amount"], leaves, leaves.scripts[given["leaf_index"]])


def assert_same(file, ours, expected):
    """Our PSBT has the SDK's transaction, fields, sighashes and, once signed, signatures."""
    assert (ours.txid, ours.tx.hex()) == (expected["txid"], expected["unsigned_tx"])
    unsigned, signed = (Psbt.from_base64(expected[f"{s}_psbt"]) for s in ("unsigned", "signed"))
    assert (ours.tx, ours.spent) == (unsigned.tx, unsigned.spent)
    assert Psbt.parse(signed.serialize()) == signed
    for entry in expected["inputs"]:
        index = entry["index"]
        mine, theirs = ours.inputs[index], signed.inputs[index]
        assert mine.leaf == theirs.leaf
        assert theirs.taptree in (None, mine.taptree)
        for name, signature in entry["signatures"].items():
            (request,) = ours.sign_requests([key(file, name)], [index])
            assert request.digest == unhex(entry["sighash"])
            assert request.sighash_type == entry["sighash_type"]
            made = schnorr.sign(key(file, name, "secret"), request.digest, bytes(32))
            attached = ours.with_signatures([(request, made)]).inputs[index]
            assert attached.signature(request.key, request.leaf_hash) == unhex(signature)
            assert signed.verify_signature(index, request.key, mine.leaf) == unhex(signature)
    return signed
