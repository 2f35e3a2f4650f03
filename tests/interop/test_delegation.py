"""Our delegate with the official SDK and with our wallet, and the SDK's wallet restored here."""

import pytest

from arknode import Node
from arknode.actors.delegation.composing import Composer
from arknode.messages.delegate_server import DelegateSettings
from arknode.server import DelegateServer
from tests.books import DAY, assert_at_rest, assert_audited
from tests.interop.flows import board, confirm, fresh_address, mine_until, wait_for_spendable
from tests.interop.stack.process import wait_until

pytestmark = pytest.mark.interop
FUNDS, FEE = 700_000, 400


@pytest.fixture
def delegate(network, wallet):
    """The delegate's node, and its URL."""
    node = wallet(network)
    with DelegateServer(node, "127.0.0.1:0", DelegateSettings(fee=FEE)) as server:
        yield node, server.url


def boarded(network, theirs):
    network.fund(theirs.boarding_address(), FUNDS)
    network.mine()
    theirs.board()
    network.mine()
    return theirs.wait_for_vtxos(FUNDS)[0]


def statuses(node):
    return sorted(request.status for request in node.delegate_server.requests())


@pytest.mark.rule("D2")
def test_the_sdk_comes_back_to_a_renewed_coin_and_its_words_restore_here(
    network, delegate, wallet, sdk_wallet
):
    server, url = delegate
    theirs = sdk_wallet(network, delegateUrl=url)
    old = boarded(network, theirs)
    assert theirs.delegate(seconds=1) == 1
    theirs.kill()
    settled_by = network.wait_for_spend(old)["settledBy"]
    mine_until(network, [server], lambda: statuses(server) == ["renewed"], "the renewal")
    assert server.delegate_server.requests()[0].commitment == settled_by
    wait_for_spendable(server, FEE)

    theirs = sdk_wallet(network, theirs.mnemonic, delegateUrl=url)
    (new,) = theirs.wait_for_vtxos(FUNDS - FEE)
    assert (new["script"], new["state"]) == (old["script"], "settled")
    assert theirs.delegate() == 1  # At the time that the SDK chooses.

    ours = wallet(network, theirs.mnemonic)
    assert "--delegate" in ours.restore(1).advice[0]
    ours.restore(1, delegates=[url])
    assert ours.balance().spendable == theirs.balance()["available"] == FUNDS - FEE
    assert theirs.address() in [each.address for each in ours.addresses(kind="ark")]

    ours.send(server.address(), 100_000).result(30)
    wait_for_spendable(server, 100_000 + FEE)
    theirs.wait_for_vtxos(FUNDS - FEE - 100_000)
    assert_at_rest(ours)
    assert_audited(ours)


def test_the_rotating_addresses_of_a_delegating_sdk_are_found_and_refreshed(
    network, delegate, wallet, sdk_wallet
):
    _, url = delegate
    theirs = sdk_wallet(network, delegateUrl=url, walletMode="hd")
    first = theirs.address()
    boarded(network, theirs)
    wait_until(lambda: theirs.address() != first, "the SDK's next address", 30)
    theirs.send(theirs.address(), 200_000)
    theirs.wait_for_vtxos(200_000, 500_000)
    theirs.kill()

    ours = wallet(network, theirs.mnemonic)
    ours.restore(1, delegates=[url])
    assert ours.balance().spendable == FUNDS
    assert first not in {coin.address for coin in ours.vtxos()}
    confirm(network, ours, ours.refresh(all=True))
    assert {coin.finality for coin in ours.vtxos()} == {"settled"}
    assert_at_rest(ours)


@pytest.mark.rule("D9", "D10")
def test_our_wallet_comes_back_to_a_renewal_and_books_both_fees(
    network, delegate, wallet, monkeypatch
):
    (server, url), ours = delegate, wallet(network)
    board(network, ours, FUNDS)
    network.set_intent_fees(offchain_input="100.0", offchain_output="20.0")
    ours.sync()
    with monkeypatch.context() as patch:  # No operator here can be made to skip days.
        patch.setattr(Composer, "due_at", lambda self, vtxo: self.now + 5)
        assert ours.delegation.use(url).delegated == FUNDS
        ours.close()
    mine_until(network, [server], lambda: statuses(server) == ["renewed"], "the renewal")
    network.mine(6)

    with Node.open(ours.directory) as ours:
        fee = FEE + 100 + 2 * 20
        wait_for_spendable(ours, FUNDS - fee)
        (renewal,), (coin,) = ours.history(kind="refresh"), ours.vtxos()
        assert (renewal.fee, coin.on_trust) == (fee, True)
        assert ours.delegation.flush().delegated == FUNDS - fee
        assert_at_rest(ours)
        assert_audited(ours)


@pytest.mark.parametrize("network", ["arkd"], indirect=True)
def test_bitcoin_core_relays_the_exit_of_a_coin_that_our_delegate_renewed(
    network, delegate, wallet, sdk_wallet
):
    server, url = delegate
    theirs = sdk_wallet(network, delegateUrl=url)
    boarded(network, theirs)
    theirs.delegate(seconds=1)
    mine_until(network, [server], lambda: statuses(server) == ["renewed"], "the renewal")
    theirs.wait_for_vtxos(FUNDS - FEE)
    ours = wallet(network, theirs.mnemonic)
    ours.restore(1, delegates=[url])
    network.fund(ours.address(onchain=True), 50_000)
    network.mine()
    network.stop_operator()
    ours.sync()

    address = fresh_address()
    leaving = ours.exit(all=True, to=address)
    mine_until(network, [ours], lambda: ours.exits()[0].phase == "waiting_for_delay", "its branch")
    network.skip_time(DAY + 3600)
    mine_until(network, [ours], lambda: leaving.status != "pending", "the sweep")
    paid, fee = network.onchain_balance(address), leaving.result().fee
    assert paid > FUNDS - 2_000
    assert paid + ours.balance().onchain + fee == FUNDS - FEE + 50_000
