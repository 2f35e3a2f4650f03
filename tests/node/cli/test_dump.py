import json
import signal

from tests.node.cli.shell import arknode, finished
from tests.node.dump.scenes import Order, open_shop, stuck_payment


def at(node, *args, env=None):
    return arknode("--dir", node.directory, *args, env=env)


def test_dump_and_trace_need_neither_node_nor_seed(world, alice, bob):
    operation = stuck_payment(world, alice, bob)
    alice.process.kill()
    (alice.directory / "seed.json").unlink()
    assert "No node is running" in at(alice, "dump").out
    (coin,) = at(alice, "--json", "dump", "vtxo", "--state", "spending").json["actors"]
    assert (coin["address"], coin["mailbox"]) == (f"vtxo/{operation.movement.inputs[0]}", [])
    assert "add --after root" in at(alice, "dump", "--limit", 1).out
    assert "no kind of actor" in at(alice, "dump", "--kind", "coin").line()
    assert operation.id not in at(alice, "dump", "--redact").out

    assert at(alice, "--json", "trace", operation.id).json["messages"][0]["address"] == "wallet"
    assert "Live → Spending" in at(alice, "trace", operation.id).out
    assert at(alice, "trace", operation.id, "--mermaid").out.startswith("sequenceDiagram\n")
    assert "no operation" in at(alice, "trace", "nothing").line()


def test_a_page_is_written_privately_and_replaces_only_a_page(alice, tmp_path):
    path = tmp_path / "dump.html"
    for _ in range(2):
        assert at(alice, "--json", "dump", "--html", path).json == {"html": str(path)}
    assert "<svg" in path.read_text("utf-8") and path.stat().st_mode & 0o077 == 0
    seed = (alice.directory / "seed.json").read_bytes()
    assert "exists" in at(alice, "dump", "--html", alice.directory / "seed.json").line()
    assert (alice.directory / "seed.json").read_bytes() == seed
    assert "No such file" in at(alice, "dump", "--html", tmp_path / "no" / "page").line()
    assert "give one of" in at(alice, "dump", "--html", path, "--watch").line(2)


def test_saved_dumps_are_compared(alice, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    old.write_text(at(alice, "--json", "dump").out)
    assert at(alice, "dump", "--diff", old).out == "Nothing has changed.\n"
    alice.grant(5_000)
    new.write_text(at(alice, "--json", "dump").out)
    assert "~ balance  total: 0 → 5000" in at(alice, "dump", "--diff", old).out
    assert arknode("dump", "--diff", old, "--diff", new).out == at(alice, "dump", "--diff", old).out
    new.write_text("Running")
    assert "is not JSON" in at(alice, "dump", "--diff", new).line()


def test_dead_letters_are_listed_retried_and_dropped(world, server):
    node, _ = open_shop(world)
    node.process.dispatcher.ref("shop/3").tell(Order("Max", fatal=True))
    world.run(60)
    retried, dropped = at(node, "--json", "dead-letters").json["dead_letters"]
    assert "ValueError: cannot serve" in at(node, "dead-letters").out
    node.close()

    # These commands start a real node, and a simulated wallet names no real servers.
    env = {"ARKNODE_OPERATOR_URL": server.url, "ARKNODE_ESPLORA_URL": server.esplora_url}
    assert at(node, "dead-letters", "--retry", retried["seq"], env=env).status == 0
    assert "no dead letter" in at(node, "dead-letters", "--drop", retried["seq"], env=env).line()
    assert at(node, "dead-letters", "--drop", dropped["seq"], env=env).status == 0
    assert at(node, "dead-letters").out == "No dead letters.\n"
    # The command line lacks the host's actor, so the retried mail waits for one that has it.
    owners = [owned["owner"] for owned in at(node, "--json", "audit").json["owners"]]
    assert retried["address"] in owners and dropped["address"] not in owners


def test_watch_prints_each_change_until_it_is_stopped(carol):
    with carol.spawn("--json", "dump", "--watch") as watcher:
        assert json.loads(watcher.stdout.readline())["balance"]["total"] == 0
        carol.devnet("fund", carol.address("--boarding"), 9_000)
        carol.json("sync")
        wanted = {"subject": "balance", "field": "boarding", "before": 0, "after": 9_000}
        while wanted not in json.loads(watcher.stdout.readline())["changes"]:
            pass
        watcher.send_signal(signal.SIGINT)
        assert finished(watcher).status == 0
