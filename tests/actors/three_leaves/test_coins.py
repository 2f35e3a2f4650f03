"""A coin whose script names a delegate does all that any other does."""

import pytest

from arknode.storage.delegate_keys import delegate_keys
from tests.actors.three_leaves.scenes import DELEGATE, OTHER, delegates_of, name_delegate
from tests.books import assert_at_rest, assert_audited


@pytest.mark.rule("D1")
def test_new_scripts_name_the_delegate_and_earlier_ones_stay_watched(alice, bob):
    boarding, onchain = alice.address(boarding=True), alice.address(onchain=True)
    given = [alice.address(), name_delegate(alice, OTHER), name_delegate(alice)]
    assert len(set(given)) == 3
    assert (alice.address(boarding=True), alice.address(onchain=True)) == (boarding, onchain)
    alice.process.restart()
    assert alice.address() == given[-1]

    bob.grant(100_000)
    for address in given:
        bob.send(address, 10_000).result()
    alice.sync()
    assert sorted(delegates_of(alice)) == sorted([b"", OTHER, DELEGATE])
    with alice.process.store.read() as view:
        assert set(delegate_keys(view)) == {OTHER, DELEGATE}

    alice.send(bob.address(), 25_000).result()
    assert delegates_of(alice) == [DELEGATE]
    alice.refresh().result()
    assert (delegates_of(alice), alice.balance().spendable) == ([DELEGATE], 5_000)
    assert_at_rest(alice)
    assert_audited(alice)
