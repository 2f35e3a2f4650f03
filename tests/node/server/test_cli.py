"""`arknode run --listen` as a real process, and other commands at its URL."""

import signal

import pytest

from tests.node.cli.shell import arknode, finished, spawned


def test_a_node_is_served_and_used_by_its_url(carol, dave, tmp_path):
    carol.fund(50_000)
    to = dave.address()
    made = carol.json(
        "token", "create", "shop", "--scope", "spend", "--max-day", "3000", "--to", to
    )
    (file := tmp_path / "token").write_text(made["token"] + "\n")
    with spawned("--dir", carol.directory, "run", "--listen", "127.0.0.1:0") as process:
        url = next(line for line in process.stderr if "HTTP API" in line).split()[-1]

        def remote(*args):
            return arknode("--url", url, *args, env={"ARKNODE_TOKEN": made["token"]})

        assert remote("pay", to, 2_000, "--key", "one", "--json").json["status"] == "successful"
        assert remote("pay", to, 2_000, "--json").json["error"]["code"] == "over_limit"
        assert arknode("balance", "--url", url, "--token-file", file).out == carol("balance").out
        for command in ("history", "vtxos", "events", "status --key one", "operator", "addresses"):
            words = [*command.split(), "--json"]
            assert remote(*words).json == carol(*words).json
        assert "shop" in remote("history").out
        assert "admin scope" in remote("token", "list").line()
        for command in ("mnemonic", "run", f"backup {tmp_path}/b", "token create a --scope read"):
            assert "only on the node's own host" in remote(*command.split()).line()
        assert "2,000 spent" in carol("token", "list").out
        assert made["token"] not in carol("token", "list", "--json").out
        assert carol("token", "revoke", "shop").status == 0
        assert "revoked" in remote("balance").line()
        process.send_signal(signal.SIGTERM)
        assert finished(process).status == 0


@pytest.mark.parametrize(
    "line",
    [
        "--dir x --url http://127.0.0.1:0 balance",
        "--url= vtxos",
        "run --insecure",
        "token create a",
    ],
)
def test_options_that_do_not_go_together(line, tmp_path):
    assert arknode(*line.split(), env={"ARKNODE_DIR": str(tmp_path)}).line(2)
