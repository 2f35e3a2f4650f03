"""The endings that need no solver: a refund, a round for an expired lockup, and the chain."""

import pytest

from arknode.devnet.operator.serving import Serving
from arknode.protocol.exit import sweep
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.vhtlc import Path
from arknode.sim.transport import Fault
from arknode.storage.ancestry import exit_path
from tests.actors.exit.scenes import FEE_COIN, assert_books_match_chain, publish, signed
from tests.actors.lightning.scenes import (
    AMOUNT,
    ARRIVES,
    ASKED,
    FEE,
    FUNDS,
    HOUR,
    assert_refunded,
    assert_sound,
    lockups,
    losing,
    pass_refund_time,
    secret_of,
    stored,
    stuck,
    use,
)
from tests.books import DAY, assert_audited

LOCKED = AMOUNT + FEE


def age(world, node, left):
    """Until its one coin has that many seconds left."""
    world.advance(node.vtxos()[0].expires_at - world.now - left)


def until(world, node, done, step=6 * HOUR, steps=60):
    for _ in range(steps):
        if done():
            return assert_audited(node)
        world.advance(step)
        world.run(20)
    raise AssertionError(node.pending())


def claiming(world, node, unheard="/v1/tx/submit"):
    """A receipt whose preimage is out, and whose claim does not get through."""
    swap = node.lightning.invoice(ASKED)
    losing(node, unheard, Fault.LOSE, times=10**6)
    world.lightning.pay(swap.invoice)
    world.run(5)
    assert node.lightning.swap(swap.id).status == "claiming"
    return swap


@pytest.mark.rule("LF2", "L10")
def test_a_refund_waits_for_the_chains_time_and_outlasts_a_restart(world, payer):
    payment, swap = stuck(world, payer)
    world.advance(swap.refund_at - world.now - 2 * HOUR)
    world.clock.advance(3 * HOUR)
    payer.process.restart()
    world.run(5)
    assert payment.movement.waiting_for == "the chain's time to allow its refund"
    assert not lockups(world, payer, swap)[0].spent
    world.chain.mine(11)
    world.run(60)
    assert_refunded(payer, payment)


@pytest.mark.rule("L6")
def test_a_backup_refunds_by_the_stored_contract_though_the_terms_have_changed(
    world, payer, tmp_path
):
    payment, swap = stuck(world, payer)
    payer.backup(tmp_path / "copy")
    payer.close()
    world.operator.rotate_signer()
    heir = world.wallet("copy")
    pass_refund_time(world, swap)
    assert world.run_until(lambda: not heir.pending(), HOUR)
    assert_refunded(heir, heir.operation(payment.id))


@pytest.mark.rule("LF7", "L10")
def test_a_swept_lockup_follows_the_ordinary_coins_once_its_time_has_come(world, alice):
    alice.grant(LOCKED, 10_000, 20_000, 30_000)
    age(world, alice, 2 * DAY)
    payment, swap = stuck(world, use(world, alice))
    alice.process.kill()
    world.advance(2 * DAY + 3 * HOUR)
    assert lockups(world, alice, swap)[0].swept
    alice.process.restart()
    world.run(120)
    assert (alice.balance().spendable, payment.status) == (60_000, "pending")
    assert world.now < swap.refund_at
    pass_refund_time(world, swap)
    world.run(120)
    assert_refunded(alice, payment, LOCKED + 60_000, LOCKED + 60_000)
    (batch,) = [it.settled_by for it in lockups(world, alice, swap)]
    assert [it.inputs for it in alice.history(kind="refund") if it.txid == batch] == [swap.lockups]
    world.advance(3 * HOUR)
    assert alice.lightning.swap(swap.id).lockups == ()


@pytest.mark.rule("L10")
def test_a_lockup_that_would_expire_before_its_refund_exits_in_time(world, alice):
    alice.grant(LOCKED)
    alice.deposit(FEE_COIN, onchain=True)
    age(world, alice, 2 * DAY)
    payment, swap = stuck(world, use(world, alice))
    until(world, alice, lambda: world.chain.confirmations(Outpoint(swap.lockups[0]).txid), 3 * HOUR)
    assert not lockups(world, alice, swap)[0].swept
    until(world, alice, lambda: not alice.pending(), DAY)
    assert payment.movement.problem.code == "swap_refunded"
    assert alice.balance().onchain > FEE_COIN + LOCKED - 3_000
    assert_books_match_chain(world, alice)


@pytest.mark.rule("L10", "L15")
def test_a_payment_comes_back_on_chain_when_the_operator_is_gone_too(world, alice):
    alice.grant(LOCKED)
    alice.deposit(FEE_COIN, onchain=True)
    payment, swap = stuck(world, use(world, alice))
    world.operator.stop()
    pass_refund_time(world, swap)
    until(world, alice, lambda: not alice.pending(), DAY)
    assert payment.status == "failed"
    assert alice.balance().onchain > FEE_COIN + LOCKED - 3_000
    assert_books_match_chain(world, alice)


@pytest.mark.rule("L8")
def test_a_solver_that_claims_on_chain_shows_the_preimage_there(world, alice):
    alice.grant(LOCKED)
    payment, swap = stuck(world, use(world, alice))
    world.operator.stop()
    preimage = world.lightning.pay(swap.invoice).preimage
    with alice.process.store.read() as view:
        path = exit_path(view, Outpoint(swap.lockups[0]).txid)
    for step in path.values():
        world.chain.mine_block([step.tx])
    world.advance(DAY + HOUR)
    contract = stored(alice, swap).deal.contract
    coin = contract.exit_coin(Path.EXIT_CLAIM, Outpoint(swap.lockups[0]), LOCKED, preimage)
    world.chain.broadcast(signed(sweep([coin], contract.receiver_script, 2), world.solver.secret))
    until(world, alice, lambda: not alice.pending(), HOUR)
    assert payment.movement.preimage == preimage
    assert_sound(alice, 0)


@pytest.mark.rule("L13")
@pytest.mark.parametrize("unheard", ["/v1/tx/submit", "/v1/tx/finalize"])
def test_a_claim_that_the_operator_never_finishes_is_finished_on_chain(world, payee, unheard):
    payee.deposit(FEE_COIN, onchain=True)
    swap = claiming(world, payee, unheard)
    world.operator.stop()
    until(
        world, payee, lambda: payee.balance().onchain > FEE_COIN and not payee.pending(), 9 * HOUR
    )
    assert payee.lightning.swap(swap.id).status == "received"
    spend = world.chain.outspend(lockups(world, payee, swap)[0].outpoint)
    assert secret_of(payee, swap) in world.chain.transaction(spend.txid).tx.inputs[0].witness
    assert_books_match_chain(world, payee)


@pytest.mark.rule("L13")
def test_a_claim_whose_lockup_has_expired_meanwhile_joins_a_round(world, payee):
    world.solver.faults.no_refund = True
    swap = claiming(world, payee)
    payee.process.kill()
    world.advance(lockups(world, payee, swap)[0].expires_at - world.now + 3 * HOUR)
    payee.process.intercept = None
    payee.process.restart()
    assert payee.lightning.wait(swap.id).status == "received"
    assert_sound(payee, ARRIVES)


def test_a_claim_that_the_solver_has_overtaken_is_reported_lost(world, payee):
    swap = claiming(world, payee)
    payee.process.kill()
    pass_refund_time(world, swap)
    payee.process.intercept = None
    payee.process.restart()
    until(world, payee, lambda: payee.lightning.swap(swap.id).has_ended, DAY)
    assert payee.lightning.swap(swap.id).problem.code == "swap_lost"
    assert_sound(payee, 0)


def test_a_published_ancestor_sends_a_lockup_after_it(world, alice):
    (coin,) = alice.grant(LOCKED)
    alice.deposit(FEE_COIN, onchain=True)
    path = alice.export_exit([coin])
    payment, swap = stuck(world, use(world, alice))
    publish(world, path)
    until(world, alice, lambda: world.chain.confirmations(Outpoint(swap.lockups[0]).txid), HOUR, 6)
    assert "exit" in payment.movement.waiting_for


def test_an_export_alone_refunds_a_lockup(world, payer):
    _, swap = stuck(world, payer)
    package, words = payer.export_vtxos(swap.lockups), payer.mnemonic()
    payer.close(wait=False)
    heir = world.wallet("heir", mnemonic=words)
    heir.restore()
    heir.import_vtxos(package).result()
    pass_refund_time(world, swap)
    assert_sound(heir, FUNDS)


def list_falsely(monkeypatch, script, **fields):
    honest = Serving.vtxo

    def lying(serving, vtxo):
        return honest(serving, vtxo) | (fields if vtxo.script == script else {})

    monkeypatch.setattr(Serving, "vtxo", lying)


@pytest.mark.rule("L10")
def test_calling_a_lockup_swept_does_not_stop_its_exit(world, alice, monkeypatch):
    alice.grant(LOCKED)
    alice.deposit(FEE_COIN, onchain=True)
    age(world, alice, 2 * DAY)
    _, swap = stuck(world, use(world, alice))
    list_falsely(monkeypatch, stored(alice, swap).deal.script, isSwept=True)
    txid = Outpoint(swap.lockups[0]).txid
    until(world, alice, lambda: world.chain.confirmations(txid), 3 * HOUR, steps=16)


@pytest.mark.rule("L13")
def test_calling_a_claimed_lockup_spent_and_expired_does_not_end_it(world, payee, monkeypatch):
    payee.deposit(FEE_COIN, onchain=True)
    swap = claiming(world, payee)
    (lockup,) = lockups(world, payee, swap)
    list_falsely(monkeypatch, lockup.script, isSpent=True, expiresAt="1")
    until(world, payee, lambda: world.chain.confirmations(lockup.outpoint.txid), HOUR, steps=8)
