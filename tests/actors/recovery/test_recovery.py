"""Recovery-only VTXOs, and their backup."""

import pytest

from arknode import InsufficientFunds, NotFound, OperationFailed, Policy, Refused
from arknode.api.channel_views import to_text
from arknode.messages.vtxo import MANAGER, Relay, SpendCompleted
from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import parse_package
from arknode.protocol.vtxo_script import default_tree
from arknode.storage.fraud import is_watching
from arknode.storage.wallet import TERMS
from tests.actors.channels.scenes import AMOUNT, assert_sound, close, opened, refusal, split
from tests.actors.exit.scenes import FEE_COIN, finish
from tests.books import DAY, outside_address


def custom_coin(payer):
    """An output under a script of no wallet's. Returns its outpoint and leaves."""
    with payer.process.store.read() as view:
        terms = TERMS.need(view)
    tree = default_tree(schnorr.xonly_key(b"\x01" * 32), terms.signer, terms.exit_delay)
    payer.grant(80_000)
    address = ArkAddress.of(payer.network, terms.signer, tree.output_key).encode()
    return payer.send(address, 5_000).result().outputs[0], tree.scripts


@pytest.mark.rule("C4")
def test_is_in_no_balance_selection_refresh_sweep_or_listing(world, alice, bob):
    id = opened(alice, bob, grant=AMOUNT)
    at = alice.channel(id).outpoint
    for node in (alice, bob):
        node.process.restart()
        node.sync(full=True)
        assert [coin.outpoint for coin in node.recovery_vtxos()] == [at]
        assert (node.balance().total, node.vtxos(), node.export_exit()) == (0, [], [])
        assert node.dump(kind="vtxo").actors == ()
        with pytest.raises(InsufficientFunds):
            node.send(alice.address(), 1_000)
        for call in (
            lambda node=node: node.send(alice.address(), 1_000, vtxos=[at]),
            lambda node=node: node.refresh([at]).result(),
            lambda node=node: node.offboard(outside_address(), all=True),
            lambda node=node: node.exit(all=True),
        ):
            with pytest.raises((Refused, OperationFailed)):
                call()
    world.advance(alice.channel(id).expires_at - world.now - DAY // 2)
    assert [
        each for node in (alice, bob) for each in node.history(kind="refresh", status="successful")
    ] == []
    assert_sound(alice, bob)


@pytest.mark.rule("C5")
def test_saving_again_keeps_the_delay_and_other_terms_are_refused(alice, bob):
    at, leaves = custom_coin(alice)
    assert refusal(bob.save_recovery_vtxo, at, leaves[:1]) == "amount_mismatch"
    assert refusal(alice.save_recovery_vtxo, at, leaves[:1]) == "wrong_template"
    first = bob.save_recovery_vtxo(at, leaves)
    assert (first.amount, bob.save_recovery_vtxo(at, leaves)) == (5_000, first)

    bob.set_recovery_delay(at, first.delay + 1_024)
    bob.process.restart()
    assert bob.save_recovery_vtxo(at, leaves).delay == first.delay + 1_024
    assert refusal(bob.save_recovery_vtxo, at, leaves[::-1]) == "vtxo_conflict"

    (own,) = parse_package(alice.export_vtxos()).vtxos
    assert refusal(alice.save_recovery_vtxo, own.outpoint, own.leaves) == "vtxo_conflict"
    assert (alice.recovery_vtxos(), len(bob.recovery_vtxos())) == ([], 1)


@pytest.mark.rule("C6")
def test_delay_setter_refuses_overflow_and_touches_no_wallet_vtxo(alice, bob):
    id = opened(alice, bob)
    at, (own,) = bob.channel(id).outpoint, alice.vtxos()
    with pytest.raises(NotFound):
        alice.set_recovery_delay(own.outpoint, 512)
    assert alice.vtxos() == [own]
    for wrong in (65_536 * 512, -1):
        assert refusal(bob.set_recovery_delay, at, wrong) == "invalid_delay"
    assert bob.recovery_vtxos()[0].delay == bob.channel(id).channel_delay

    assert bob.set_recovery_delay(at, 2 * DAY).delay == 338 * 512


@pytest.mark.rule("C7")
def test_completing_a_spend_needs_no_actor_only_for_a_recovery_only_vtxo(world, alice, bob):
    at, leaves = custom_coin(alice)
    bob.save_recovery_vtxo(at, leaves)
    with pytest.raises(NotFound):
        bob.process.ask(MANAGER, Relay(((Outpoint(at), SpendCompleted("ab" * 32)),), True))
    with pytest.raises(NotFound):
        alice.mark_recovery_spent(alice.vtxos()[0].outpoint, "ab" * 32)
    assert bob.mark_recovery_spent(at, "ab" * 32).spent_by == "ab" * 32
    assert bob.mark_recovery_spent(at, "cd" * 32).spent_by == "ab" * 32

    alice.close(wait=False)
    world.advance(6 * DAY)
    with bob.process.store.read() as view:
        assert not is_watching(view)
    assert list(bob.events()) == []


def test_imported_channel_exits_without_peer_or_operator(world, alice, bob):
    id = opened(alice, bob, grant=AMOUNT)
    data, words, before, keys = (
        bob.export_vtxos(),
        bob.mnemonic(),
        bob.channel(id),
        bob._channel(id).keys,
    )
    for node in (alice, bob):
        node.close(wait=False)
    heir = world.wallet("heir", mnemonic=words)
    heir.restore()
    world.operator.stop()

    assert heir.import_vtxos(data).result().amount == 0
    assert (heir.channels(), heir.balance().total) == ([before], 0)
    assert refusal(heir.import_vtxos, data) == "already_imported"
    assert heir.channel_keys() != to_text(keys.public)
    heir.deposit(FEE_COIN, onchain=True)
    forced = heir.force_close(id)
    finish(world, heir)
    assert forced.result().txid == before.final_txid
    assert_sound(heir)


def test_backup_from_before_a_close_does_not_reopen_the_channel(world, alice, bob):
    id = opened(alice, bob)
    data, words = bob.export_vtxos(), bob.mnemonic()
    close(bob, alice, id, split(alice, bob, 20_000))
    assert [entry.amount for entry in parse_package(bob.export_vtxos()).vtxos] == [20_000]
    bob.close(wait=False)

    heir = world.wallet("heir", mnemonic=words)
    heir.restore()
    assert refusal(heir.import_vtxos, data) == "already_spent"
    assert (heir.channels(), heir.balance().spendable) == ([], 20_000)


def test_offer_brings_the_proof_that_a_private_indexer_wants(world, alice, bob):
    world.operator.configure(indexer="private")
    id = opened(alice, bob)
    assert bob.channel_lineage(id) == alice.channel_lineage(id) != []


def test_expiry_is_announced_where_nothing_is_done_unasked(world, alice):
    bob = world.wallet("bob", policy=Policy(automatic=False))
    coin = bob.save_recovery_vtxo(*custom_coin(alice))
    alice.close(wait=False)
    world.advance(coin.expires_at - world.now - DAY)
    assert [event.code for event in bob.events()] == ["recovery_expiring"]
