"""A wallet with no secret, beside the one that has the seed."""

import pytest

from arknode import Reader
from arknode.messages.errors import InvalidInput, WatchOnly
from arknode.protocol.descriptor import Descriptor
from arknode.protocol.errors import ProtocolError
from arknode.protocol.keys import Account
from arknode.protocol.network import Network

WORDS = "abandon " * 11 + "about"
HOUR = 3600


@pytest.fixture
def cold(world):
    return world.wallet("cold", automatic=False)


@pytest.fixture
def watcher(world, cold):
    node = world.wallet("watcher", watch=cold.descriptor())
    node.sync()
    return node


def descriptor(network=Network.BITCOIN, accounts=(0,)):
    made = [Account.from_mnemonic(WORDS, network, "", account) for account in accounts]
    return Descriptor(made[0].fingerprint, tuple(each.xpub for each in made)).encode(network)


def test_the_descriptor_has_the_origin_and_key_of_the_bip86_vector():
    assert descriptor().startswith("tr([73c5da0a/86h/0h/0h]xpub6BgBgsespWvERF3LHQu6Cnqdvf")
    assert len(Descriptor.parse(descriptor(accounts=(0, 1)) + "\n").xpubs) == 2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace("73c5", "73c6"), "checksum"),
        (lambda text: text.replace("xpub", "xprv"), "private key"),
        (lambda text: text.replace("tr(", "wpkh("), "not of the form"),
        (lambda text: f"{text} {text}", "in order"),
        (lambda text: WORDS, "not of the form"),
        (lambda text: " ", "empty"),
    ],
)
def test_a_bad_descriptor_is_refused_with_its_cause_and_never_quoted(spoil, cause):
    with pytest.raises(ProtocolError, match=cause) as caught:
        Descriptor.parse(spoil(descriptor()))
    assert "abandon" not in str(caught.value) and "6BgB" not in str(caught.value)


def test_a_descriptor_of_another_network_makes_no_wallet(world):
    with pytest.raises(InvalidInput, match="another network"):
        world.wallet("watcher", watch=descriptor())
    assert not (world.directory / "watcher").exists()


def test_it_issues_addresses_verifies_receipts_and_keeps_exit_data(world, bob, cold, watcher):
    bob.grant(50_000)
    bob.send(watcher.address(label="order 1"), 7_000).wait()
    world.settle()  # It listens, so nobody has to ask.
    assert watcher.balance().total == 7_000
    assert len(watcher.export_exit()) >= 3
    assert watcher.audit().ok and not (watcher.directory / "seed.json").exists()
    assert watcher.descriptor() == cold.descriptor()


def test_its_invoices_are_paid(world, bob, watcher):
    bob.grant(50_000)
    invoice = watcher.invoices.create(7_000)
    bob.pay(invoice.uri).result()
    world.run(1)
    assert watcher.invoices.get(invoice.id).status == "paid"


def test_it_sees_what_the_seed_spends(world, bob, cold, watcher):
    cold.grant(50_000)
    cold.send(bob.address(), 7_000).wait()
    watcher.sync()
    assert watcher.balance().total == cold.balance().total == 43_000


def test_it_finds_the_coins_of_every_epoch_in_its_descriptor(world, cold):
    cold.grant(5_000)
    cold.rotate()
    cold.grant(6_000)
    watcher = world.wallet("watcher", watch=cold.descriptor())
    watcher.restore()
    assert watcher.balance().total == 11_000


def test_what_needs_a_key_is_refused_at_once_and_leaves_nothing(world, bob, cold, watcher):
    watcher.grant(50_000)
    watcher.deposit(20_000)
    watcher.deposit(20_000, onchain=True)
    ark, chain, before = bob.address(), bob.address(onchain=True), watcher.history()
    for call in (
        lambda: watcher.pay(ark, 1_000),
        lambda: watcher.pay([(ark, 1_000), (chain, 1_000)]),
        lambda: watcher.send(ark, 1_000),
        lambda: watcher.spend_onchain(chain, 1_000),
        watcher.refresh,
        watcher.board,
        lambda: watcher.exit(all=True),
        watcher.rotate,
        watcher.export_vtxos,
        watcher.mnemonic,
    ):
        with pytest.raises(WatchOnly, match="watch-only"):
            call()
    assert watcher.history() == before
    assert watcher.send(ark, 1_000, dry_run=True).movement.amount == -1_000
    assert watcher.psbt(watcher.spend_onchain(chain, 1_000, external_signer=True).wait().id)


def test_it_warns_of_expiry_and_starts_nothing(world, watcher):
    watcher.grant(50_000)
    world.advance(watcher.vtxos()[0].expires_at - world.now - 3 * HOUR)
    world.run(HOUR)
    warnings = [event for event in watcher.events() if event.code == "near_expiry"]
    assert len(warnings) == 1 and "watch-only" in warnings[0].message
    assert [movement.kind for movement in watcher.history()] == ["receive"]
    alerts = {alert.code: alert.message for alert in watcher.health().alerts}
    assert "where the seed is" in alerts["near_expiry"]


def test_its_backup_and_its_mirror_are_watch_only_too(world, cold, tmp_path):
    watcher = world.wallet("watcher", watch=cold.descriptor(), mirror=tmp_path / "mirror")
    watcher.grant(5_000)
    watcher.backup(world.directory / "copy")
    watcher.close()
    Reader.restore_mirror(tmp_path / "mirror", world.directory / "mirrored")
    for name in ("copy", "mirrored"):
        copy = world.wallet(name)
        assert (copy.balance().total, copy.descriptor()) == (
            5_000,
            cold.descriptor(),
        )
