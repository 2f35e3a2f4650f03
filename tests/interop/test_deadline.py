"""A coin that is held as its expiry comes exits by itself, and Bitcoin Core confirms that."""

import pytest

from arknode import Node
from arknode.adapters.arkade import ArkadeClient
from tests.books import DAY, assert_at_rest, assert_audited
from tests.interop.flows import board, die_before, mine_until
from tests.interop.stack.process import wait_until

pytestmark = [pytest.mark.interop, pytest.mark.rule("V8")]

AMOUNT, FEE_COIN = 100_000, 50_000


def funded(arkd, node):
    arkd.fund(node.address(onchain=True), FEE_COIN)
    board(arkd, node, AMOUNT)
    return node.vtxos()[0]


def move_chain_to(arkd, node, moment):
    arkd.bitcoind.call("setmocktime", moment)
    arkd.mine(6)
    node.sync()


def assert_exits_unasked(arkd, node, coin):
    for minutes in range(350, 120, -40):
        if not node.exits():
            move_chain_to(arkd, node, coin.expires_at - 60 * minutes)
    mine_until(arkd, [node], lambda: node.exits()[0].phase == "waiting_for_delay", "the ancestry")
    assert arkd.esplora(f"/tx/{coin.outpoint[:64]}/status")["block_time"] < coin.expires_at - 3600

    move_chain_to(arkd, node, coin.expires_at + DAY)
    mine_until(arkd, [node], lambda: not node.exits(), "the sweep")
    (exit,) = node.history(kind="exit")
    assert (exit.status, exit.automatic) == ("successful", True)
    assert arkd.esplora(f"/tx/{exit.txid}/status")["confirmed"]
    assert node.balance().total == node.balance().onchain == AMOUNT + FEE_COIN - exit.fee
    assert_audited(node)


@pytest.mark.rule("R10")
def test_forfeit_whose_batch_is_never_published_ends_in_an_exit(arkd, wallet, monkeypatch):
    alice, taken, submit = wallet(arkd), [], ArkadeClient.submit_forfeits
    coin = funded(arkd, alice)

    def withhold(client, forfeits, commitment):
        """Core will refuse this commitment, so arkd is left holding our forfeit."""
        arkd.bitcoind.call("prioritisetransaction", alice.pending()[0].txid, 0, -(10**8))
        submit(client, forfeits, commitment)
        taken.extend(forfeits)

    monkeypatch.setattr(ArkadeClient, "submit_forfeits", withhold)
    refresh = alice.refresh(all=True)
    wait_until(lambda: taken and refresh.movement.problem, "the batch to fail", 120)
    arkd.stop_operator()
    assert alice.vtxos()[0].state == "forfeiting"
    assert not arkd.has_transaction(refresh.txid)

    assert_exits_unasked(arkd, alice, coin)
    mine_until(arkd, [alice], lambda: refresh.status == "failed", "the round to end")
    assert_at_rest(alice)


@pytest.mark.parametrize("call", ["submit_transfer", "finalize_transfer"])
def test_payment_whose_operator_vanishes_ends_in_an_exit(arkd, wallet, call):
    alice, bob = wallet(arkd), wallet(arkd)
    coin = funded(arkd, alice)
    die_before(call, alice, "send", to=bob.address(), amount=30_000, key="stuck")
    arkd.stop_operator()
    with Node.open(alice.directory) as alice:
        assert alice.vtxos()[0].state == "spending"
        assert_exits_unasked(arkd, alice, coin)
        # Nobody can say whether an operator that holds the checkpoint still honours the payment.
        expected = "failed" if call == "submit_transfer" else "pending"
        payment = alice.operation(key="stuck")
        mine_until(arkd, [alice], lambda: payment.status == expected, f"it to be {expected}")
