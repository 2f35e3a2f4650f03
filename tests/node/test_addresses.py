"""Many addresses: making, listing, subscribing and owning them, and finding them again."""

import pytest

from arknode import InvalidInput, Policy, host
from arknode.actors.oor import receiving
from arknode.adapters.arkade import parse
from arknode.adapters.transport import Request
from arknode.protocol.address import onchain_script
from arknode.storage.addresses import ALL_IN_ORDER, IN_ORDER
from tests.books import assert_at_rest
from tests.scenes import restored


def gap_alerts(node):
    return [alert.message for alert in node.health().alerts if alert.code == "restore_gap"]


def test_addresses_are_made_in_bulk_and_listed_page_by_page(bob):
    made = bob.new_addresses(f"c{n}" for n in range(205))
    cash = bob.address(onchain=True, label="cash")
    assert [each.label for each in made] == [f"c{n}" for n in range(205)]
    assert len({each.address for each in (*made, *bob.new_addresses(2, boarding=True))}) == 207
    pages = [bob.addresses(limit=100)]
    while pages[-1]:
        pages.append(bob.addresses(limit=100, after=pages[-1][-1].cursor))
    listed = [each for page in pages for each in page]
    assert listed == bob.addresses() and listed[1:206] == made
    assert [each.kind for each in listed[206:]] == ["boarding"] * 3 + ["onchain"] * 2
    assert [each.address for each in bob.addresses(kind="onchain", label="cash")] == [cash]
    assert bob.addresses(kind="boarding", after=made[0].cursor) == listed[206:209]


def test_addresses_of_an_older_store_are_listed_before_and_after_a_start(world, bob):
    bob.new_addresses(["a", "b"])
    before = [each.address for each in bob.addresses()]
    with bob.process.store.write() as txn:
        for table in (IN_ORDER, ALL_IN_ORDER):
            for key in list(table.keys(txn)):
                table.delete(txn, key)
    assert [each.address for each in bob.addresses()] == before
    bob.close()
    assert [each.address for each in world.wallet("bob").addresses()] == before


def test_bad_request_makes_no_address(bob):
    for labels in ("one", 0, -1, True, [], ["ok", "x" * 300], ["ok", 5], 10**9):
        with pytest.raises(InvalidInput):
            bob.new_addresses(labels)
    for arguments in ({"kind": "x"}, {"limit": -1}, {"after": "x"}):
        with pytest.raises(InvalidInput):
            bob.addresses(**arguments)
    assert len(bob.addresses()) == 3


@host.record("test.open_tills")
class OpenTills(host.Record):
    count: int
    boarding: bool = False


@host.record("test.till")
class Heard(host.Record):
    changes: tuple[host.ReceiptChanged, ...] = ()


class Till(host.DurableActor):
    kind = "till"

    def receive(self, turn, message):
        heard = turn.state_as(Heard) or Heard()
        if isinstance(message, host.ReceiptChanged):
            turn.become(Heard((*heard.changes, message)))
        elif isinstance(message, OpenTills):
            for _ in range(message.count):
                host.receive(turn, turn.key, boarding=message.boarding, notify=True)
        return heard


def heard(node, key):
    changes = node.actor(f"till/{key}").ask(OpenTills(0)).changes
    return [(it.address, it.amount, it.status, it.finality) for it in changes]


def test_actor_hears_of_its_own_addresses_alone(world, alice):
    bob = world.wallet("bob", actors=[Till()])
    bob.actor("till/a").ask(OpenTills(1))
    bob.actor("till/b").ask(OpenTills(1, boarding=True))
    (a,), (b,) = bob.addresses(label="a"), bob.addresses(label="b")
    alice.grant(10_000)
    alice.send([(a.address, 1_000), (bob.receive(), 2_000)]).result()
    bob.sync()
    bob.refresh(all=True).result()
    world.chain.mine(6)
    world.chain.auto_mine = False
    world.chain.fund(onchain_script(b.address, bob.network), 5_000)
    world.chain.mine(1)
    bob.sync()
    world.chain.reorg(1, remine=False)
    bob.sync()
    assert heard(bob, "a") == [
        (a.address, 1_000, "successful", finality) for finality in ("preconfirmed", "settled")
    ]
    assert heard(bob, "b") == [
        (b.address, 5_000, "pending", "unconfirmed"),
        (b.address, 5_000, "successful", "confirmed"),
        (b.address, 5_000, "pending", "unconfirmed"),
    ]


def test_burst_of_addresses_is_subscribed_in_a_few_requests(world, alice):
    bob, paths = world.wallet("bob", actors=[Till()]), []
    alice.grant(10_000)
    bob.process.intercept = lambda it: paths.append(it.path) if isinstance(it, Request) else None
    bob.actor("till/a").ask(OpenTills(300))
    world.settle()
    assert paths.count("/v1/indexer/script/subscribe") <= 2 and len(paths) < 20
    started = world.now
    alice.send(bob.addresses(kind="ark")[-1].address, 1_000).result()
    world.settle()
    assert (bob.balance().total, world.now) == (1_000, started)


def test_polls_go_round_the_addresses_and_find_what_the_stream_missed(
    world, alice, bob, monkeypatch
):
    def note(request):
        if isinstance(request, Request):
            asked.append(sum(name == "scripts" for name, _ in request.query))

    monkeypatch.setattr(receiving, "SCRIPTS_PER_STEP", 10)
    monkeypatch.setattr(parse, "script_activity", lambda frame: ())
    made, asked = bob.new_addresses(29), []
    alice.grant(50_000)
    alice.send([(each.address, 1_000) for each in made]).result()
    bob.process.intercept = note
    world.run(3 * Policy().indexer_poll_seconds + 1)
    assert (bob.balance().total, list(filter(None, asked))) == (29_000, [10, 10, 10])


def test_our_own_onchain_payment_to_a_labelled_address_is_a_receipt(world, bob):
    bob.deposit(50_000, onchain=True)
    bob.spend_onchain(bob.receive("c", boarding=True), 9_000, fee_rate=2).result()
    world.chain.mine(6)
    bob.sync()
    assert [it.kind for it in bob.events() if it.label == "c"] == ["deposited", "settled"]
    assert_at_rest(bob)


def test_default_restore_looks_far_and_a_wallet_names_the_gap_that_goes_further(world, alice, bob):
    alice.grant(10_000)
    made = bob.new_addresses(999)
    assert (bob.restore_gap(), gap_alerts(bob)) == (None, [])
    alice.send(made[-1].address, 1_000).result()
    bob.sync()
    bob.new_addresses(1_000)
    assert bob.restore_gap() is None
    far = bob.receive()
    (warning,) = (event.message for event in bob.events() if event.code == "restore_gap")
    assert "--gap 2000" in warning and "--gap 2000" in gap_alerts(bob)[0]
    alice.send(far, 2_000).result()
    bob.sync()
    assert bob.restore_gap() == 2_000  # Its being paid does not bring it within reach.
    bob.close()
    bob = world.wallet("bob", policy=Policy(noted_gap=2_000))
    assert gap_alerts(bob) == []

    again = restored(world, bob)
    assert again.balance().total == 1_000
    alice.send(made[0].address, 3_000).result()
    again.sync()
    assert again.balance().total == 4_000
    assert again.receive() not in {each.address for each in made}


def test_unpaid_onchain_addresses_outrun_the_default_sooner(bob):
    bob.new_addresses(49, boarding=True)
    assert bob.restore_gap() is None
    bob.receive(boarding=True)
    assert bob.restore_gap() == 100
