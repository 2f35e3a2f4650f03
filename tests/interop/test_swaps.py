"""Swaps against arkd, and a lockup's exit leaves against Bitcoin Core."""

import time

import pytest

from arknode import Policy, Unreachable
from arknode.adapters.arkade import ArkadeClient
from tests.books import DAY, assert_at_rest, assert_audited
from tests.interop.flows import board, mine_until, wait_for_spendable
from tests.interop.stack.process import wait_until
from tests.interop.stack.solver import running_solver

pytestmark = pytest.mark.interop

FUNDS, FEE_COIN, HOUR = 100_000, 50_000, 3_600


@pytest.fixture
def solver(arkd):
    with running_solver(arkd) as server:
        yield server


def funded(arkd, solver, node):
    board(arkd, node, FUNDS)
    node.lightning.use(solver.card_url)
    return node


def set_faults(solver, *faults):
    solver.call(lambda site: site.solver().faults.set(faults))


def invoice_for(solver, sats):
    return solver.call(lambda site: site.lightning.invoice(sats))


def kept_by_solver(solver, node, sats):
    """A payment that the solver neither makes nor refunds. Gives it, with its swap."""
    set_faults(solver, "unroutable", "no_refund")
    payment = node.pay(invoice := invoice_for(solver, sats))
    wait_until(lambda: node.lightning.swap(invoice).status == "locked", "the lockup", 60)
    return payment, node.lightning.swap(invoice)


def move_chain_to(arkd, node, moment):
    arkd.bitcoind.call("setmocktime", int(moment))
    arkd.mine(6)
    node.sync()


def assert_refunded(payment, node):
    assert payment.movement.problem.code == "swap_refunded"
    assert_at_rest(node)
    assert_audited(node)


@pytest.mark.rule("L8", "L10", "L13")
def test_pays_claims_and_is_refunded_both_ways(arkd, solver, wallet):
    alice = funded(arkd, solver, wallet(arkd))
    alice.send(solver.address, 30_000).result(60)
    invoice = invoice_for(solver, 5_000)
    preimage = alice.pay(invoice).result(60).preimage
    assert preimage == solver.call(lambda site: site.lightning.payment(invoice)).preimage

    swap = alice.lightning.invoice(20_000)
    solver.call(lambda site: site.lightning.pay(swap.invoice))
    assert alice.lightning.wait(swap.id, 90).status == "received"
    wait_until(
        lambda: solver.call(lambda site: site.lightning.payment(swap.invoice)).preimage,
        "the solver to read the preimage",
    )
    left = FUNDS - 30_000 - 5_016 + 19_940
    wait_for_spendable(alice, left)

    set_faults(solver, "unroutable")
    pushed = alice.pay(invoice_for(solver, 6_000))
    wait_until(lambda: pushed.status == "failed", "the solver's refund", 90)
    assert_refunded(pushed, alice)

    payment, swap = kept_by_solver(solver, alice, 7_000)
    move_chain_to(arkd, alice, swap.refund_at + HOUR)
    mine_until(arkd, [alice], lambda: payment.status == "failed", "our own refund")
    assert_refunded(payment, alice)
    alice.send(solver.address, left).result(60)


@pytest.mark.rule("L10", "L13")
def test_both_exit_leaves_confirm_once_the_operator_is_gone(arkd, solver, wallet, monkeypatch):
    alice, bob = funded(arkd, solver, wallet(arkd)), wallet(arkd)
    for node in (alice, bob):
        arkd.fund(node.address(onchain=True), FEE_COIN)
    arkd.mine()
    bob.lightning.use(solver.card_url)
    alice.send(solver.address, 49_849).result(60)
    payment, paying = kept_by_solver(solver, alice, 50_000)

    submit = ArkadeClient.submit_transfer

    def deaf_to_claims(client, ark_tx, *rest):
        if ark_tx.inputs[0].condition:
            raise Unreachable("the claim was lost")
        return submit(client, ark_tx, *rest)

    monkeypatch.setattr(ArkadeClient, "submit_transfer", deaf_to_claims)
    set_faults(solver, "no_refund", "unroutable")
    receiving = bob.lightning.invoice(20_000)
    solver.call(lambda site: site.lightning.pay(receiving.invoice))
    wait_until(lambda: bob.lightning.swap(receiving.id).status == "claiming", "the lockup", 90)
    arkd.stop_operator()

    now = paying.refund_at + HOUR
    for done, what in (
        (lambda node: node.lightning.swaps()[0].lockups, "the refund time"),
        (lambda node: [it.phase for it in node.exits()] == ["waiting_for_delay"], "the ancestry"),
        (lambda node: not node.pending(), "the sweeps"),
    ):
        move_chain_to(arkd, bob, now)
        mine_until(arkd, [alice, bob], lambda: done(alice) and done(bob), what)  # noqa: B023
        now += 4 * HOUR if what == "the refund time" else 5 * DAY
    assert_refunded(payment, alice)
    assert bob.lightning.swap(receiving.id).status == "received"
    for node, locked in ((alice, 50_151), (bob, 19_940)):
        (exit,) = node.history(kind="exit")
        assert arkd.esplora(f"/tx/{exit.txid}/status")["confirmed"]
        assert node.balance().onchain == FEE_COIN + locked - exit.fee


@pytest.mark.rule("LF7")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("arkd_settings", [{"ARKD_VTXO_TREE_EXPIRY": 512}], ids=["512s"])
def test_an_expired_lockup_is_recovered_in_a_round(arkd, solver, wallet):
    """arkd's shortest expiry must really pass, so this takes nine minutes."""
    alice = funded(arkd, solver, wallet(arkd, policy=Policy(min_batch_lifetime=512)))
    expires_at = alice.vtxos()[0].expires_at
    payment, swap = kept_by_solver(solver, alice, 99_700)

    def expired():
        time.sleep(5)
        arkd.mine()
        return time.time() > expires_at + 15

    wait_until(expired, "the batch to expire", 700)
    assert payment.status == "pending"
    move_chain_to(arkd, alice, swap.refund_at + HOUR)
    mine_until(arkd, [alice], lambda: payment.status == "failed", "the recovery")
    txid, vout = swap.lockups[0].split(":")
    assert arkd.wait_for_spend({"txid": txid, "vout": vout})["settledBy"]
    assert payment.movement.problem.code == "swap_refunded"
    assert alice.balance().total == FUNDS
    assert_audited(alice)
