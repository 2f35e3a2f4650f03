"""A note that the operator has minted."""

import pytest

from arknode import Node, Refused
from tests.books import assert_at_rest
from tests.interop.flows import confirm, die_before, wait_for_spendable

pytestmark = pytest.mark.interop


@pytest.mark.rule("D18", "DF6")
def test_a_note_is_redeemed_once_less_its_fee_across_a_kill(network, wallet):
    network.set_intent_fees(offchain_input='inputType == "note" ? amount * 0.01 : 0.0')
    alice, bob = wallet(network), wallet(network)
    note, small = network.note(21_000), network.note(332)
    with pytest.raises(Refused, match="after a fee of 4"):
        alice.redeem(small)

    die_before("submit_tree_signatures", alice, "redeem", note=note)
    with Node.open(alice.directory) as alice:
        done = confirm(network, alice, alice.redeem(note))
        assert (done.amount, done.fee) == (20_790, 210)
        assert alice.redeem(note).id == done.id
        assert [each.id for each in alice.history()] == [done.id]
        alice.send(bob.address(), 5_000).result(30)
        wait_for_spendable(bob, 5_000)
        assert_at_rest(alice)
    with pytest.raises(Refused) as caught:
        bob.redeem(note)
    assert caught.value.code == "note_used"
