"""An operator that changes its terms under coins that we hold."""

import pytest

from arknode.storage.coins import VTXOS
from tests.actors.scanner.scenes import mine
from tests.books import DAY, assert_at_rest
from tests.probes import events, requests, stored

pytestmark = pytest.mark.rule("FF15")


def locks(node):
    return stored(node, lambda view: [coin.vtxo.lock for coin in VTXOS.values(view)])


def signers(node):
    return {lock.signer for lock in locks(node)}


def test_coins_keep_the_exit_delay_that_they_were_made_with(world, alice, bob):
    alice.grant(50_000)
    address, (before,) = alice.address(), locks(alice)
    world.operator.configure(exit_delay=512 * 100)
    alice.process.restart()
    bob.grant(30_000)
    bob.send(address, 20_000).result()
    alice.sync()
    assert alice.address() != address and locks(alice) == [before] * 2
    alice.send(bob.address(), 60_000).result()
    assert [lock.delay.value for lock in locks(alice)] == [512 * 100]
    assert_at_rest(alice)


@pytest.mark.rule("E7")
def test_coins_move_off_a_deprecated_signer_at_once_if_it_has_a_cutoff(world, alice, bob):
    alice.deposit(40_000)
    alice.grant(50_000)
    address = alice.address()
    world.operator.rotate_signer(cutoff=int(world.now) + DAY)
    alice.process.restart()
    alice.sync()
    assert [m.status for m in alice.history(kind="forward")] == ["pending"] * 2
    bob.sync()
    bob.grant(30_000)
    bob.send(address, 20_000).result()
    alice.sync()
    mine(world, alice)
    assert (alice.balance().spendable, signers(alice)) == (
        110_000,
        {world.operator.keys.signer[1:]},
    )
    assert all(m.origin for m in alice.history(kind="forward"))
    assert_at_rest(alice)


@pytest.mark.rule("E7")
def test_signer_without_a_cutoff_is_left_after_six_blocks(world, alice):
    alice.grant(50_000)
    world.operator.rotate_signer()
    alice.sync()
    mine(world, alice, 5)
    assert alice.history(kind="forward") == []
    mine(world, alice)
    mine(world, alice)
    assert signers(alice) == {world.operator.keys.signer[1:]}


def test_coins_found_past_the_cutoff_stay_visible_and_are_not_spent(world, alice):
    alice.deposit(40_000)
    alice.grant(50_000)
    alice.process.kill()
    world.operator.rotate_signer(cutoff=int(world.now) + 600)
    world.advance(3_600)
    alice.process.start()
    alice.sync()
    assert {event.code for event in events(alice, "warning")} == {"signer_retired"}
    assert (alice.balance().spendable, alice.balance().total) == (0, 90_000)
    assert alice.history(kind="forward") == [] and "retired" in alice.vtxos()[0].dispute


@pytest.mark.rule("E7")
def test_idle_node_learns_of_a_cutoff_that_is_announced_two_hours_ahead(world, alice):
    alice.grant(50_000)
    world.advance(600)
    asked = requests(alice)["/v1/info"]
    cutoff = int(world.now) + 7_200
    world.operator.rotate_signer(cutoff=cutoff)
    for _ in range(11):
        world.advance(600)
    assert world.now < cutoff and signers(alice) == {world.operator.keys.signer[1:]}
    assert requests(alice)["/v1/info"] - asked <= 4
