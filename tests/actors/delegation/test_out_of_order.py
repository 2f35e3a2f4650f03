"""Renewals whose new coin reaches the wallet before the old one is known to be spent."""

from dataclasses import replace

import pytest

from tests.actors.delegation.scenes import (
    HOUR,
    assert_sound,
    comes_back,
    delegated,
    hiding,
    renewed_while_off,
)


@pytest.mark.rule("D2", "D9")
@pytest.mark.parametrize("paid", [0, 9_000])
def test_package_from_before_a_renewal_counts_no_coin_twice(world, alice, bob, paid):
    delegated(world, alice, 100_000)
    words, package = alice.mnemonic(), alice.export_vtxos()
    renewed_while_off(world, alice)
    comes_back(world, alice)
    if paid:
        alice.send(bob.address(), paid).result()
    alice.close()
    world.advance(HOUR)
    heir = world.wallet("heir", mnemonic=words)
    heir.import_vtxos(package).result()
    world.run(600)
    heir.sync(full=True)
    assert_sound(heir, 99_500 - paid)


@pytest.mark.rule("D9")
def test_spend_that_the_indexer_shows_hours_late_leaves_no_coin_behind(world, alice):
    delegate = delegated(world, alice, 100_000)
    (old,) = alice.vtxos()
    renewed_while_off(world, alice)
    delegate.kill()
    alice.process.restart()
    unspent = {"spent": False, "spent_by": "", "settled_by": ""}
    catch_up = hiding(
        alice, lambda row: replace(row, **unspent) if row.outpoint == old.outpoint else row
    )
    world.run(60)
    world.advance(2 * HOUR)
    world.run(180)
    assert len(alice.vtxos()) == 2
    catch_up()
    alice.sync(full=True)
    world.run(600)
    assert_sound(alice, 99_500)


@pytest.mark.rule("D2", "D12")
@pytest.mark.parametrize("paid", [0, 9_000])
def test_renewed_coin_that_a_restore_finds_rests_on_trust(world, alice, bob, paid):
    delegate, words = delegated(world, alice, 100_000), alice.mnemonic()
    renewed_while_off(world, alice)
    comes_back(world, alice)
    if paid:
        alice.send(bob.address(), paid).result()
    alice.grant(20_000)
    alice.close()
    heir = world.wallet("heir", mnemonic=words, delegates=[delegate.key.hex()])
    heir.restore()
    trust = {coin.amount: coin.on_trust for coin in heir.vtxos()}
    assert trust == {99_500 - paid: True, 20_000: False}
    heir.refresh(all=True).result()
    assert not any(coin.on_trust for coin in heir.vtxos())
    assert_sound(heir, 119_500 - paid)
