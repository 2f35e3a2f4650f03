"""The fixtures, as a host program's tests get them: by being installed."""

import inspect
import re
import subprocess
import sys

import pytest

from arknode import Node, WrongPassphrase, host
from tests.node.dump.scenes import Order, Ship, Shop


def test_a_simulated_wallet_survives_being_killed(ark_world):
    shop, buyer = ark_world.wallet("shop"), ark_world.wallet("buyer")
    buyer.grant(50_000)
    payment = buyer.send(shop.receive("order-1"), 21_000)
    buyer.process.restart()
    payment.result()
    ark_world.settle()
    assert shop.balance().spendable == 21_000


def test_real_nodes_pay_each_other_on_a_live_devnet(ark_node):
    shop, buyer = ark_node(), ark_node(50_000)
    buyer.send(shop.receive("order-1"), 21_000).result(30)
    event = next(shop.events(follow=True, timeout=30))
    assert (event.kind, event.amount, event.label) == ("received", 21_000, "order-1")


def test_a_wallet_takes_all_that_opening_a_node_takes(ark_world):
    taken = inspect.signature(ark_world.wallet).parameters
    assert set(inspect.signature(Node.open).parameters) - set(taken) == {"directory"}
    flow = host.Flow(actors=lambda policy: [Shop()], handlers=lambda env: {Ship: lambda *_: None})
    node = ark_world.wallet("shop", flows=[flow], automatic=False, passphrase="sesame")
    node.ask("shop/1", Order("Ada"))
    assert (node.state_of("shop/1"), node.process.policy.automatic) == (Order("Ada"), False)
    node.close()
    with pytest.raises(WrongPassphrase):
        ark_world.wallet("shop")


HOSTS_TESTS = """
from arknode import host

@host.record("inner.ping")
class Ping(host.Record):
    note: str

@host.record("inner.unhandled")
class Unhandled(host.Effect):
    pass

class Broken(host.DurableActor):
    kind = "broken"

    def receive(self, turn, message):
        turn.effect(Unhandled())

def spoil(world, name="a"):
    system = world.system(name, actors=[Broken()])
    system.tell(f"broken/{name}", Ping("hello"))
    return system

def test_open(ark_world):
    spoil(ark_world)

def test_closed(ark_world):
    spoil(ark_world).close()

def test_another(ark_world):
    ark_world.expect_dead_letters("broken/b")
    spoil(ark_world)

def test_real(ark_node):
    ark_node(actors=[Broken()]).tell("broken/a", Ping("hello"))

def test_expected(ark_world):
    ark_world.expect_dead_letters("broken/*")
    spoil(ark_world)

def test_dropped(ark_world):
    system = spoil(ark_world)
    system.drop_dead_letter(system.dead_letters()[0].seq)
"""


def test_a_dead_letter_fails_a_hosts_test_unless_it_is_expected(tmp_path):
    (tmp_path / "test_host.py").write_text(HOSTS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-rf", f"--basetemp={tmp_path / 'inner'}"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"FAILED \S+::test_(\w+)", out) == ["open", "closed", "another", "real"], out
    for part in ("4 failed, 2 passed", '"note": "hello"', "in Broken.receive", "has no handler"):
        assert part in out
