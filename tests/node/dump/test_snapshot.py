from arknode import Reader
from arknode.dump import text


def stuck_payment(world, alice, bob):
    alice.grant(50_000, 7_000)
    address = bob.address()
    world.operator.stop()
    operation = alice.send(address, 21_000)
    world.run(100)
    return operation


def test_a_dump_says_why_a_payment_is_stuck(world, alice, bob):
    operation = stuck_payment(world, alice, bob)
    dump = alice.dump()
    found = {finding.code: finding for finding in dump.findings}
    assert found["unreachable"].subject == "operator"
    assert found["operation"].subject == operation.id
    assert "Send " in found["operation"].message
    assert "21,000 sat" in found["operation"].message
    assert "[operator_unreachable]" in found["operation"].message
    (transfer,) = alice.dump(kind="transfer").actors
    assert transfer.operations == (operation.id,)
    assert transfer.waiting_for == operation.movement.waiting_for != ""
    assert transfer.problem.code == "operator_unreachable"
    (coin,) = alice.dump(state="spending").actors
    assert coin.waiting_for == f"operation {operation.id}"
    assert found["operation"].message in text.render(dump)


def test_a_dead_node_is_dumped_from_its_store_alone(world, alice, bob):
    stuck_payment(world, alice, bob)
    alive = alice.dump()
    alice.process.kill()
    (alice.directory / "seed.json").unlink()
    with Reader.of(alice.directory) as reader:
        dump = reader.dump()
    assert not dump.running
    assert (dump.findings[0].severity, dump.findings[0].code) == ("trouble", "not_running")
    assert (dump.kinds, dump.actors) == (alive.kinds, alive.actors)
