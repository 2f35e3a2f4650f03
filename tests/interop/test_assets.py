"""An asset of the official SDK's making, there and back, under each operator."""

import pytest

from tests.books import assert_at_rest, assert_audited
from tests.interop.flows import confirm
from tests.interop.stack.process import wait_until

pytestmark = pytest.mark.interop
SUPPLY, PAID = 2**64 - 1, 2**63 + 1_250


def test_the_sdk_issues_an_asset_pays_it_and_is_paid_it_back(network, wallet, sdk_wallet):
    ours, theirs = wallet(network), sdk_wallet(network)
    network.fund(theirs.boarding_address(), 50_000)
    network.mine()
    theirs.board()
    network.mine()
    theirs.wait_for_vtxos(50_000)
    asset = theirs.issue(SUPPLY, name="Test token", ticker="TKN", decimals=2)
    wait_until(lambda: theirs.assets() == {asset: SUPPLY}, "the asset to be issued")

    theirs.send_asset(ours.address(), asset, PAID, sats=2_000)
    wait_until(lambda: ours.assets.balance(asset).spendable == PAID, "the asset to arrive")
    info = ours.assets.info(asset)
    assert (info.ticker, info.decimals, info.verified, info.supply) == ("TKN", 2, True, SUPPLY)

    confirm(network, ours, ours.refresh(all=True))
    assert [(coin.finality, coin.assets) for coin in ours.vtxos()] == [("settled", {asset: PAID})]

    ours.assets.send(f"bitcoin:?ark={theirs.address()}&assetid={asset}&amount=12.5").result(30)
    ours.assets.burn(asset, 8).result(30)
    restored = wallet(network, ours.mnemonic())
    wait_until(lambda: restored.assets.balance(asset).spendable == 2**63 - 8, "the restore")
    restored.close()

    ours.assets.send(theirs.address(), asset=asset, all=True).result(30)
    wait_until(lambda: theirs.assets() == {asset: SUPPLY - 8}, "the asset to be back")
    assert (ours.assets.balances(), ours.balance().spendable) == ([], 2_000 - 2 * 330)
    moved = [movement.assets[0].amount for movement in ours.assets.history(asset)]
    assert moved == [8 - 2**63, -8, -1_250, PAID]
    assert_at_rest(ours)
    assert_audited(ours)
