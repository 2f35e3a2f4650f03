"""Nothing but a send or a burn parts with an asset, and only proven units are shown."""

from dataclasses import replace

import pytest

from arknode import InsufficientFunds, Refused
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from arknode.storage import assets as tables
from tests.actors.assets.scenes import assert_holds, coins, gift
from tests.actors.exit.scenes import finish
from tests.books import outside_address, paid_onchain


def misstate(world, outpoint, assets):
    records = world.operator.records
    records.put_vtxo(replace(records.vtxos[outpoint], assets=assets))


@pytest.mark.rule("DF5")
def test_send_all_takes_the_sats_that_the_preview_said(world, alice, bob):
    asset = gift(world, alice, 500)
    alice.grant(10_000)
    assert alice.send(bob.address(), all=True, dry_run=True).movement.amount == -10_000
    assert alice.send(bob.address(), all=True).result().amount == -10_000
    assert_holds(world, alice, {asset: 500})


@pytest.mark.rule("DF4")
def test_part_of_an_asset_coin_goes_on_chain_and_the_asset_stays(world, alice):
    asset = gift(world, alice, 500, sats=100_000)
    with pytest.raises(Refused):
        alice.send_onchain(outside_address(), 40_000)
    with pytest.raises(InsufficientFunds, match="a refresh frees"):
        alice.send(alice.address(), 40_000)
    alice.refresh(all=True).result()
    alice.send_onchain(outside_address(), 40_000).result()
    assert paid_onchain(world, outside_address()) == 40_000
    assert_holds(world, alice, {asset: 500})


@pytest.mark.rule("D21")
def test_units_that_only_the_indexer_lists_are_not_shown(world, alice):
    coin = world.operator.issue(TxOut(330, alice.script()), 5)
    (asset,) = coin.assets
    misstate(world, coin.outpoint, {asset: 5_000, "ab" * 34: 1})
    alice.sync(full=True)
    assert [(each.asset, each.total) for each in alice.assets.balances()] == [(asset, 5)]
    assert coins(alice) == [(330, 5)]
    assert [[move.amount for move in e.assets] for e in alice.events() if e.assets] == [[5]]


@pytest.mark.parametrize("listed", [0, 4])
def test_an_indexer_that_lists_too_few_gets_no_refresh_to_burn_them(world, alice, listed):
    asset = gift(world, alice, 5)
    (coin,) = alice.vtxos()
    misstate(world, coin.outpoint, {asset: listed} if listed else {})
    alice.sync(full=True)
    assert alice.refresh(all=True).wait().status == "failed"
    misstate(world, coin.outpoint, {asset: 5})
    assert_holds(world, alice, {asset: 5})


@pytest.mark.rule("D19")
def test_an_exit_takes_no_coin_whose_path_would_publish_an_asset_coin(world, alice, bob):
    asset = gift(world, alice, 500, sats=100_000)
    alice.deposit(50_000, onchain=True)
    _, carrier, _ = alice.assets.send(bob.address(), 1, asset=asset).result().outputs
    plain = alice.send(bob.address(), 1_000).result().outputs[1]
    for named in ({"all": True}, {"vtxos": [plain]}):
        with pytest.raises(Refused, match=f"would abandon the assets on {carrier}"):
            alice.exit(**named)
    assert plain in alice.exit(all=True, abandon_assets=True, dry_run=True).movement.inputs
    alice.refresh([plain]).result()
    assert list(alice.exit(all=True).movement.skipped) == [carrier]
    assert alice.assets.balance(asset).spendable == 499


def test_an_exit_that_names_the_coin_shows_and_books_the_loss(world, alice):
    asset = gift(world, alice, 500, sats=100_000)
    alice.deposit(50_000, onchain=True)
    leaving = alice.exit([alice.vtxos()[0].outpoint])
    assert [move.amount for move in leaving.movement.assets] == [-500]
    assert alice.assets.balance(asset).exiting == 500
    finish(world, alice)
    assert_holds(world, alice, {})


def test_rotation_and_a_refund_leave_the_asset_whole(world, alice, bob):
    alice.grant(10_000)
    invoice = alice.invoices.create(1_000)
    script = ArkAddress.decode(invoice.address).script
    (asset,) = world.operator.issue(TxOut(1_000, script), 500).assets
    alice.sync()
    alice.invoices.refund(invoice.id, bob.address(), key="back").result()
    before = {coin.outpoint for coin in alice.vtxos()}
    alice.rotate()
    for _ in range(8):
        world.chain.mine(6)
        world.run(60)
    assert before.isdisjoint(coin.outpoint for coin in alice.vtxos())
    assert_holds(world, alice, {asset: 500})
    assert_holds(world, bob, {})


def test_a_package_brings_its_assets_into_balance_and_history(world, alice):
    other = world.wallet("other", mnemonic=alice.mnemonic(), automatic=False)
    other.sync()
    asset = gift(world, alice, 500)
    assert [move.amount for move in other.import_vtxos(alice.export_vtxos()).result().assets] == [
        500
    ]
    assert_holds(world, other, {asset: 500})


def test_a_store_without_the_index_is_read_and_then_gets_it(world, alice, bob):
    asset = gift(world, alice, 500, sats=1_000)
    with alice.process.store.write() as txn:
        for table in (tables.HOLDINGS, tables.BY_UNITS, tables.UNITS, tables.INDEXED):
            for key in table.keys(txn):
                table.delete(txn, key)
    assert alice.assets.balance(asset).spendable == 500
    alice.assets.send(bob.address(), 1, asset=asset).result()
    assert_holds(world, alice, {asset: 499})
    with alice.process.store.write() as txn:
        tables.UNITS.add(txn, f"{asset} spendable")
    assert [each.code for each in alice.audit().problems] == ["balance_mismatch"]
