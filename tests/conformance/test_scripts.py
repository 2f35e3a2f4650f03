"""Closures, tap trees and addresses, against arkd and the official SDK."""

import pytest

from arknode.protocol.address import ArkAddress, onchain_address, onchain_script
from arknode.protocol.closure import Closure
from arknode.protocol.delay import Delay
from arknode.protocol.errors import AddressError, ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.schnorr import xonly
from arknode.protocol.script import push
from arknode.protocol.taproot import UNSPENDABLE_KEY, TapTree
from arknode.protocol.vtxo_script import closures, default_tree, exit_delay, tree_of
from tests.conformance import sdk
from tests.conformance.vectors import each, unhex

ADDRESSES, TREES = "sdk/addresses.json", "sdk/taptrees.json"
ENCODING, HASH_LOCKS = "ts-sdk/encoding.json", "ts-sdk/vhtlc.json"


def owned_tree(case):
    delay = Delay(case["exit_delay"], case["unit"] == "seconds")
    tree = default_tree(sdk.key(ADDRESSES, case["owner"]), sdk.key(ADDRESSES, "signer"), delay)
    assert (tree, tree.output_script) == (sdk.tree(case["tapscripts"]), unhex(case["pk_script"]))
    return tree


def test_default_addresses():
    signer = sdk.key(ADDRESSES, "signer", "compressed")
    for case in each(ADDRESSES, "default"):
        network = Network.BITCOIN if case["hrp"] == "ark" else Network.SIGNET
        address = ArkAddress.of(network, signer, owned_tree(case).output_key)
        assert address.encode() == case["address"]
        assert address.subdust_script == unhex(case["subdust_script"])
        assert ArkAddress.parse(case["address"], network, signer) == address


def test_boarding_addresses():
    for case in each(ADDRESSES, "boarding"):
        network, script = Network.parse(case["network"]), owned_tree(case).output_script
        assert onchain_address(script, network) == case["address"]
        assert onchain_script(case["address"], network) == script


def test_valid_addresses_decode():
    for case in each(ENCODING, "address", "valid"):
        keys = (xonly(unhex(case[name])) for name in ("expectedServerKey", "expectedUserKey"))
        address = ArkAddress(case["expectedPrefix"], *keys)
        assert (ArkAddress.decode(case["addr"]), address.encode()) == (address, case["addr"])


def test_invalid_addresses_and_notes_are_not_addresses():
    notes = [case["str"] for case in each(ENCODING, "note", "valid")]
    for text in notes + [case["addr"] for case in each(ENCODING, "address", "invalid")]:
        with pytest.raises(AddressError):
            ArkAddress.decode(text)


def closure(leaf):
    return Closure(
        tuple(sdk.key(TREES, name) for name in leaf["keys"]),
        Delay(leaf["delay"], leaf["unit"] == "seconds") if "delay" in leaf else None,
        leaf.get("locktime"),
        unhex(leaf["condition"]) if "condition" in leaf else None,
    )


def test_trees_of_all_five_closures():
    for case in each(TREES, "trees"):
        tree = tree_of(*map(closure, case["leaves"]))
        assert tree.merkle_root == unhex(case["merkle_root"])
        assert tree.output_script == unhex(case["pk_script"])
        assert tree.encode() == unhex(case["taptree_field"])
        assert TapTree.decode(tree.encode()) == tree
        for given, read in zip(case["leaves"], closures(tree), strict=True):
            leaf = tree.leaf(unhex(given["script"]))
            assert (read, read.kind) == (closure(given), given["kind"])
            assert leaf.hash == unhex(given["leaf_hash"])
            assert leaf.control_block == unhex(given["control_block"])


@pytest.mark.parametrize("file", ["arkd/vtxoscript.json", "ts-sdk/vtxoscript.json"])
def test_output_keys_of_larger_trees(file):
    for case in each(file):
        assert sdk.tree(case["scripts"]).output_key == unhex(case["taprootKey"]), case["name"]


def test_shortest_exit_delay_is_arkds():
    for case in each("arkd/vtxoscript.json"):
        expected = case["smallestExitDelay"]
        delay = Delay(expected["value"], in_seconds=expected["type"] == 0)
        assert exit_delay(sdk.tree(case["scripts"])) == delay, case["name"]


def hash_lock(case):
    sender, receiver, server = (xonly(unhex(case[n])) for n in ("sender", "receiver", "server"))
    condition = b"\xa9" + push(unhex(case["preimageHash"])) + b"\x87"

    def delay(name):
        given = case[f"unilateral{name}Delay"]
        return Delay(given["value"], given["type"] == "seconds")

    return tree_of(
        Closure((receiver, server), condition=condition),
        Closure((sender, receiver, server)),
        Closure((sender, server), locktime=case["refundLocktime"]),
        Closure((receiver,), delay("Claim"), condition=condition),
        Closure((sender, receiver), delay("Refund")),
        Closure((sender,), delay("RefundWithoutReceiver")),
    )


def test_hash_lock_contracts():
    for case in each(HASH_LOCKS, "valid"):
        tree = hash_lock(case)
        assert tree == sdk.tree(case["scripts"].values())
        assert tree == TapTree.decode(unhex(case["taproot"]["tapTree"]))
        assert xonly(unhex(case["taproot"]["internalKey"])) == UNSPENDABLE_KEY
        address = ArkAddress.of(Network.REGTEST, unhex(case["server"]), tree.output_key)
        assert address.encode() == case["expected"]


def test_impossible_delays_in_seconds_are_refused():
    # The file's other refusals are rules of the SDK's contract class, which has no twin here.
    for case in each(HASH_LOCKS, "invalid", where=lambda case: "512" in case["error"]):
        with pytest.raises(ProtocolError, match="not a possible delay"):
            hash_lock(case)
