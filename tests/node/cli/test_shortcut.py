"""Commands that a running node does for another process, and every way back from that."""

import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

from arknode import Node
from arknode.cli import _shortcut, _visit, program
from arknode.engine import sockets
from arknode.engine.link import Link
from arknode.messages.codec import MAX_MESSAGE
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from tests.node.cli.shell import environment, finished, until

SLOWLY = {"ARKNODE_DEBUG": "1"}


@pytest.fixture
def node(carol, server, monkeypatch):
    monkeypatch.setattr(_shortcut, "SILENCE_SECONDS", 60)  # A busy machine must change no path.
    monkeypatch.setattr(_visit, "SILENCE_SECONDS", 60)
    monkeypatch.setattr(_visit, "CPU_SECONDS", 60)
    monkeypatch.setattr("arknode.engine.socket_client.HOLD_SECONDS", 60)
    with Node.open(carol.directory) as node:
        output = TxOut(100_000, ArkAddress.decode(node.address()).script)
        server.call(lambda devnet: devnet.operator.grant([output]))
        node.sync()
        yield node


@pytest.fixture
def parsed(monkeypatch):
    """The command lines that took the ordinary path."""
    lines, run = [], program.run
    monkeypatch.setattr(program, "run", lambda args: lines.append(args) or run(args))
    monkeypatch.setattr("logging.basicConfig", lambda: None)
    monkeypatch.setattr("logging.Logger.setLevel", lambda *_: None)
    return lines


def sends(carol):
    return [m["status"] for m in carol.json("history", "--kind", "send")["movements"]]


def test_a_node_prints_what_the_command_itself_would(carol, node, parsed, capfd):
    pay = ("send", node.address(new=True), 1000, "--key", "k", "--label", "é\u4e16")
    assert "Send: successful" in carol(*pay).out
    node.sync()
    for line in (
        pay,
        (*pay, "--json"),
        ("history",),
        ("history", "--csv"),
        ("--json", "history", "--limit=1"),
        ("status", "--key", "k"),
        ("vtxos",),
        ("health",),
        ("balance",),
        ("balance", "--json"),
    ):
        quick = carol(*line)
        assert (quick.status, parsed) == (0, [])
        assert quick == carol(*line, env=SLOWLY)
        assert parsed.pop()
    assert sends(carol) == ["successful"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "line",
    [
        "history --help",
        "history --limit 0",
        "history --kind nonsense",
        "history --label --dir=elsewhere",
        "health --install-completion",
        "send nowhere 5",
        "send --file rows.csv",
    ],
)
def test_anything_but_a_plain_success_is_left_to_the_command(
    carol, node, parsed, capfd, monkeypatch, line
):
    monkeypatch.chdir(carol.directory)
    (carol.directory / "elsewhere").symlink_to(".")
    (carol.directory / "rows.csv").write_text(f"{node.address()},1000\n")
    assert not _visit.attend(None, carol.directory, None, b"not a command line")
    result = carol(*line.split())
    assert len(parsed) == 1 and capfd.readouterr() == ("", "")
    if "--file" in line:
        assert sends(carol) == ["successful"]
    else:
        assert result == carol(*line.split(), env=SLOWLY)


def test_a_refused_payment_fails_as_it_would_have(carol, node, parsed):
    line = ("send", node.address(), 200_000, "--json")
    quick = carol(*line)
    assert (quick.status, quick.json["error"]["code"]) == (1, "insufficient_funds")
    assert quick == carol(*line, env=SLOWLY)


@pytest.mark.parametrize("stops", [False, True])
@pytest.mark.parametrize("moment", ["unannounced", "announced", "posted"])
def test_a_payment_that_the_node_drops_is_made_once(carol, dave, node, monkeypatch, moment, stops):
    announce, has_dropped = _visit._Visit.announce, threading.Event()

    def drop(visit, parcel):
        if visit.is_catching_up:
            return
        if moment != "unannounced":
            announce(visit, parcel)
        if moment == "posted":
            link = Link.to(carol.directory)
            link.see_through(parcel)
            link.close()
        has_dropped.set()
        if stops:
            node.close(wait=False)
        raise _visit._Declined

    monkeypatch.setattr(_visit._Visit, "announce", drop)
    assert carol.json("send", dave.address(), 1000)["status"] == "successful"
    assert has_dropped.is_set() and sends(carol) == ["successful"]
    assert carol.balance() == {"spendable": 99_000}


@pytest.mark.parametrize("is_announced", [False, True])
def test_a_node_that_wakes_late_pays_nothing_more(carol, dave, node, monkeypatch, is_announced):
    announce, attend = _visit._Visit.announce, _visit.attend
    is_asleep, wakes, has_ended = threading.Event(), threading.Event(), threading.Event()

    def sleep(visit, parcel):
        if is_announced:
            announce(visit, parcel)
        if not visit.is_catching_up:
            monkeypatch.setattr(_shortcut, "SILENCE_SECONDS", 0.01)
            visit._tell("busy", "")
            is_asleep.set()
            wakes.wait()
        if not is_announced:
            announce(visit, parcel)

    monkeypatch.setattr(_visit._Visit, "announce", sleep)
    monkeypatch.setattr(_visit, "attend", lambda *args: (attend(*args), has_ended.set())[0])
    assert carol.json("send", dave.address(), 1000)["status"] == "successful"
    assert is_asleep.is_set() and not has_ended.is_set()
    wakes.set()
    assert has_ended.wait(60)
    monkeypatch.undo()
    node.sync()
    assert sends(carol) == ["successful"]


def test_a_long_command_goes_back_to_its_own_process(carol, node, parsed, monkeypatch):
    monkeypatch.setattr(_visit, "CPU_SECONDS", 0)
    assert len(carol.json("history")["movements"]) == len(parsed) == 1


@pytest.mark.parametrize(
    ("name", "installation"),
    [(sockets.READS, sockets.INSTALLATION), (sockets.COMMANDS, "another release")],
)
def test_no_reader_and_no_other_release_is_served(carol, node, monkeypatch, name, installation):
    monkeypatch.setattr(_visit, "attend", lambda *args: args[2].send("done") or True)
    with sockets.new_socket() as raw, sockets.address(carol.directory, name) as address:
        raw.connect(address)
        client = sockets.Connection(raw)
        client.send("command", installation, b"")
        with pytest.raises(ConnectionError):
            client.receive(60)


def test_a_frame_has_room_for_the_longest_message():
    assert sockets.MAX_FRAME == MAX_MESSAGE + 4096


def test_the_command_loads_no_parser_and_no_record(carol, node):
    script = (
        "import sys; from arknode.cli import main, _shortcut; _shortcut.SILENCE_SECONDS = 60; "
        "assert main() == 0; print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, "send", node.address(), "1000"]
    env = environment(ARKNODE_DIR="carol")
    done = subprocess.run(
        command, capture_output=True, text=True, env=env, cwd=carol.directory.parent
    )
    assert "Send: successful" in done.stdout
    assert {"typer", "lmdb", "arknode.messages.codec"}.isdisjoint(done.stdout.split())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_sees_progress_and_a_signal_before_posting_pays_nothing(
    carol, node, monkeypatch, number
):
    attend, has_ended = _visit.attend, threading.Event()
    monkeypatch.setattr(_visit, "attend", lambda *args: (attend(*args), has_ended.set())[0])
    monkeypatch.setattr(_visit._VisitedNode, "_is_quiet", lambda *_: False)
    monkeypatch.setattr("arknode.cli.session.BUSY_NODE_SECONDS", 600)
    (ours, theirs), screen = pty.openpty(), b""
    line = ("send", node.address(), 1000, "--json")
    with carol.spawn(*line, stderr=theirs, env={"TERM": "xterm"}) as process:
        while b"Catching up" not in screen:
            screen += os.read(ours, 1024)
        process.send_signal(number)
        result = finished(process)
    os.close(ours), os.close(theirs)
    assert (result.status, result.json["error"]["code"]) == (130, "interrupted")
    until(has_ended.is_set)
    assert sends(carol) == []


def test_health_judges_by_the_settings_of_its_own_environment(carol, node):
    with carol.spawn("health", env={"ARKNODE_POLICY_NONSENSE": "1"}) as process:
        result = finished(process)
    assert result.status == 1 and "names no policy setting" in result.out
