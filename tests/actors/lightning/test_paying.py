"""Paying over Lightning, up to the preimage or the solver's refund."""

import hashlib
from dataclasses import replace

import pytest

from arknode import (
    FeeTooHigh,
    FundsLocked,
    InsufficientFunds,
    InvalidInput,
    KeyConflict,
    Policy,
    Refused,
    Unreachable,
)
from arknode.protocol import bolt11
from arknode.protocol.address import ArkAddress
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from arknode.protocol.uri import payment_uri
from arknode.sim.transport import Fault
from tests.actors.lightning.scenes import (
    AMOUNT,
    FEE,
    FUNDS,
    HOUR,
    assert_refunded,
    assert_sound,
    lockups,
    losing,
    overhear,
    pass_refund_time,
    quote_requests,
    stored,
    stuck,
    use,
)
from tests.books import DAY, assert_audited, outside_address

ADDRESS = "carol@example.com"


@pytest.mark.rule("L8")
def test_an_invoice_is_paid_and_its_preimage_is_the_receipt(world, payer):
    invoice = world.lightning.invoice(AMOUNT, "tea")
    paid = payer.pay(f"LIGHTNING:{invoice.upper()}", key="order").result()
    assert (paid.kind, paid.route, paid.amount, paid.fee) == ("send", "lightning", -50_151, FEE)
    assert [(it.address, it.amount, it.label) for it in paid.payments] == [(invoice, AMOUNT, "tea")]
    assert hashlib.sha256(paid.preimage).digest() == bolt11.decode(invoice).payment_hash
    assert paid.as_json()["preimage"] == payer.lightning.swap(invoice).preimage
    assert world.lightning.payment(invoice).state == "settled"
    assert_sound(payer, FUNDS - AMOUNT - FEE)
    statement = payer.books.statement()
    assert (statement.sent, statement.fees, statement.unbooked) == (AMOUNT, FEE, 0)


@pytest.mark.rule("L7")
def test_one_hash_is_paid_once_whatever_the_key_or_the_route(world, payer, bob):
    world.solver.faults.slow = 60
    invoice = world.lightning.invoice(AMOUNT)
    payment = payer.pay(invoice, key="order")
    uri = payment_uri(bob.address(), amount=AMOUNT, lightning=invoice)
    for _ in ("while it is open", "and once it is paid"):
        assert payer.pay(invoice, key="order").id == payment.id
        for again in (invoice, uri):
            with pytest.raises(Refused, match=payment.id) as refusal:
                payer.pay(again, key="another")
            assert refusal.value.code == "already_paid"
        payment.result()
    with pytest.raises(KeyConflict):
        payer.pay(world.lightning.invoice(AMOUNT), key="order")
    assert world.lightning.payment(invoice).attempts == 1
    assert_sound(payer, FUNDS - AMOUNT - FEE)


@pytest.mark.rule("L4")
def test_a_dry_run_shows_the_fee_that_max_fee_then_caps(world, payer):
    invoice, heard = world.lightning.invoice(AMOUNT), overhear(payer)
    assert (payer.pay(invoice, dry_run=True).fee, payer.lightning.swaps()) == (FEE, [])
    with pytest.raises(FeeTooHigh, match="151 sat, over the cap of 150"):
        payer.pay(invoice, max_fee=FEE - 1)
    assert_sound(payer, FUNDS)
    assert payer.pay(invoice, max_fee=FEE).result().fee == FEE
    assert len(quote_requests(heard)) == 1


@pytest.mark.rule("L1")
def test_an_invoice_that_no_solver_could_pay_is_refused_before_any_is_asked(world, payer):
    make, heard = world.lightning.invoice, overhear(payer)
    good, old = make(AMOUNT), make(AMOUNT, expiry=10)
    world.run(11)
    for text, why in (
        (good[:-1] + ("q" if good[-1] != "q" else "p"), "checksum|typing"),
        (old, "expired"),
        (make(None), "no amount"),
        (make(AMOUNT, amount_msat=1_000_500), "whole sats"),
        (make(AMOUNT, currency="bc"), "mainnet"),
        (make(AMOUNT, features=(8, 14, 100)), "feature"),
        (make(AMOUNT, min_final_cltv=400), "400 blocks"),
        ("lno1qcp4256ypq", "BOLT 12"),
        ("bitcoin:?lno=lno1qcp4256ypq", "BOLT 12"),
        (ADDRESS, "how much"),
    ):
        with pytest.raises(Refused, match=why):
            payer.pay(text)
    with pytest.raises(InvalidInput, match="is for 50000 sat, not 49999"):
        payer.pay(good, AMOUNT - 1)
    with pytest.raises(InvalidInput, match="one payee at a time"):
        payer.pay([(good, AMOUNT)])
    assert quote_requests(heard) == []


@pytest.mark.rule("L3", "L4")
def test_a_greedy_or_lying_quote_locks_nothing(world, payer):
    for fault, why in (
        ("greedy", "over the cap"),
        ("lying=address", "lockup address"),
        ("lying=locktime", "over 17 days"),
    ):
        world.solver.faults.set([fault])
        with pytest.raises(Refused, match=why):
            payer.pay(world.lightning.invoice(1_000))
    assert_sound(payer, FUNDS)


def test_the_best_valid_quote_is_taken_and_a_silent_solver_is_passed_over(world, payer):
    solvers = {name: world.devnet.site.solver(name) for name in ("cheap", "liar", "gone")}
    solvers["cheap"].terms.fee_bps = 10
    solvers["liar"].terms.fee_bps = solvers["gone"].terms.fee_bps = 0
    solvers["liar"].faults.lying, solvers["gone"].faults.silent = "address", True
    for name in solvers:
        use(world, payer, name)
    assert payer.pay(invoice := world.lightning.invoice(AMOUNT)).result().fee == 51
    assert payer.lightning.swap(invoice).solver == "cheap"


@pytest.mark.rule("LF8", "L2")
def test_a_payment_that_lacked_its_fee_leaves_the_invoice_payable(world, alice):
    alice.grant(AMOUNT)
    invoice, heard = world.lightning.invoice(AMOUNT), overhear(use(world, alice))
    with pytest.raises(InsufficientFunds, match="over 1 sat is missing"):
        alice.pay(world.lightning.invoice(AMOUNT + 1))
    assert quote_requests(heard) == []
    with pytest.raises(InsufficientFunds, match="151 sat is missing"):
        alice.pay(invoice, key="order")
    alice.grant(1_000)
    assert alice.pay(invoice, key="order").result().fee == FEE


@pytest.mark.rule("L2")
def test_a_quote_that_was_never_heard_is_asked_for_again_in_the_same_words(world, payer):
    invoice, lost = world.lightning.invoice(AMOUNT), losing(payer, "/v1/swap", times=99)
    with pytest.raises(Unreachable):
        payer.pay(invoice)
    payer.process.restart()
    heard = overhear(payer)
    payer.pay(invoice).result()
    assert quote_requests(heard) == quote_requests(lost[:1])


@pytest.mark.rule("LF9", "L15")
def test_a_solver_that_is_gone_holds_up_nothing_else(world, payer, bob):
    with pytest.raises(Refused, match="none is set"):
        bob.lightning.invoice(AMOUNT)
    payment, swap = stuck(world, payer)
    started = world.now
    with pytest.raises(Unreachable, match="solver devnet does not answer"):
        payer.pay(world.lightning.invoice(1_000))
    assert world.now - started < 5
    assert payer.balance().spendable == FUNDS - AMOUNT - FEE
    world.solver.terms.max_receive = 0
    with pytest.raises(Refused, match="receiving over Lightning is switched off"):
        use(world, payer).lightning.invoice(AMOUNT)
    payer.send(bob.address(), 1_000).result()
    payer.lightning.drop("devnet")
    pass_refund_time(world, swap)
    assert_refunded(payer, payment, FUNDS - 1_000)


@pytest.mark.rule("LF10", "L1")
def test_an_address_gives_one_invoice_for_a_payment_and_only_for_its_amount(world, payer):
    addresses, heard = world.devnet.site.addresses, overhear(payer)
    addresses.extra = 1
    with pytest.raises(Refused, match="an invoice for 50001 sat, not 50000"):
        payer.pay(ADDRESS, AMOUNT)
    assert quote_requests(heard) == []
    addresses.extra, addresses.loose = 0, True
    payment = payer.pay(ADDRESS, AMOUNT, key="tip")
    assert payer.pay(ADDRESS.upper(), AMOUNT, key="tip").result().id == payment.id
    assert addresses.issued == 2
    assert_sound(payer, FUNDS - AMOUNT - FEE)


def test_an_address_at_a_private_host_is_asked_only_if_the_policy_says_so(world, payer):
    local, heard = "carol@127.0.0.1:9", overhear(payer)
    with pytest.raises(Refused):
        payer.pay(local, 1_000)
    assert heard == []
    payer.close()
    assert world.wallet("alice", policy=Policy(private_lnurl=True)).pay(local, 1_000).result()


def test_a_uri_is_paid_by_its_cheapest_way_that_works(world, payer, bob):
    def route(sats, ark=None, onchain=None, invoiced=None):
        invoice = world.lightning.invoice(invoiced or sats)
        return payer.pay(payment_uri(ark, onchain, sats, "", invoice), dry_run=True).route

    terms = payer.process.env.operator.terms()
    foreign = ArkAddress.of(Network.REGTEST, terms.forfeit_key[-32:], bob.script()[2:]).encode()
    assert route(AMOUNT, bob.address(), outside_address()) == "out_of_round"
    assert route(AMOUNT, foreign) == "lightning"
    world.operator.configure(fees=FeePrograms(onchain_output="100.0"))
    assert route(AMOUNT, None, outside_address()) == "round"
    assert route(1_000, None, outside_address()) == "lightning"
    assert route(1_000, None, outside_address(), invoiced=AMOUNT) == "offboard"


def test_payments_from_one_coin_wait_for_each_others_change(world, payer):
    invoices = [world.lightning.invoice(10_000 + n) for n in range(3)]
    for invoice in invoices:
        payer.pay(invoice, dry_run=True)
    payments = [payer.pay(invoice) for invoice in invoices]
    assert payments[-1].state == "queued"
    assert [payment.result().amount for payment in payments] == [-10_031, -10_032, -10_033]
    assert_sound(payer, FUNDS - 30_096)


@pytest.mark.rule("LF6", "L9", "L14")
def test_a_payment_that_the_solver_refunds_was_never_a_success_nor_is_it_income(world, payer):
    world.solver.faults.set(["unroutable", "slow=600"])
    payment = payer.pay(invoice := world.lightning.invoice(AMOUNT))
    assert "the solver" in payment.wait().waiting_for
    assert payer.balance().spendable == FUNDS - AMOUNT - FEE
    assert [each.id for each in payer.pending()] == [payment.id]
    (lockup,) = payer.lightning.swap(invoice).lockups
    with pytest.raises(Refused):
        payer.send(payer.address(), 1_000, vtxos=[lockup])
    assert_audited(payer)
    assert world.run_until(lambda: payment.status != "pending", HOUR)
    assert_refunded(payer, payment)
    kinds = [event.kind for event in payer.events()]
    assert (kinds.count("received"), kinds.count("sent"), kinds[-1]) == (1, 0, "failed")
    world.solver.faults.clear()
    payer.pay(invoice).result()


@pytest.mark.rule("L8", "L9")
@pytest.mark.parametrize("lie", ["settled", "refunded"])
def test_no_word_of_the_solvers_ends_a_payment(world, payer, lie):
    world.solver.faults.lying = lie
    payment = payer.pay(invoice := world.lightning.invoice(AMOUNT))
    world.run(60)
    assert payment.status == "pending"
    pass_refund_time(world, payer.lightning.swap(invoice))
    assert_refunded(payer, payment)


@pytest.mark.rule("L8")
@pytest.mark.parametrize("unheard", ["/v1/rfq/", "/v1/indexer/virtualTx"])
def test_the_preimage_is_read_from_a_claim_that_is_not_final_or_from_the_status(
    world, payer, unheard
):
    world.solver.faults.no_finalize = "rfq" in unheard
    payer.process.intercept = lambda it: Fault.LOSE if unheard in it.path else None
    assert payer.pay(world.lightning.invoice(AMOUNT)).result(60).preimage


@pytest.mark.rule("LF3", "L7", "L14")
def test_a_lost_reply_funds_once_and_a_second_coin_is_refunded_at_its_time(world, payer, bob):
    invoice, lost = world.lightning.invoice(AMOUNT), losing(payer, "/v1/tx/submit")
    payer.pay(invoice, key="order")
    payment = payer.pay(invoice, key="order")
    payment.result()
    swap = payer.lightning.swap(invoice)
    assert len(lost) == len(lockups(world, payer, swap)) == 1
    bob.grant(7_000)
    bob.send(stored(payer, swap).deal.contract.address(Network.REGTEST), 7_000).result()
    world.run(5)
    assert len(payer.lightning.swap(invoice).lockups) == 1
    assert [actor.state for actor in payer.dump(kind="ark.lightning_pay").actors] == ["paid"]
    assert_sound(payer, FUNDS - AMOUNT - FEE)
    pass_refund_time(world, swap)
    assert payment.status == "successful"
    assert_sound(payer, FUNDS - AMOUNT - FEE + 7_000)
    world.advance(HOUR)
    assert not payer.dump(kind="ark.lightning_pay").actors


@pytest.mark.rule("L5")
def test_a_lockup_that_was_not_sent_before_its_quote_ended_is_never_sent(world, payer):
    invoice = world.lightning.invoice(AMOUNT)
    losing(payer, "/v1/tx/submit", Fault.LOSE, times=99)
    payment = payer.pay(invoice)
    world.settle()
    payer.process.kill()
    world.advance(HOUR / 2)
    payer.process.intercept = None
    payer.process.restart()
    assert world.run_until(lambda: payment.status == "failed", HOUR)
    assert lockups(world, payer, payer.lightning.swap(invoice)) == []
    assert_sound(payer, FUNDS)
    payer.pay(invoice).result()


@pytest.mark.rule("L5")
def test_a_coin_that_is_near_its_expiry_funds_no_lockup(world):
    node = use(world, world.wallet("alice", policy=replace(Policy(), automatic=False)))
    node.grant(AMOUNT + FEE)
    world.advance(node.vtxos()[0].expires_at - world.now - DAY + HOUR)
    with pytest.raises(FundsLocked, match="expire too soon"):
        node.pay(invoice := world.lightning.invoice(AMOUNT))
    young = node.grant(FUNDS)
    assert list(node.pay(invoice).result().inputs) == young
