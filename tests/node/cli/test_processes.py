"""Real processes: killed, signalled, started twice, and short of disk."""

import contextlib
import json
import os
import pty
import resource
import signal
import socket
import threading

import pytest

from arknode import Node
from arknode.cli._standby import Standby
from arknode.engine import sockets
from arknode.storage.lock import DirectoryLock
from tests.node.cli.shell import User, arknode, finished, until


def hold_batches(server, held=True):
    """While held, an intent waits for a second one that never comes."""
    settings = {"min_intents": 2 if held else 1, "gather_seconds": 600}
    server.call(lambda devnet: devnet.operator.configure(**settings))


def await_intent(server, other_than=frozenset()):
    def queued(devnet):
        return {intent.id for intent in devnet.operator.queued} - other_than

    return until(lambda: server.call(queued))


@pytest.mark.rule("FF10")
def test_a_process_killed_mid_round_is_carried_on_by_the_next(carol, server):
    carol.fund()
    (old,) = carol.json("vtxos")["vtxos"]
    hold_batches(server)
    with carol.spawn("refresh", "--all", "--key", "k") as process:
        orphan = await_intent(server)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert carol.balance() == {"pending": 100_000}

    with carol.spawn("sync", "--json") as process:
        await_intent(server, other_than=orphan)
        hold_batches(server, held=False)
        assert finished(process).json["pending"] == 0
    (new,) = carol.json("vtxos")["vtxos"]
    assert carol.json("status", "--key", "k")["outputs"] == [new["outpoint"]] != [old["outpoint"]]
    assert carol.balance() == {"spendable": 100_000}


def test_a_stop_signal_mid_round_waits_for_the_round(carol, server):
    carol.fund()
    hold_batches(server)
    with carol.spawn("refresh", "--all", "--key", "k", "--json") as process:
        await_intent(server)
        process.terminate()
        hold_batches(server, held=False)
        result = finished(process)
    assert (result.status, result.json["error"]["code"]) == (130, "interrupted")
    assert carol.json("status", "--key", "k")["status"] == "successful"


@pytest.mark.rule("FF25")
def test_commands_go_through_a_running_node_and_a_second_is_refused(carol, dave):
    with carol.spawn("run") as node:
        assert "Running" in node.stdout.readline()
        assert "already running" in carol("run").line()
        carol.fund()
        assert carol.json("send", dave.address(), 1000)["status"] == "successful"
        kinds = [node.stdout.readline().split()[3] for _ in range(4)]
        assert kinds == ["deposited", "settled", "boarded", "sent"]
        node.kill()
        node.wait()
    with carol.spawn("run", "--json") as node:
        assert "Running" in node.stderr.readline()
        with carol.spawn("events", "--after", 4, "--follow", "--json") as follower:
            dave.json("send", carol.address(), "--all")
            assert json.loads(follower.stdout.readline())["kind"] == "received"
            follower.send_signal(signal.SIGINT)
            assert follower.wait() == 0
        node.terminate()
        result = finished(node)
    assert (result.status, result.json) == (0, {"pending": 0})
    assert carol.balance() == {"spendable": 100_000}


def test_commands_started_together_take_turns(carol, dave):
    carol.fund()
    to = dave.address()
    with contextlib.ExitStack() as stack:
        senders = [stack.enter_context(carol.spawn("send", to, 1000, "--json")) for _ in range(2)]
        assert [finished(sender).json["status"] for sender in senders] == ["successful"] * 2
    assert carol.balance() == {"spendable": 98_000}


def test_a_request_outlives_the_node_that_it_was_handed_to(carol, dave, monkeypatch):
    monkeypatch.setattr("arknode.engine.socket_client.HOLD_SECONDS", 0.01)
    carol.fund()
    to = dave.address()
    deaf_node = DirectoryLock(carol.directory)
    deaf_node.acquire()
    listener = socket.socket(socket.AF_UNIX)
    with sockets.address(carol.directory, sockets.COMMANDS) as address:
        listener.bind(address)
    listener.listen()
    reads = socket.socket(socket.AF_UNIX)
    with sockets.address(carol.directory, sockets.READS) as address:
        reads.bind(address)
    reads.listen()

    def vanish_once_asked():
        with listener, reads, listener.accept()[0] as client:
            assert client.recv(1)
        deaf_node.release()

    helper = threading.Thread(target=vanish_once_asked)
    helper.start()
    with Node(Standby.to(carol.directory)) as node:
        assert node.send(to, 1000).result(60).amount == -1000
    helper.join()
    assert carol.json("sync")["balance"]["total"] == 99_000


def test_a_full_disk_is_one_line_and_loses_nothing(carol, dave):
    carol.fund()

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    with carol.spawn("send", dave.address(), 1000, preexec_fn=fill_disk) as process:
        assert "disk" in finished(process).line()
    assert carol.json("sync")["balance"]["spendable"] == 100_000


def test_a_terminal_is_asked_for_the_passphrase_and_does_not_echo_it(new_user):
    user, (ours, theirs) = new_user("typed"), pty.openpty()
    screen = b""
    with user.spawn(
        "init", *user.sources, "--json", stdin=theirs, stderr=theirs, start_new_session=True
    ) as process:
        for prompt in (b"empty for none): ", b"Repeat it: "):
            while not screen.endswith(prompt):
                screen += os.read(ours, 1)
            os.write(ours, b"sesame\n")
        words = finished(process).json["mnemonic"]
    screen += os.read(ours, 1024)
    os.close(ours)
    os.close(theirs)
    assert b"sesame" not in screen
    assert user("mnemonic", env={"ARKNODE_PASSPHRASE": "sesame"}).out.strip() == words


def test_a_served_devnet_charges_its_fees_and_stops_cleanly(tmp_path):
    net = User(tmp_path / "net", None)
    with net.spawn("devnet", "serve", "--port", 0, "--deposit-fee", 150, "--json") as process:
        urls = json.loads(process.stdout.readline())
        user = User(tmp_path / "user", None)
        user.json("init", "--operator", urls["operator"], "--esplora", urls["esplora"])
        arknode("devnet", "fund", user.address("--boarding"), 10_000, "--url", urls["url"])
        assert user.json("board")["fee"] == 150
        process.terminate()
        result = finished(process)
    assert (result.status, result.out, result.err) == (0, "", "")
    assert (net.directory / "chain").is_dir()
