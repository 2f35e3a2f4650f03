"""Being paid over Lightning, and keeping the preimage until that is safe."""

import json
import logging
from dataclasses import replace

import pytest

from arknode import FeeTooHigh, KeyConflict, Policy, Refused
from arknode.actors.lightning.receiving import MACHINE
from arknode.actors.lightning.steps import Credit, Facts, Standing
from arknode.messages.lightning import Claiming, Lockup, Review
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from tests.actors.lightning.scenes import (
    ARRIVES,
    ASKED,
    FUNDS,
    HOUR,
    assert_sound,
    is_in_store,
    lockups,
    secret_of,
    stored,
)
from tests.scenes import restored


def was_revealed(world, node, swap):
    """By what the operator was given, and by what became of the payer's money."""
    is_settled = world.lightning.payment(swap.invoice).state == "settled"
    return is_settled or is_in_store(node, secret_of(node, swap))


@pytest.mark.rule("L11", "L13", "L15")
def test_an_invoice_is_paid_into_an_address_that_the_words_find(world, payee):
    swap = payee.lightning.invoice(ASKED, label="tea", key="order")
    assert (swap.status, swap.amount, swap.fee, swap.lockup_amount) == (
        "invoiced",
        ASKED,
        60,
        ARRIVES,
    )
    assert payee.lightning.invoice(ASKED, label="tea", key="order") == swap
    with pytest.raises(KeyConflict):
        payee.lightning.invoice(ASKED + 1, key="order")
    assert payee.history() == []
    world.lightning.pay(swap.invoice)
    receipt = payee.operation(payee.lightning.wait(swap.id).operation).movement
    assert (receipt.kind, receipt.amount, receipt.fee) == ("receive", ARRIVES, 60)
    assert (receipt.label, receipt.route, receipt.finality) == ("tea", "lightning", "preconfirmed")
    assert [event.kind for event in payee.events()] == ["received"]
    world.run(5)
    assert world.lightning.payment(swap.invoice).state == "settled"
    assert_sound(payee, ARRIVES)
    assert restored(world, payee).balance().spendable == ARRIVES


def test_one_wallet_pays_another_with_the_fee_on_top(world, payer, payee):
    world.solver.terms.early = True
    swap = payee.lightning.invoice(ASKED, payer_pays_fee=True)
    assert len(stored(payee, swap).deal.leaves) == 8
    world.solver.terms.early = False
    assert payer.pay(swap.invoice).result().preimage == secret_of(payee, swap)
    assert_sound(payee, ASKED)
    assert_sound(payer, FUNDS - 20_122)


@pytest.mark.rule("L3", "L4", "L11")
def test_no_invoice_is_shown_from_a_quote_that_is_wrong(world, payee):
    for fault, why in (
        ("lying=hash", "another hash"),
        ("lying=amount", "an invoice for 40000 sat"),
        ("lying=locktime", "too little time"),
        ("lying=address", "lockup address"),
    ):
        world.solver.faults.set([fault])
        with pytest.raises(Refused, match=why):
            payee.lightning.invoice(ASKED, key="order")
    world.solver.faults.clear()
    with pytest.raises(FeeTooHigh):
        payee.lightning.invoice(ASKED, key="order", max_fee=59)
    with pytest.raises(Refused, match="amount_out_of_range"):
        payee.lightning.invoice(100)
    assert payee.lightning.swaps() == []
    assert payee.lightning.invoice(ASKED, key="order").invoice


@pytest.mark.rule("LF4")
@pytest.mark.parametrize("in_time", [True, False])
def test_an_invoice_that_is_paid_while_the_node_is_off_is_claimed_only_in_time(
    world, payee, in_time
):
    swap = payee.lightning.invoice(ASKED)
    payee.process.kill()
    world.lightning.pay(swap.invoice)
    world.run(swap.refund_at - world.now - (660 if in_time else 590))
    assert len(lockups(world, payee, swap)) == 1
    payee.process.restart()
    ended = payee.lightning.wait(swap.id, 30)
    world.run(5)
    assert was_revealed(world, payee, swap) == in_time
    assert (ended.status, ended.problem and ended.problem.code) == (
        ("received", None) if in_time else ("failed", "swap_expired")
    )
    assert_sound(payee, ARRIVES * in_time)


def test_a_node_that_does_not_listen_claims_at_a_sync(world, payee):
    swap = payee.lightning.invoice(ASKED)
    payee.close()
    world.lightning.pay(swap.invoice)
    node = world.wallet("bob", automatic=False)
    node.sync()
    assert_sound(node, ARRIVES)


@pytest.mark.rule("LF5", "L12")
def test_a_short_lockup_gets_no_preimage_until_the_rest_has_come(world, payee, caplog):
    caplog.set_level(logging.DEBUG)
    world.solver.faults.short = 330
    swap = payee.lightning.invoice(ASKED)
    world.lightning.pay(swap.invoice)
    world.run(60)
    assert "locked 330 sat of 19940" in payee.lightning.swap(swap.id).problem.message
    assert [event.code for event in payee.events()] == ["lockup_short"]
    assert not was_revealed(world, payee, swap)
    shown = str(payee.dump().as_json()) + payee.dump_html() + caplog.text
    assert secret_of(payee, swap).hex() not in shown
    world.solver.faults.clear()
    assert len(payee.operation(payee.lightning.wait(swap.id).operation).movement.inputs) == 2
    assert_sound(payee, ARRIVES)


@pytest.mark.rule("L12")
@pytest.mark.parametrize(
    "fault", ["serve_bad_signature", "serve_missing_ancestor", "serve_wrong_amount"]
)
def test_a_lockup_that_does_not_verify_gets_no_preimage(world, payee, fault):
    swap = payee.lightning.invoice(ASKED)
    payee.process.kill()
    world.lightning.pay(swap.invoice)
    assert world.run_until(lambda: lockups(world, payee, swap), 60)
    setattr(world.operator.faults, fault, True)
    payee.process.restart()
    world.run(20)
    assert "not verified" in payee.lightning.swap(swap.id).problem.message
    world.advance(2 * HOUR)
    assert payee.lightning.swap(swap.id).status == "failed"
    assert not was_revealed(world, payee, swap)
    assert_sound(payee, 0)


@pytest.mark.rule("L12")
def test_a_lockup_that_is_about_to_expire_gets_no_preimage(world, payer, payee):
    payer.close()
    old = world.wallet("alice", automatic=False)
    world.advance(old.vtxos()[0].expires_at - world.now - 500)
    swap = payee.lightning.invoice(ASKED)
    old.send(stored(payee, swap).deal.contract.address(old.network), ARRIVES).result()
    world.run(20)
    assert payee.lightning.swap(swap.id).problem.code == "lockup_expiring"
    assert not lockups(world, payee, swap)[0].spent
    world.advance(2 * HOUR)
    assert_sound(payee, 0)


@pytest.mark.rule("L13")
def test_the_store_says_that_the_preimage_is_out_before_it_leaves(world, payee):
    swap, phases = payee.lightning.invoice(ASKED), []

    def overhear(request):
        if request.path == "/v1/tx/submit":
            ark_tx = Psbt.from_base64(json.loads(request.body)["signedArkTx"])
            phases.append((ark_tx.inputs[0].condition, payee.lightning.swap(swap.id).status))
            assert not is_in_store(payee, secret_of(payee, swap))

    payee.process.intercept = overhear
    world.lightning.pay(swap.invoice)
    payee.lightning.wait(swap.id)
    assert phases == [((secret_of(payee, swap),), "claiming")]


@pytest.mark.parametrize(("came", "credited"), [(997, 1_000), (ARRIVES, ASKED), (FUNDS, ASKED)])
def test_a_shop_is_credited_only_for_the_lockups_that_came_home(world, payee, came, credited):
    """A solver that has seen the preimage can push a small one, and take the large one back."""
    small, large = (Lockup(Outpoint.of("ab" * 32, n), sats) for n, sats in enumerate((came, ASKED)))
    swap = stored(payee, payee.lightning.invoice(ASKED))
    swap, now = replace(swap, phase=Claiming(), lockups=(small, large)), int(world.now)
    coins = Standing(small, now + HOUR, home="pushed"), Standing(large, now + HOUR, ended=True)
    step = MACHINE.advance(swap, Review(), Facts(now, now, Policy(), coins))
    assert Credit("pushed", credited) in step.commands
