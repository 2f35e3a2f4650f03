import json
from dataclasses import replace

import pytest

from arknode import InvalidInput, NotFound, Reader
from arknode.dump import census, records, text
from arknode.messages import codec
from arknode.messages.coins import Expired, Live
from arknode.protocol.fees import FeePrograms
from arknode.protocol.outpoint import Outpoint
from arknode.sim.transport import Fault
from arknode.storage import runtime as tables
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.coins import VTXOS, reindex
from arknode.storage.receiver import INCOMING
from arknode.storage.traces import TURNS
from arknode.storage.wallet import IDENTITY, TIP
from tests.books import DAY
from tests.node.dump.scenes import HOSTILE, open_shop, stuck_payment


def findings(dump):
    return {finding.code: finding for finding in dump.findings}


def from_outside(node, *args, **options):
    with Reader.of(node.directory) as reader:
        return reader.dump(*args, **options)


def test_a_healthy_node_has_nothing_to_explain(alice):
    alice.grant(5_000)
    dump = alice.dump()
    assert (dump.version, dump.running, dump.findings) == (1, True, ())
    assert text.ALL_WELL in text.render(dump)
    root = text.tree(dump)
    below = {branch.name: branch for branch in root.children}
    assert {"wallet", "manager", "rounds", "scanner", "workers"} <= set(below)
    assert [(b.name, b.summary) for b in below["manager"].children] == [("vtxo/*", "1 Live")]


def test_a_dump_says_why_a_payment_is_stuck(world, alice, bob):
    operation = stuck_payment(world, alice, bob)
    dump = alice.dump()
    found = findings(dump)
    assert found["unreachable"].subject == "operator"
    assert found["operation"].subject == operation.id
    for part in ("Send ", "21,000 sat", "transfer/", "[operator_unreachable]"):
        assert part in found["operation"].message
    (transfer,) = alice.dump(kind="transfer").actors
    assert transfer.operations == (operation.id,)
    assert transfer.waiting_for == operation.movement.waiting_for != ""
    assert transfer.problem.code == "operator_unreachable"
    assert dump.at - 101 <= transfer.since < dump.at - 90
    (coin,) = alice.dump(state="spending").actors
    assert coin.waiting_for == f"operation {operation.id}"
    assert found["operation"].message in text.render(dump)

    world.run(500)
    alice.process.restart()
    world.run(5)
    assert ", begun 10 min ago," in findings(alice.dump())["operation"].message

    world.operator.start()
    operation.result()
    alice.sync()
    assert alice.dump().findings == ()


def test_a_dead_node_is_dumped_from_its_store_alone(world, alice, bob):
    stuck_payment(world, alice, bob)
    alive = alice.dump()
    alice.process.kill()
    (alice.directory / "seed.json").unlink()
    dump = from_outside(alice)
    assert not dump.running
    assert (dump.findings[0].severity, dump.findings[0].code) == ("trouble", "not_running")
    assert (dump.kinds, dump.actors) == (alive.kinds, alive.actors)


def test_a_live_effect_shows_until_it_ends_or_the_node_starts_again(world, alice, bob):
    def under_way():
        actors = from_outside(alice, kind="transfer").actors
        return [(effect.type, effect.live) for actor in actors for effect in actor.effects]

    alice.grant(50_000)
    operation = alice.send(bob.address(), 1_000)
    assert under_way() == [("SubmitTransfer", True)]
    alice.process.kill()
    assert "cut off when the node stopped" in text.render(alice.dump())
    alice.process.start()
    assert ("SubmitTransfer", True) not in under_way()
    operation.result()
    world.settle()
    assert alice.dump().totals.effects == 0


def test_a_payment_that_cannot_be_verified_is_named(world, alice):
    alice.process.intercept = lambda x: Fault.LOSE if "/tx/" in x.path.lower() else None
    (outpoint,) = alice.grant(5_000)
    found = findings(alice.dump())["unverified"]
    assert (found.severity, found.subject) == ("trouble", outpoint)
    assert "5,000 sat" in found.message and "next check" in found.message


def test_coins_that_lapse_while_the_node_is_away_are_pointed_out(world, alice):
    alice.grant(5_000)
    alice.deposit(9_000)
    alice.process.kill()
    world.clock.advance(6.9 * DAY)
    found = findings(alice.dump())
    assert found["refresh_due"].severity == "trouble"
    assert "9,000 sat" in found["boarding"].message
    world.clock.advance(DAY)
    assert "5,000 sat" in findings(alice.dump())["recoverable"].message


def test_a_refresh_that_cannot_start_is_explained(world, alice):
    alice.grant(50_000)
    world.operator.configure(fees=FeePrograms(offchain_input="9000.0"))
    world.advance(6.2 * DAY)
    alice.sync()
    world.run(2 * 3_600)
    found = findings(alice.dump())
    assert "1 coin should be refreshed" in found["refresh_due"].message
    assert "[fee_too_high]" in found["setback"].message


def test_a_halt_after_a_deep_reorg_is_explained(world, alice):
    alice.deposit(9_000)
    world.chain.reorg(6)
    alice.sync()
    assert "accept-reorg" in findings(alice.dump())["problem"].message


def test_a_hosts_actor_shows_with_its_crashes_effects_and_dead_letters(world):
    node, _ = open_shop(world)
    dump = node.dump(kind="shop")
    busy, broken = dump.actors
    assert (busy.state, busy.supervisor) == ("Shipping", "wallet")
    (effect,) = busy.effects
    assert (effect.type, effect.live, effect.problem.code) == ("Ship", False, "unreachable")
    assert effect.attempts > 3 and effect.retry_at > dump.at
    assert (broken.state, broken.restarts, broken.escalations) == ("Absent", 5, 1)
    assert [letter.type for letter in broken.dead_letters] == ["Order"]
    assert {"dead_letters", "crashes"} <= set(findings(dump))


def test_a_hosts_records_are_read_without_their_classes(world, monkeypatch):
    node, _ = open_shop(world)
    for tag in ("test.dump.order", "test.dump.ship"):
        monkeypatch.delitem(codec.RECORDS, tag)
    dump = from_outside(node, "shop/1")
    (actor,) = dump.actors
    assert (actor.state, actor.supervisor) == ("Order", "wallet")
    assert actor.details == {"@": "Order", "customer": "Erika Mustermann", "fatal": False}
    assert ([t.type for t in actor.timers], [e.type for e in actor.effects]) == (
        ["Order"],
        ["Ship"],
    )
    assert from_outside(node, state="test.dump.order").actors == (actor,)
    assert (dump.unreadable, dump.traces) == ((), ("order of 1",))

    with node.process.store.write() as txn:  # As in a store of 0.1.0.
        for key in tables.SHAPES.keys(txn):
            tables.SHAPES.delete(txn, key)
    dump = from_outside(node, "shop/1")
    (actor,) = dump.actors
    assert [letter.message for letter in dump.dead_letters] == [None]
    assert (actor.state, actor.supervisor) == ("test.dump.order", "wallet")
    assert actor.details == ["Erika Mustermann", False]
    assert [(timer.name, timer.type) for timer in actor.timers] == [("remind", "test.dump.order")]
    assert [(e.type, e.problem.code) for e in actor.effects] == [("test.dump.ship", "unreachable")]
    assert dump.unreadable == ()


def test_a_dead_letter_can_be_retried_or_dropped(world):
    node, shop = open_shop(world)
    (first,) = node.dead_letters()
    node.retry_dead_letter(first.seq)
    world.run(2)
    (waiting,) = node.dump("shop/2").actors
    assert (waiting.mail_count, waiting.waiting_for) == (1, "another try at Order")
    world.run(60)
    (second,) = node.dead_letters()
    shop.mended = True
    node.retry_dead_letter(second.seq)
    world.settle()
    assert (node.dead_letters(), node.dump("shop/2").actors[0].state) == ([], "Shipping")
    with pytest.raises(NotFound):
        node.drop_dead_letter(second.seq)
    for bad in (0, -1, 1 << 64, "1", True):
        with pytest.raises(InvalidInput):
            node.drop_dead_letter(bad)


def test_every_record_may_be_damaged(world, alice, bob):
    operation = stuck_payment(world, alice, bob)
    alice.process.kill()
    with alice.process.store.write() as txn:
        queues = (tables.MAIL, tables.OUTBOX, tables.FLIGHTS, tables.DEAD, tables.HEALTH, INCOMING)
        for table in (*queues, tables.STATES, tables.TIMERS, tables.KINDS, ACTIONS, TURNS, TIP):
            for key in [*table.keys(txn)] or ["1"]:
                txn.put(table.prefix + key.encode(), b"\xc1 not msgpack")
        assert OPEN.has(txn, operation.id) and IDENTITY.has(txn, "")
    dump = alice.dump()
    assert {"state", "timer", "mail", "outbox", "action"} <= {row.table for row in dump.unreadable}
    assert "unreadable" in findings(dump)
    assert {actor.state for actor in dump.actors if actor.kind == "vtxo"} == {"Unreadable"}
    assert dump.balance["total"] == 57_000
    assert "cannot be read" in text.render(dump)
    assert "cannot be read" in alice.dump_html(redact=True)


def test_outside_text_cannot_drive_the_terminal(world):
    node, _ = open_shop(world, HOSTILE)
    shown = text.render(node.dump()) + text.render(node.dump("shop/1"))
    assert "\\x1b[2J\\n\\u202e" in shown
    assert all(line.isprintable() for line in shown.split("\n"))


@pytest.fixture
def crowd(alice):
    """3,000 VTXOs, of which every hundredth has expired."""
    (outpoint,) = alice.grant(1_000)
    with alice.process.store.write() as txn:
        model = VTXOS.need(txn, outpoint)
        for number in range(1, 3_000):
            vtxo = replace(model.vtxo, outpoint=Outpoint.of(f"{number * 7919 % 3001:064x}", 0))
            coin = replace(model, vtxo=vtxo, state=Live() if number % 100 else Expired())
            VTXOS.put(txn, vtxo.outpoint, coin)
            reindex(txn, None, coin)
    return alice


def test_pages_cover_every_actor_once(crowd):
    seen, after = [], ""
    for limit in (3, 1_000, 1_000, 2_000):
        dump = crowd.dump(limit=limit, after=after)
        seen += [actor.address for actor in dump.actors]
        after = dump.next
    assert after is None
    assert len(seen) == len(set(seen)) == dump.totals.actors > 3_000
    assert dump.kinds[-1].states == {"Expired": 29, "Live": 2_971}


def test_a_page_reads_few_coins_beside_its_own(crowd, monkeypatch):
    decoded = []
    for module in (census, records):
        monkeypatch.setattr(module, "decode", lambda *a: decoded.append(1) or codec.decode(*a))
    monkeypatch.setattr("arknode.dump.funds.CHARTED", 10)
    page = crowd.dump(state="expired", limit=20)
    rest = crowd.dump(state="Expired", after=page.next)
    assert (len(page.actors), len(rest.actors), rest.next) == (20, 9, None)
    assert len(crowd.dump(kind="vtxo", after=page.next, limit=5).actors) == 5
    assert 34 < len(decoded) < 300


def test_an_actor_is_found_by_the_start_of_its_address(alice):
    (outpoint, _) = alice.grant(1_000, 2_000)
    for name in (f"vtxo/{outpoint}", outpoint, f"vtxo/{outpoint[:12]}…:0"):
        assert [actor.address for actor in alice.dump(name).actors] == [f"vtxo/{outpoint}"]
    assert len(alice.dump("vtxo").actors) == 2
    assert [actor.address for actor in alice.dump("rounds").actors] == ["rounds"]
    assert alice.dump("round").actors == ()
    assert '"amount": 1000' in text.render(alice.dump(outpoint))


@pytest.mark.parametrize(
    "options",
    [{"kind": "coin"}, {"after": "coin/1"}, {"limit": 0}, {"address": "é"}, {"state": 3}],
)
def test_a_bad_filter_is_refused(alice, options):
    with pytest.raises(InvalidInput):
        alice.dump(**options)


def test_the_json_form_keeps_its_keys(world):
    node, _ = open_shop(world)
    data = json.loads(json.dumps(node.dump(kind="shop").as_json(), allow_nan=False))
    assert data["version"] == 1
    assert set(data) >= {"at", "running", "findings", "balance", "operations", "kinds", "next"}
    assert set(data["actors"][0]) >= {
        *("address", "kind", "supervisor", "state", "waiting_for", "since", "problem", "details"),
        *("restarts", "escalations", "mailbox", "timers", "effects", "dead_letters"),
    }
