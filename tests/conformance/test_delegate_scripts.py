"""Three-leaf scripts, against the official SDK."""

from arknode.protocol.address import ArkAddress
from arknode.protocol.delay import Delay
from arknode.protocol.network import Network
from arknode.protocol.vtxo_script import default_tree
from tests.conformance import sdk
from tests.conformance.vectors import each, unhex

SCRIPTS = "delegation/scripts.json"


def test_three_leaf_scripts_and_addresses():
    signer = sdk.key(SCRIPTS, "signer")
    for case in each(SCRIPTS, "cases"):
        owner = sdk.key(SCRIPTS, case["owner"])
        delay = Delay(case["exit_delay"], case["unit"] == "seconds")
        tree = default_tree(owner, signer, delay, sdk.key(SCRIPTS, case["delegate"], "compressed"))
        assert tree == sdk.tree(case["tapscripts"])
        assert tree.output_script == unhex(case["pk_script"])
        assert [tree.leaf(s).control_block.hex() for s in tree.scripts] == case["control_blocks"]
        for network, prefix in ((Network.BITCOIN, "ark"), (Network.SIGNET, "tark")):
            address = ArkAddress.of(network, signer, tree.output_key)
            assert address.encode() == case["addresses"][prefix]
        plain = ArkAddress.of(Network.SIGNET, signer, default_tree(owner, signer, delay).output_key)
        assert plain.encode() == case["address_without_delegate"]
