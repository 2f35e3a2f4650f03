"""The words do not hold a delegate's key: a restore is told of it, and every copy holds it."""

import json

import pytest

from arknode import InvalidInput, Node, Refused, Unreachable
from arknode.actors.scripts import lock_for
from arknode.messages.coins import KeyRef, Purpose
from arknode.protocol.tx import TxOut
from arknode.sim.transport import Fault
from arknode.storage.wallet import IDENTITY, TERMS
from tests.actors.exit.scenes import FEE_COIN, finish, strand
from tests.actors.three_leaves.scenes import DELEGATE, OTHER, delegates_of, name_delegate
from tests.books import SPREAD, assert_at_rest, assert_audited, crash_at_every_commit, retried

pytestmark = pytest.mark.rule("D2")
KEY = DELEGATE.hex()


def words_of(node):
    words = node.mnemonic()
    node.close()
    return words


@pytest.fixture
def words(alice, bob):
    """Of a wallet that began with two leaves, moved everything to three, and paid 30,000 sat."""
    alice.grant(730_000)
    name_delegate(alice)
    alice.refresh(all=True).result()
    alice.send(bob.address(), 30_000).result()
    return words_of(alice)


def test_a_restore_that_finds_nothing_says_what_to_try_and_a_rescan_finds_all(world, words, bob):
    node = world.wallet("again", mnemonic=words)
    assert "--delegate KEY_OR_URL" in node.restore().advice[0]
    assert "another key" in node.restore(delegates=[OTHER.hex()]).advice[0]
    assert node.balance().total == 0

    assert node.restore(delegates=[f"03{KEY.upper()}"]).advice == ()
    assert node.balance().spendable == 700_000
    assert sorted(node.restore_delegates()) == sorted([KEY, OTHER.hex()])
    assert_at_rest(node)
    assert_audited(node)
    node.send(bob.address(), 1_000).result()
    assert delegates_of(node) == [b""]


def test_a_rescan_outlasts_a_restart_at_every_commit(world, words):
    names = iter(range(1_000))

    def scene():
        return world.wallet(f"again-{next(names)}", mnemonic=words, batch_size=1)

    def check(node, _):
        assert node.balance().spendable == 700_000
        assert_at_rest(node)
        node.close()

    def rescan(node):
        return retried(lambda: node.restore(1, delegates=[KEY]))

    assert crash_at_every_commit(scene, rescan, check, 15 * SPREAD) > 1


def test_coins_under_several_keys_and_later_addresses_are_refreshed_and_exited(world, alice, bob):
    bob.grant(200_000)
    for key in (OTHER, DELEGATE):
        name_delegate(alice, key)
        unpaid = alice.address(new=True)
        bob.send(alice.address(new=True), 50_000).result()
    first = alice.address()
    node = world.wallet("again", mnemonic=words_of(alice))
    node.restore(delegates=[KEY, OTHER.hex()])
    for address in (first, unpaid):
        bob.send(address, 25_000).result()
    node.sync()
    assert sorted(delegates_of(node)) == sorted([OTHER, *[DELEGATE] * 3])

    node.refresh([node.vtxos()[0].outpoint]).result()
    strand(world, node)
    leaving = node.exit(all=True)
    finish(world, node)
    assert node.balance().onchain == 150_000 + FEE_COIN - leaving.result().fee


@pytest.mark.parametrize(
    "given", [["ab"], [f"04{KEY}"], ["00" * 32], [DELEGATE], [KEY] * 17, 7, ["delegate.example"]]
)
def test_what_is_no_delegate_is_refused_and_not_quoted(alice, given):
    with pytest.raises(InvalidInput, match="delegate") as refusal:
        alice.restore(delegates=given)
    assert KEY not in refusal.value.message
    assert alice.restore_delegates() == []


def test_a_url_is_asked_for_its_key(world, alice):
    delegate = world.delegate()
    name_delegate(alice, delegate.key[1:])
    alice.grant(50_000)
    node = world.wallet("again", mnemonic=words_of(alice))
    node.process.intercept = lambda x: Fault.LOSE if "/v1/delegat" in x.path else None
    with pytest.raises(Unreachable, match="its key in hex"):
        node.restore(delegates=[delegate.url])
    node.process.intercept = None
    with pytest.raises(Refused, match="not a delegate"):
        node.restore(delegates=[f"{world.devnet.url}/nothing"])
    node.restore(delegates=[delegate.url])
    assert (node.balance().spendable, node.restore_delegates()) == (
        50_000,
        [delegate.key[1:].hex()],
    )


def test_a_watch_only_wallet_is_told_the_key_too(world, owner):
    owner.grant(50_000)
    watcher = world.wallet("watcher", watch=owner.descriptor())
    watcher.restore(delegates=owner.restore_delegates())
    assert watcher.balance().total == 50_000


def test_a_package_exits_without_the_operator(world, owner):
    owner.grant(50_000)
    package = owner.export_vtxos()
    node = world.wallet("again", mnemonic=words_of(owner))
    strand(world, node)
    node.import_vtxos(package).result()
    assert delegates_of(node) == [DELEGATE]
    leaving = node.exit(all=True)
    finish(world, node)
    assert node.balance().onchain == 50_000 + FEE_COIN - leaving.result().fee


def test_a_package_holds_keys_that_none_of_its_coins_names(world, alice):
    alice.grant(50_000)
    assert "delegates" not in json.loads(alice.export_vtxos())
    name_delegate(alice, OTHER)
    alice.grant(20_000)
    name_delegate(alice)
    package = alice.export_vtxos([max(alice.vtxos(), key=lambda v: -v.amount).outpoint])
    alice.grant(7_000)
    node = world.wallet("again", mnemonic=words_of(alice))
    node.restore()
    with pytest.raises(InvalidInput, match="altered"):
        node.import_vtxos(package.replace(KEY.encode(), OTHER.hex().encode()))
    node.import_vtxos(package).result()
    world.run(60)
    assert node.balance().spendable == 77_000
    assert_at_rest(node)


@pytest.mark.parametrize("copy", ["backup", "mirror"])
def test_a_copy_holds_the_keys_and_finds_what_came_since(world, bob, copy):
    first = name_delegate(original := world.wallet("original"))
    original.close()
    original = world.wallet("original", mirror=world.directory / "mirror")
    bob.grant(50_000)
    if copy == "backup":
        original.backup(world.directory / "copy", spare_addresses=4)
    else:
        original.mirror.wait()
        original.process.mirror_hangs = True
    paid, unpaid = (original.address(new=True) for _ in range(2))
    bob.send(paid, 10_000).result()
    original.process.kill()
    if copy == "mirror":
        Node.restore_mirror(world.directory / "mirror", world.directory / "copy", spare_addresses=4)

    node = world.wallet("copy")
    node.sync()
    bob.send(unpaid, 5_000).result()
    node.sync()
    assert (node.address(), node.balance().spendable) == (first, 15_000)


def test_a_backup_from_before_the_delegate_is_told_its_key(world, alice, bob):
    alice.grant(50_000)
    alice.backup(world.directory / "copy", spare_addresses=0)
    name_delegate(alice)
    alice.send(bob.address(), 10_000).result()
    alice.close()
    node = world.wallet("copy")
    node.sync()
    assert node.balance().total == 0
    node.restore(delegates=[KEY])
    assert [each.amount for each in node.history()] == [-10_000, 50_000]
    assert_at_rest(node)


@pytest.mark.parametrize(("epoch", "index"), [(0, 70), (1, 30)])
def test_a_delegates_coin_leads_a_rescan_to_deposits_that_the_first_scan_left(
    world, alice, epoch, index
):
    alice.rotate()
    with alice.process.store.read() as view:
        keys, key = (IDENTITY.need(view), TERMS.need(view)), KeyRef(epoch, 0, index)
    coin, deposit = (lock_for(*keys, p, key, DELEGATE) for p in (Purpose.VTXO, Purpose.BOARDING))
    world.operator.grant([TxOut(20_000, coin.script)])
    world.chain.fund(deposit.script, 9_000)
    node = world.wallet("again", mnemonic=words_of(alice))
    assert node.restore().advice
    node.restore(delegates=[KEY])
    assert (node.balance().spendable, node.balance().boarding) == (20_000, 9_000)
