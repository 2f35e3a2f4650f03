"""Only the node writes its store, and no client can hold it up."""

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from arknode import InvalidInput, Node, NotRunning, Timeout, host
from arknode.engine import socket_server, sockets
from arknode.engine.link import Link
from arknode.engine.sockets import COMMANDS, READS, Connection
from arknode.storage import runtime as tables
from arknode.storage.reading import Overtaken, ReadOnlyStore
from arknode.storage.store import Store
from tests.node.cli.shell import until

PATIENCE = 60


@host.record("test.socket.count")
class Count(host.Record):
    number: int = 0
    ballast: bytes = b""


class Counter(host.DurableActor):
    kind = "counter"

    def receive(self, turn, message):
        number = (turn.state or Count()).number + 1
        turn.become(Count(number, message.ballast))
        return Count(number)


def start(directory):
    return host.System.open(directory, actors=[Counter()])


def count(system, **options):
    return system.ask("counter", Count(), **options).number


@pytest.fixture
def node(tmp_path):
    with start(tmp_path / "node") as node:
        yield node


@pytest.fixture
def client(node):
    with host.System.connect(node.directory, timeout=PATIENCE) as client:
        yield client


@contextlib.contextmanager
def dialled(node, name):
    with socket.socket(socket.AF_UNIX) as raw, sockets.address(node.directory, name) as address:
        raw.connect(address)
        yield raw


STOPPING = """
import os, signal, sys
from arknode import host

client = host.System.connect(sys.argv[1])
with client._link.store.read():
    files = [os.path.realpath(f"/proc/self/fd/{n}") for n in range(64)]
    print("lock.mdb" in str(files) + open("/proc/self/maps").read(), flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_reader_that_is_stopped_holds_no_lock_and_little_space(node, monkeypatch):
    monkeypatch.setattr(socket_server, "MAX_GROWTH", 1 << 20)
    command = [sys.executable, "-c", STOPPING, node.directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as reader:
        try:
            assert reader.stdout.readline() == "False\n"
            os.waitpid(reader.pid, os.WUNTRACED)
            for _ in range(20):
                node.ask("counter", Count(0, bytes(100_000)), timeout=PATIENCE)
            until(lambda: not node._link.store._gate._inside)
            file = node.directory / "store" / "data.mdb"
            size = file.stat().st_size
            for _ in range(50):
                node.ask("counter", Count(0, bytes(100_000)), timeout=PATIENCE)
            assert file.stat().st_size < size + (1 << 20)
        finally:
            reader.send_signal(signal.SIGKILL)


def test_a_read_sees_one_commit_or_says_that_it_was_overtaken(node, client, monkeypatch):
    count(node)
    with client._link.store.read() as view:
        for _ in range(20):
            count(node)
        assert tables.STATES.get(view, "counter") == Count(1)
    monkeypatch.setattr(socket_server, "MAX_GROWTH", -1)
    node.ask("counter", Count(0, bytes(10_000)))
    with pytest.raises(Overtaken), client._link.store.read() as view:
        until(lambda: not node._link.store._gate._inside)
        for _ in range(3):
            count(node)
        tables.STATES.get(view, "counter")
    assert client._link.store.damage() is None


def test_a_call_that_only_reads_starts_again_when_overtaken(node, client):
    count(node)
    failures = [Overtaken(), Overtaken(), Count(1)]
    with mock.patch.object(tables.STATES, "get", side_effect=failures):
        assert client.state_of("counter") == Count(1)


def test_the_file_reads_as_lmdb_reads_it(tmp_path):
    rng = random.Random(1)
    keys = [rng.choice([b"a/", b"b/", b"z/"]) + rng.randbytes(4) for _ in range(3000)]
    with contextlib.closing(Store.create(tmp_path)) as store:
        with store.write() as txn:
            for key in keys:
                txn.put(key, rng.randbytes(rng.choice([0, 50, 300, 9000])))
        with store.read() as theirs, ReadOnlyStore(tmp_path).read() as ours:
            for key in [*keys[:200], b"\0", b"zz", *(key + b"\0" for key in keys[:200])]:
                assert ours.get(key) == theirs.get(key)
            for prefix in (b"0/", b"a/", b"b/", b"c/", b"z/", b"zz/"):
                assert ours.count(prefix) == theirs.count(prefix)
                for args in ((b"", False), (b"", True), (b"\x80", False), (b"\x80", True)):
                    assert list(ours.scan(prefix, *args)) == list(theirs.scan(prefix, *args))


@pytest.mark.parametrize(
    "sent", [b"", b"\0\0", b"\0\0\0\x09half", b"\xff" * 4, b"\0\0\0\x01\xc1", b"\0\0\0\x01\x90"]
)
def test_a_client_that_stalls_or_talks_nonsense_delays_nobody(node, client, sent, monkeypatch):
    monkeypatch.setattr(socket_server, "IDLE_SECONDS", 0.2)
    with dialled(node, COMMANDS) as raw:
        raw.sendall(sent)
        assert (count(node, timeout=PATIENCE), count(client)) == (1, 2)
        raw.settimeout(PATIENCE)
        assert raw.recv(1) == b""


def test_clients_beyond_the_limit_wait_their_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(socket_server, "MAX_CLIENTS", 2)
    with start(tmp_path) as node, contextlib.ExitStack() as stack:
        first, _, third = (Connection(stack.enter_context(dialled(node, READS))) for _ in range(3))
        third.send("watch", -1)
        assert third.reply(0.1) is None and count(node) == 1
        first.close()
        assert third.reply(PATIENCE)


def test_the_socket_for_reads_takes_no_command(node):
    with dialled(node, READS) as raw, pytest.raises(ConnectionError):
        connection = Connection(raw)
        connection.send("post", "id", "counter", b"")
        connection.receive(PATIENCE)
    assert node.state_of("counter") is None and not node.dead_letters()


@pytest.mark.parametrize(
    ("mode", "commands", "reads"), [(0o600, 0o600, 0o600), (0o640, 0o600, 0o660), (0o660,) * 3]
)
def test_the_sockets_admit_whom_the_store_admits(node, mode, commands, reads):
    node.close()
    (node.directory / "store" / "data.mdb").chmod(mode)
    with start(node.directory):
        modes = [(node.directory / name).stat().st_mode & 0o777 for name in (COMMANDS, READS)]
    assert modes == [commands, reads]
    assert not list(node.directory.glob("*.sock"))


MONITOR = """
import os, sys
from arknode import Node, Reader, Refused

os.chdir(sys.argv[1])
Reader.of(".").health()  # This user may not be able to import anything.
with Node.connect(".") as node:
    node.address()
os.setgroups([])
os.setgid(54321)
os.setuid(54321)
with Node.connect(".") as node:
    print(node.health().running, node.balance().total)
    try:
        node.address()
    except Refused as error:
        print(error.code)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can play another user")
def test_a_monitor_needs_only_to_read(carol):

    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        shutil.copytree(carol.directory, shared, dirs_exist_ok=True)
        for name, mode in (("", 0o750), ("store", 0o750), ("store/data.mdb", 0o640)):
            os.chown(f"{shared}/{name}", -1, 54321)
            os.chmod(f"{shared}/{name}", mode)

        with Node.open(shared):
            done = subprocess.run(
                [sys.executable, "-c", MONITOR, shared], capture_output=True, text=True
            )
    assert done.stdout.split() == ["True", "0", "permission_denied"], done.stderr


@pytest.mark.parametrize("has_proc", [True, False])
def test_a_long_path_and_a_stale_socket_do_no_harm(tmp_path, has_proc, monkeypatch):
    directory = tmp_path / ("long" * 40)
    start(directory).close()
    if not has_proc:
        is_dir = os.path.isdir
        monkeypatch.setattr(os.path, "isdir", lambda path: path != "/proc/self/fd" and is_dir(path))
    for name in (COMMANDS, READS):
        with socket.socket(socket.AF_UNIX) as dead, sockets.address(directory, name) as address:
            dead.bind(address)
    with pytest.raises(NotRunning):
        host.System.connect(directory)
    with start(directory), host.System.connect(directory) as client:
        assert count(client) == 1


def test_a_call_times_out_on_a_node_that_is_stuck_and_still_runs_once(node):
    stuck, free = threading.Event(), threading.Event()
    with host.System.connect(node.directory, timeout=0.1) as client:
        with mock.patch.object(node._link.dispatcher, "step", lambda: stuck.set() or free.wait()):
            assert stuck.wait(PATIENCE)
            for options in ({}, {"timeout": 0.05}):
                with pytest.raises(Timeout, match="may be stored"):
                    count(client, key="k", **options)
        free.set()
        assert count(client, key="k", timeout=PATIENCE) == node.state_of("counter").number == 1
    with pytest.raises(InvalidInput):
        host.System.connect(node.directory, timeout=0)


@contextlib.contextmanager
def cut_off(node, client, stored):
    """Gives a call whose node closes before it replies, with its mail on disk or not."""
    server, came = node._link._server, threading.Event()
    post = server._post

    def die(sent):
        if stored:
            post(sent)
        node.close()
        came.set()
        return ()

    with ThreadPoolExecutor(1) as pool, mock.patch.object(server, "_post", die):
        call = pool.submit(count, client)
        assert came.wait(PATIENCE)
        yield call


@pytest.mark.rule("A4")
@pytest.mark.parametrize("stored", [False, True])
def test_a_call_outlives_a_restart_and_runs_once(node, client, stored):
    with cut_off(node, client, stored) as call, start(node.directory):
        assert (call.result(PATIENCE), count(client)) == (1, 2)
    with pytest.raises(NotRunning):
        count(client)


def test_a_call_is_not_sent_again_to_a_store_that_was_put_back(node, client, tmp_path):
    file = node.directory / "store" / "data.mdb"
    shutil.copy(file, tmp_path / "older")
    with cut_off(node, client, stored=False) as call:
        (tmp_path / "older").rename(file)
        with start(node.directory) as again:
            with pytest.raises(NotRunning, match="cannot tell"):
                call.result(PATIENCE)
            assert again.state_of("counter") is None


def test_a_call_gives_up_on_a_node_whose_socket_was_deleted(node):
    (node.directory / COMMANDS).unlink()
    client = host.System.connect(node.directory, timeout=0.3)
    with client, pytest.raises((NotRunning, Timeout), match="repeat it only under its key"):
        count(client)


def test_a_client_can_start_before_its_node(tmp_path):
    def early():
        with host.System.connect(tmp_path / "new", wait=True) as client:
            return count(client)

    for expected in (1, 2):  # Before there is a store, and then between two runs.
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(early)
            with start(tmp_path / "new"):
                assert call.result(PATIENCE) == expected
    client = host.System.connect(tmp_path / "new", wait=True, timeout=0.05)
    with client, pytest.raises(NotRunning):
        count(client)


FORKING = """
import os, sys
from tests.node.test_socket import count, host, start

node = start(sys.argv[1])
client = host.System.connect(sys.argv[1])
count(client)
answered, done = os.pipe()
if not os.fork():
    print(count(client), flush=True)
    os.write(done, b".")
    sys.stdin.read()
    os._exit(0)
os.read(answered, 1)
print(count(client), flush=True)
os._exit(0)
"""


def test_a_fork_can_use_a_client_and_does_not_keep_a_dead_node_alive(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FORKING, tmp_path], **pipes) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == ["2\n", "3\n"]
        parent.wait()
        with contextlib.closing(Link.to(tmp_path)) as link:
            assert not link.is_running()
