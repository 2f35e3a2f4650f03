"""The signer has no price for an asset, so only a person lets one go."""

import pytest

from arknode.protocol.assets import (
    AssetGroup,
    AssetInput,
    AssetOutput,
    encode_packet,
    extension_output,
    packet_output,
)
from arknode.protocol.script import subdust_script
from arknode.protocol.tx import TxOut
from tests.actors.assets.scenes import assert_holds, gift
from tests.signing.test_hostile_node import LOOT, Intruder, held

A = "aa" * 34


def moving(*outputs):
    return [AssetGroup(A, (AssetInput(0, 9),), tuple(AssetOutput(*each) for each in outputs))]


@pytest.mark.parametrize("burns", [False, True], ids=["send", "burn"])
def test_it_renews_unattended_and_parts_with_none_unapproved(world, cold, hot, bob, burns):
    asset, to = gift(world, hot, 500, sats=2_000), bob.address()
    hot.refresh(all=True).result()
    parting = hot.assets.burn(asset, 20) if burns else hot.assets.send(to, 20, asset=asset)
    world.run(5)
    (request,) = cold.held()
    what = f"burns 20 of asset {asset}" if burns else f"gives 20 of asset {asset} to {to}"
    assert (request.reason, parting.status) == (f"it {what}", "pending")
    cold.decide(request.id)
    parting.result()
    assert_holds(world, hot, {asset: 480})


def test_no_packet_of_a_hostile_node_passes_as_its_dust(world, cold, hot):
    intruder = Intruder(world, cold, hot)
    cold.set_limits(max_payment=50_000, max_per_day=500_000)
    own, whole = intruder.lock.script, packet_output(moving((0, 9)))
    all_ours, rest = TxOut(50_000, own), TxOut(49_670, own)
    assert intruder.sign(intruder.transfer(all_ours, whole).ark_tx)
    assert intruder.intent(rest, TxOut(330, LOOT), whole)
    for why, outputs in {
        "burns 1": (all_ours, packet_output(moving((0, 8)))),
        "burns 9": (all_ours, packet_output(moving())),
        "issues 1": (all_ours, packet_output(moving((0, 10)))),
        "to no coin": (all_ours, packet_output(moving((2, 9)))),
        "gives 9 of": (TxOut(330, LOOT), rest, whole),
        "gives 9 of asset": (TxOut(1, subdust_script(own)), TxOut(49_999, own), whole),
        "cannot follow": (whole, all_ours),
        "may move": (TxOut(49_999, own), TxOut(1, packet_output(moving()).script)),
        "carries data": (all_ours, extension_output({0: encode_packet(moving((0, 9))), 7: b"x"})),
    }.items():
        assert why in held(intruder.sign, intruder.transfer(*outputs).ark_tx)
        assert why in held(intruder.intent, *outputs)
