"""A three-leaf output is the wallet's own only under a key that the signer's owner has listed."""

import pytest

from arknode import InvalidInput
from tests.actors.three_leaves.scenes import DELEGATE, OTHER, delegates_of, name_delegate


def test_under_a_listed_key_change_and_refreshes_are_no_payments(cold, hot, bob):
    cold.set_limits(max_payment=10_000, max_per_day=10_000, delegates=[f"02{DELEGATE.hex()}"])
    name_delegate(hot)
    hot.grant(500_000)
    hot.send(bob.address(), 4_000).result()
    hot.refresh(all=True).result()
    assert (delegates_of(hot), cold.home.ledger.usage().paid) == ([DELEGATE], 4_000)


@pytest.mark.parametrize("listed", [[], [DELEGATE.hex()]])
def test_a_node_that_names_another_key_gets_no_signature(world, cold, hot, bob, listed):
    cold.set_limits(max_payment=10**6, max_per_day=10**6, delegates=listed)
    first, second = hot.grant(50_000, 50_000)
    name_delegate(hot, OTHER)
    hot.refresh([first])
    hot.send(bob.address(), 4_000, vtxos=[second])
    world.run(120)
    reasons = [held.reason for held in cold.held()]
    assert len(reasons) == 2 and all(OTHER.hex() in reason for reason in reasons)
    assert delegates_of(hot) == [b"", b""]


@pytest.mark.parametrize("listed", [["ab"], DELEGATE.hex(), [7]])
def test_a_list_that_holds_no_keys_is_refused(cold, listed):
    cold.set_limits(delegates=listed)
    with pytest.raises(InvalidInput, match="delegates"):
        cold.home.pinned()
