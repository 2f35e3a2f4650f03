"""Invoices in a running node: paid either way, in time or late, taken back and refunded."""

from datetime import timedelta
from urllib.parse import parse_qs

import pytest

from arknode import (
    InvalidInput,
    KeyConflict,
    NotFound,
    NotRunning,
    Policy,
    Reader,
    Refused,
    Timeout,
)
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from tests.books import (
    assert_audited,
    crash_at_every_commit,
    outside_address,
    paid_onchain,
    retried,
)


@pytest.fixture
def payer(alice):
    alice.grant(1_000_000)
    return alice


def told(node, invoice):
    return [e.kind.removeprefix("invoice_") for e in node.events() if e.invoice == invoice.id]


def now(node, invoice):
    node.process.world.settle()
    return node.invoices.get(invoice.id)


def fund(world, invoice, sats=None):
    script = onchain_script(invoice.onchain_address, Network.REGTEST)
    return world.chain.fund(script, sats or invoice.amount)


def mine(world, node, blocks=1):
    world.chain.mine(blocks)
    node.sync()


def paid(payer, node, amount=10_000):
    invoice = node.invoices.create(amount)
    payer.pay(invoice.uri).result()
    return node.invoices.wait(invoice.id, 60)


def test_payments_add_up_whichever_way_they_come(world, payer, bob):
    invoice = bob.invoices.create(10_000, key="order-1", label="Tea")
    assert (invoice.status, invoice.due, invoice.due_uri) == ("open", 10_000, invoice.uri)
    payer.pay(invoice.address, 4_000).result()
    part = now(bob, invoice)
    assert (part.status, part.paid, part.due, part.uri) == ("underpaid", 4_000, 6_000, invoice.uri)
    with pytest.raises(Timeout, match="still underpaid"):
        bob.invoices.wait(invoice.id, 1)
    payer.send_onchain(part.due_uri).wait()
    mine(world, bob)
    whole = bob.invoices.wait(invoice.id, 60)
    assert (whole.status, whole.paid, whole.due_uri) == ("paid", 10_000, "")
    assert [each.address for each in whole.payments] == [invoice.address, invoice.onchain_address]
    payer.pay(invoice.address, 1_000).result()
    assert now(bob, invoice).status == "overpaid"
    bob.refresh(all=True).result()
    mine(world, bob, 6)
    assert bob.invoices.wait(invoice.id, 60, settled=True).settled == 11_000
    changes = [change for change in told(bob, invoice) if change != "updated"]
    assert changes == ["created", "underpaid", "paid", "overpaid", "settled"]
    event = next(event for event in bob.events() if event.kind == "invoice_paid")
    assert (event.key, event.label, event.amount) == ("order-1", "Tea", 10_000)
    assert_audited(bob)


def test_one_key_makes_one_invoice_wherever_the_node_is_killed(world):
    node, made = world.wallet("shop", batch_size=1), []

    def flow(node):
        key = f"order-{len(made)}"
        return retried(lambda: node.invoices.create(1_000, key=key, expires="1h"))

    def check(node, invoice):
        made.insert(0, invoice)
        assert node.invoices.list() == made and told(node, invoice) == ["created"]
        assert len([each for each in node.addresses(kind="ark") if each.amount]) == len(made)

    assert crash_at_every_commit(lambda: node, flow, check) > 1
    assert node.invoices.create(1_000, key="order-0", expires=timedelta(hours=1)) == made[-1]
    with pytest.raises(KeyConflict, match=made[-1].id):
        node.invoices.create(1_001, key="order-0", expires="1h")


@pytest.mark.parametrize("onchain", [False, True])
def test_lateness_goes_by_the_time_of_payment(world, payer, bob, onchain):
    timely, late, unpaid = invoices = [bob.invoices.create(5_000, expires=600) for _ in range(3)]
    bob.close()
    for invoice in (timely, late):
        fund(world, invoice) if onchain else payer.pay(invoice.uri).result()
        world.run(5)
        world.advance(3 * 3600)
    bob = world.wallet("bob")
    bob.sync()
    assert [now(bob, it).status for it in invoices] == ["paid", "paid_late", "expired"]
    assert "expired" not in told(bob, timely) and told(bob, unpaid) == ["created", "expired"]
    assert [each.late for it in (timely, late) for each in now(bob, it).payments] == [False, True]


def test_it_expires_on_time_and_can_still_be_paid(world, payer, bob):
    slow, quick = (bob.invoices.create(5_000, expires=seconds) for seconds in (100, 50))
    payer.pay(quick.address, 1_000).result()
    world.run(quick.expires_at - world.now)
    assert now(bob, quick).status == "underpaid"
    world.run(2)
    assert (now(bob, quick).status, now(bob, quick).paid) == ("expired", 1_000)
    assert now(bob, slow).status == "open"
    payer.pay(quick.address, 4_000).result()
    assert told(bob, now(bob, quick)) == ["created", "underpaid", "expired", "paid_late"]
    assert bob.invoices.wait(slow.id, 60).status == "expired"


def test_an_outage_delays_expiry_for_some_minutes(world, bob):
    invoice = bob.invoices.create(5_000, expires=10)
    world.operator.stop()
    world.run(120)
    assert now(bob, invoice).status == "open"
    assert bob.invoices.wait(invoice.id, 600).status == "expired"


def test_payment_in_the_mempool_at_the_deadline_is_in_time(world, bob):
    world.chain.auto_mine = False
    invoice = bob.invoices.create(5_000, expires=100)
    for _ in range(30):  # So that the scanner's routine looks do not ask about it.
        bob.invoices.create(5_000)
    world.run(99)
    fund(world, invoice)
    world.run(1_200)
    waiting = now(bob, invoice)
    assert (waiting.status, waiting.pending, waiting.due) == ("open", 5_000, 0)
    mine(world, bob)
    assert told(bob, invoice) == ["created", "updated", "paid"]


def test_each_expires_on_time_in_whatever_order_they_were_made(world, bob):
    made = {seconds: bob.invoices.create(5_000, expires=seconds) for seconds in (200, 300, 100)}
    world.run(5)
    for passed in sorted(made):
        world.run(100)
        expired = [seconds for seconds, it in made.items() if now(bob, it).status == "expired"]
        assert max(expired) == passed


def test_reorg_takes_a_payment_back(world, bob):
    world.chain.auto_mine = False
    invoice = bob.invoices.create(5_000, expires="1h")
    outpoint = fund(world, invoice)
    mine(world, bob)
    world.chain.reorg(1, remine=False)
    bob.sync()
    shaken = now(bob, invoice)
    assert (shaken.status, shaken.paid, shaken.pending, shaken.refundable) == ("open", 0, 5_000, 0)
    world.run(3_700)
    mine(world, bob)
    assert now(bob, invoice).status == "paid"
    world.chain.reorg(1, drop=[outpoint.txid])
    mine(world, bob, 6)
    assert (now(bob, invoice).status, now(bob, invoice).payments) == ("expired", ())


def test_a_cancelled_invoice_stays_so_and_refunds_what_comes(payer, bob):
    invoice = bob.invoices.create(5_000)
    assert bob.invoices.cancel(invoice.id) == bob.invoices.cancel(invoice.id)
    payer.pay(invoice.uri).result()
    assert (now(bob, invoice).status, now(bob, invoice).refundable) == ("cancelled", 5_000)
    bob.invoices.refund(invoice.id, payer.address()).result()
    changes = told(bob, now(bob, invoice))
    assert changes[:4] == ["created", "cancelled", "updated", "refunding"] and "refunded" in changes
    with pytest.raises(Refused, match="too late to cancel"):
        bob.invoices.cancel(paid(payer, bob).id)


def test_refunds_never_exceed_what_was_paid(world, payer, bob):
    bob.grant(100_000)
    id, other, back = paid(payer, bob).id, paid(payer, bob).id, payer.address()
    refund = bob.invoices.refund
    assert refund(id, back, dry_run=True).movement.amount == -10_000
    world.operator.stop()
    first = refund(id, back, 6_000)
    with pytest.raises(Refused, match="at most 4000 sat"):  # Though the first has not ended.
        refund(id, back, 4_001, key="more")
    world.operator.start()
    assert refund(id, back, 6_000).id == first.id
    for clash in ((id, back), (id, back, 5_000), (other, back, 6_000)):
        with pytest.raises(KeyConflict):
            refund(*clash, key=f"refund-{id}")
    first.result()
    rest = refund(id, outside_address(), key="rest")
    rest.wait()
    mine(world, bob, 6)
    assert refund(id, outside_address(), key="rest").id == rest.id
    assert paid_onchain(world, outside_address()) == 4_000
    with pytest.raises(Refused, match="nothing can be refunded"):
        refund(id, back, key="again")
    assert [e.amount for e in bob.events() if e.kind == "invoice_refunded"] == [-6_000, -4_000]
    after = bob.invoices.get(id)
    assert (after.status, after.refunded, after.refundable) == ("paid", 10_000, 0)
    assert [(it.key, it.amount) for it in after.refunds] == [
        (f"refund-{id}", 6_000),
        ("rest", 4_000),
    ]


def test_a_refund_that_paid_nothing_can_be_made_again(world, payer, bob):
    invoice = paid(payer, bob)
    world.operator.stop()
    bob.send(payer.address(), 1_000)  # Its change is what the refund waits for.
    queued = bob.invoices.refund(invoice.id, payer.address(), 5_000)
    assert now(bob, invoice).refundable == 5_000
    bob.cancel(queued)
    assert (now(bob, invoice).refundable, told(bob, invoice)[-1]) == (10_000, "refund_failed")


def test_a_refund_is_paid_once_wherever_the_node_is_killed(world, payer):
    node, invoices = world.wallet("shop", batch_size=1), []

    def scene():
        invoices.append(paid(payer, node, 1_000))
        world.settle()
        return node

    def flow(node):
        return retried(lambda: node.invoices.refund(invoices[-1].id, payer.address())).result()

    def check(node, _):
        assert (now(node, invoices[-1]).refunded, node.balance().total) == (1_000, 0)
        assert told(node, invoices[-1]).count("refunded") == 1

    assert crash_at_every_commit(scene, flow, check) > 3


def test_on_chain_addresses_stay_within_a_default_restore(world, payer, bob):
    invoices = [bob.invoices.create(1_000) for _ in range(60)]
    offering = [it for it in invoices if it.onchain_address]
    assert offering == invoices[:49]
    assert bob.restore_gap() is None and invoices[-1].uri.startswith("bitcoin:?")
    payer.pay(invoices[-1].uri).result()
    bob.invoices.wait(invoices[-1].id, 60)
    fund(world, later := bob.invoices.create(2_000))
    mine(world, bob)
    again = world.wallet("again", mnemonic=bob.mnemonic())
    again.restore()
    assert (now(bob, later).status, again.balance().total) == ("paid", 3_000)


def test_the_caller_or_a_noted_gap_can_offer_more_on_chain(world, bob):
    bob.new_addresses(60, onchain=True)
    assert not bob.invoices.create(1_000).onchain_address
    assert bob.invoices.create(1_000, onchain=True).onchain_address
    bob.close()
    bob = world.wallet("bob", policy=Policy(noted_gap=100))
    assert bob.invoices.create(1_000).onchain_address
    assert not bob.invoices.create(1_000, onchain=False).onchain_address
    assert not bob.invoices.create(100).onchain_address


def test_with_auto_board_an_on_chain_payment_ends_in_ark(world):
    shop = world.wallet("shop", policy=Policy(auto_board=True))
    fund(world, invoice := shop.invoices.create(50_000))
    assert world.run_until(lambda: shop.balance().spendable == 50_000)
    assert (now(shop, invoice).status, now(shop, invoice).paid) == ("paid", 50_000)


def test_pages_and_filters_are_read_with_no_node(world, bob):
    ids = [bob.invoices.create(1_000, expires=10 if n % 2 else None).id for n in range(6)]
    bob.invoices.cancel(ids[2])
    first = bob.invoices.list(limit=4)
    rest = bob.invoices.list(before=first[-1].cursor)
    assert [it.id for it in first + rest] == ids[::-1]
    invoices, directory = bob.invoices, bob.directory
    bob.close()
    with pytest.raises(NotRunning):
        invoices.list()
    with Reader.of(directory) as reader, pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.time", lambda: world.now + 60)
        found = {s: reader.invoices.list(status=s) for s in ("open", "expired", "cancelled")}
    assert {status: [ids.index(it.id) for it in its] for status, its in found.items()} == {
        "open": [4, 0],
        "expired": [5, 3, 1],
        "cancelled": [2],
    }


def test_text_stays_text(payer, bob):
    label = 'a&amount=9&ark=x#?%20+ <b>"می\u200cگویم 👩\u200d💻'
    metadata = {"items": [{"sku": "é", "n": 2}], "note": "\x1b[2J"}
    invoice = bob.invoices.create(1_000, label=label, metadata=metadata)
    query = parse_qs(invoice.uri.partition("?")[2])
    assert query == {"amount": ["0.00001"], "label": [label], "ark": [invoice.address]}
    assert invoice.uri.isascii() and invoice.qr_svg().startswith("<svg")
    assert payer.pay(invoice.uri).result().amount == -1_000
    assert now(bob, invoice).as_json()["metadata"] == metadata
    assert bob.invoices.set_metadata(invoice.id, {"shipped": True}).metadata == {"shipped": True}
    assert told(bob, invoice) == ["created", "paid", "updated"]


def test_bad_input_stores_nothing(bob):
    deep = {}
    for _ in range(20):
        deep = {"a": deep}
    metadata = [[], "{}", {1: 2}, {"a": float("nan")}, {"a": b""}, {"a": "x" * 5_000}, deep]
    wrong = [{"metadata": each} for each in (*metadata, {"a": "\ud800"})]
    wrong += [{"expires": each} for each in (0, -1, True, "soon", "1y", 10**12, float("nan"), [])]
    wrong += [{"amount": 0}, {"key": ""}, {"label": "\n"}, {"amount": 1, "onchain": True}]
    for arguments in wrong:
        with pytest.raises(InvalidInput):
            bob.invoices.create(**{"amount": 1_000, **arguments})
    with pytest.raises(InvalidInput, match="paid_late"):
        bob.invoices.list(status="late")
    for id in ("", "0" * 16, "é" * 600, "../x"):
        with pytest.raises(NotFound):
            bob.invoices.cancel(id)
    assert bob.invoices.list() == [] == list(bob.events())
