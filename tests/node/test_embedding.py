"""What a host program relies on: errors, threads, asyncio, shutdown, and actors of its own."""

import asyncio
import inspect
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from arknode import (
    ArknodeError,
    InvalidInput,
    Node,
    NotFound,
    NotRunning,
    Policy,
    Reader,
    Refused,
    host,
)
from arknode.engine.wiring import Extensions
from arknode.messages.wallet import WALLET, Closing, FetchTerms, Gathered
from examples.custom_actor import Due, Notify, StandingOrder, StandingOrders
from tests.books import DAY, assert_at_rest, crash_at_every_commit, outside_address
from tests.node.cli.shell import environment, finished, until

JUNK = (
    None,
    -1,
    1 << 70,
    1.5,
    float("nan"),
    "",
    "x" * 600,
    "\0\ud800",
    b"x",
    [1],
    {1: 2},
    object(),
)
METHODS = [
    name
    for name, member in inspect.getmembers(Node, inspect.isfunction)
    if not name.startswith("_") and name not in ("close", "of", "restore_mirror")
]


def plausible(node, name):
    """Arguments that get a call as far as possible, so that the junk among them is reached."""
    coin = node.vtxos()[0].outpoint
    known = {"to": node.address(), "address": outside_address(), "amount": 1_000, "dry_run": True}
    known |= {"outpoint": coin, "deposit": coin, "timeout": 0, "seq": 1}
    parameters = inspect.signature(getattr(node, name)).parameters.values()
    return {
        p.name: known.get(p.name, "x" if p.default is p.empty else p.default)
        for p in parameters
        if p.kind is not p.VAR_KEYWORD
    }


def test_any_bad_argument_gets_one_of_our_errors(alice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    alice.grant(50_000)
    escaped = []
    for name in sorted(set(METHODS) - {"run_until_signalled"}):
        good = plausible(alice, name)
        for argument in good:
            for junk in JUNK:
                if junk is None and good[argument] in (None, 0):
                    continue
                try:
                    getattr(alice, name)(**{**good, argument: junk})
                except ArknodeError:
                    pass
                except Exception as error:
                    escaped.append(f"{name}({argument}={junk!a:.20}): {error!r:.80}")
    assert escaped == []
    assert alice.dead_letters() == []


def test_a_flag_that_is_only_truthy_moves_no_money(alice, bob):
    alice.grant(50_000)
    with pytest.raises(InvalidInput, match="all takes bool"):
        alice.send(bob.address(), all="no")
    with pytest.raises(InvalidInput, match="timeout"):
        alice.send(bob.address(), 1_000, dry_run=True).result("soon")
    assert alice.balance().spendable == 50_000


def test_every_call_after_close_says_so_even_while_others_share_the_store(alice):
    alice.grant(50_000)
    calls = {name: plausible(alice, name) for name in METHODS}
    with Reader.of(alice.directory) as other:
        alice.close()
        alice.close()
        for name, arguments in calls.items():
            with pytest.raises(NotRunning):
                getattr(alice, name)(**arguments)
        assert other.balance().total == 50_000


def test_bad_arguments_to_open_leave_the_wallet_free(carol):
    class Impostor(StandingOrders):
        kind = WALLET

    for arguments in (
        {"actors": [StandingOrders]},
        {"actors": [Impostor()]},
        {"actors": [StandingOrders(), StandingOrders()]},
        {"handlers": {FetchTerms: print}},
        {"handlers": {Due: print}},
        {"exit_resolvers": [1]},
        {"policy": Policy(max_inputs="many")},
        {"automatic": "no"},
        {"directory": 7},
    ):
        with pytest.raises(InvalidInput):
            Node.open(**{"directory": carol.directory, **arguments})
    Node.open(carol.directory).close()


def test_nodes_share_a_process_and_leave_no_thread_behind(carol, dave, capfd):
    before = set(threading.enumerate())
    nodes = [Node.open(user.directory) for user in (carol, dave)]
    for node in nodes:
        node.sync()
    assert nodes[0].address() != nodes[1].address()
    ours = {t for t in set(threading.enumerate()) - before if "AnyIO" not in t.name}
    waiter = ThreadPoolExecutor(1)
    following = waiter.submit(list, nodes[0].events(follow=True))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Node.close, nodes * 2))
    assert isinstance(following.exception(60), NotRunning)
    waiter.shutdown()
    assert ours
    until(lambda: not any(thread.is_alive() for thread in ours), 20)
    assert capfd.readouterr() == ("", "")


def test_the_event_loop_runs_while_a_slow_call_waits(carol, server):
    async def use():
        async with await asyncio.to_thread(Node.open, carol.directory) as node:
            entered, release = threading.Event(), threading.Event()

            def stall(_):
                entered.set()
                return release.wait(60)

            stalled = asyncio.create_task(asyncio.to_thread(server.call, stall))
            await asyncio.to_thread(entered.wait)
            syncing = asyncio.create_task(node.aio.sync())
            await node.aio.balance()
            assert not syncing.done()
            release.set()  # Only a loop that is still running gets here.
            assert await stalled and (await syncing).problems == ()
        return node

    with pytest.raises(NotRunning):
        asyncio.run(use()).balance()


HOST = """
import sys
from arknode import Node

node = Node.open(sys.argv[1])
node.sync()
node.refresh(all=True, key="k")
node.run_until_signalled()
"""


def test_sigterm_ends_a_host_only_after_its_round(carol, server):
    carol.fund()
    server.call(lambda devnet: devnet.operator.configure(min_intents=2, gather_seconds=600))
    command = [sys.executable, "-c", HOST, str(carol.directory)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), text=True, **pipes) as process:
        try:
            until(lambda: server.call(lambda devnet: len(devnet.operator.queued)))
            process.send_signal(signal.SIGTERM)
            server.call(lambda devnet: devnet.operator.configure(min_intents=1))
            result = finished(process)
        finally:
            process.kill()
    assert (result.status, result.out, result.err) == (0, "", "")
    assert carol.json("status", "--key", "k")["status"] == "successful"


def test_a_closing_node_starts_no_refresh_and_the_next_start_does(world, alice):
    alice.grant(50_000)
    alice.process.ask(WALLET, Closing())
    world.advance(alice.vtxos()[0].expires_at - world.now - DAY / 2)
    world.run(60)
    assert alice.history(kind="refresh") == []
    alice.process.restart()
    alice.sync()
    assert [movement.status for movement in alice.history(kind="refresh")] == ["successful"]


def with_orders(notices):
    return Extensions([StandingOrders()], {Notify: lambda effect, _: notices.append(effect.text)})


def test_a_hosts_payment_commits_with_its_turn_whatever_the_crash(world, bob):
    notices, names = [], iter(range(1000))
    node = world.wallet("host", batch_size=1, extensions=with_orders(notices))
    node.grant(500_000)

    def flow(node):
        address = f"order/{next(names)}"
        try:
            node.tell(address, StandingOrder(bob.address(), 1_000, 1, 1.0))
        finally:
            assert world.run_until(lambda: getattr(node.state_of(address), "paid", 0) == 1)
        return address

    def check(node, address):
        world.settle()
        assert f"{address[6:]}: paid 1 of 1" in notices
        assert len(node.history(kind="send")) == int(address[6:]) + 1

    assert crash_at_every_commit(lambda: node, flow, check) > 6
    assert_at_rest(node)


def test_a_turn_that_fails_gives_out_no_address_and_pays_nothing(world, bob):
    class Clumsy(host.DurableActor):
        kind = "clumsy"

        def receive(self, turn, message):
            seen.append(host.receive(turn, "label"))
            host.pay(turn, to, 1_000, key="k")
            raise Refused("on second thoughts")

    seen, to = [], bob.address()
    node = world.wallet("host", extensions=Extensions([Clumsy()]))
    node.grant(5_000)
    with pytest.raises(Refused, match="second thoughts"):
        node.ask("clumsy", Due())
    assert node.history(kind="send") == [] and [node.receive()] == seen


def test_another_handle_reaches_the_hosts_actors_and_never_ours(carol):
    order = StandingOrder(carol.address(), 1_000, 1, 3600.0)
    with (
        Node.open(carol.directory, actors=[StandingOrders()]),
        Node.connect(carol.directory) as node,
    ):
        node.tell("order/a", order)
        with pytest.raises(Refused, match="exists already"):
            node.ask("order/a", order)
        assert node.state_of("order/a").amount == 1_000
        with pytest.raises(InvalidInput, match="node's own"):
            node.tell(WALLET, Gathered())
        with pytest.raises(NotFound):
            node.ask("nobody", order)
        with pytest.raises(InvalidInput, match="amount takes int"):
            node.tell("order/b", StandingOrder("", "much", 1, 1.0))


def test_a_hosts_store_serves_without_its_code_and_loses_none_of_its_work(carol, dave):
    with Node.open(carol.directory, actors=[StandingOrders()]) as node:
        node.ask("order/rent", StandingOrder(dave.address(), 1_000, 1, 0.01))
    carol.fund()
    script = "from arknode.cli import main; [main(['--json', *c]) for c in %r]"
    commands = [["--dir", str(carol.directory), name] for name in ("sync", "dump", "audit")]
    out = subprocess.run(
        [sys.executable, "-c", script % commands], env=environment(), capture_output=True, text=True
    ).stdout
    decoder, reports = json.JSONDecoder(), []
    while out := out.lstrip():
        report, end = decoder.raw_decode(out)
        reports.append(report)
        out = out[end:]
    synced, dump, audit = reports
    assert (synced["pending"], audit["unowned"], audit["problems"]) == (0, [], [])
    assert "order/rent" in [actor["address"] for actor in dump["actors"]]
    assert dump["dead_letters"] == []
    with Node.open(
        carol.directory, actors=[StandingOrders()], handlers={Notify: lambda *_: None}
    ) as node:
        until(lambda: node.state_of("order/rent").paid == 1)
