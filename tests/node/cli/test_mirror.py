"""The mirror on real threads and real processes."""

import os
import shutil
import signal

from arknode import Node
from arknode.engine import mirroring
from tests.node.cli.shell import finished, until
from tests.node.mirrors import rows_in, rows_of


def test_commands_keep_it_current_and_a_wallet_comes_back_from_it(carol, dave, new_user, tmp_path):
    place, settings = tmp_path / "mirror", carol.directory / "arknode.toml"
    assert carol.json("mirror", "status") == {"mirror": None}
    assert carol.error("mirror", "verify")["code"] == "no_mirror"
    settings.write_text(f"mirror = '{place}'\nmirror_wait = true\n{settings.read_text()}")
    carol.fund()
    payment = ("send", dave.address(), 1_000, "--key", "k")
    paid = carol.json(*payment)
    assert paid["status"] == "successful"
    assert carol.json("mirror", "status")["mirror"]["current"]
    assert carol.json("mirror", "verify")["waited"]
    with Node.of(carol.directory) as reader:
        assert rows_in(place / "mirror.log") == rows_of(reader)

    place.rename(tmp_path / "away")
    assert "mount its disk" in carol("sync").err
    (tmp_path / "away").rename(place)

    shutil.rmtree(carol.directory)
    again = new_user("again")
    assert again.error("restore", "--mirror", place, "--gap", 5, status=2)
    restored = again.json("restore", "--mirror", place, "--spare-addresses", 0)
    assert restored["balance"]["total"] == 99_000
    assert again.json(*payment)["id"] == paid["id"]
    assert again.json("mirror", "status")["mirror"]["current"]


def test_run_says_what_is_wrong_and_takes_up_a_reset(carol, tmp_path):
    def codes():
        return [alert["code"] for alert in carol("--json", "health").json["alerts"]]

    place = tmp_path / "unmounted" / "mirror"
    with carol.spawn("run", "--mirror", place, "--mirror-wait") as node:
        until(lambda: "mirror_missing" in codes())
        assert "mount its disk" in carol.error("mirror", "reset")["message"]
        place.parent.mkdir()
        assert carol.json("mirror", "reset") == {"set_aside": None}
        until(lambda: "mirror_same_disk" in codes())
        assert any(line.startswith("Mirroring to") for line in node.stdout)
        node.send_signal(signal.SIGTERM)
        assert finished(node).status == 0
    assert carol.json("mirror", "verify", place)["waited"]


def test_a_disk_that_never_answers_holds_up_no_refresh_and_no_close(carol, tmp_path, monkeypatch):
    carol.fund()
    monkeypatch.setattr(mirroring, "CLOSE_SECONDS", 0.05)
    (tmp_path / "mirror").mkdir()
    os.mkfifo(log := tmp_path / "mirror" / "mirror.log")  # Opening it blocks.
    try:
        with Node.open(carol.directory, mirror=log.parent, mirror_wait=True) as node:
            assert node.refresh(all=True).result(60).status == "successful"
            assert not node.mirror.status().current
    finally:
        os.close(os.open(log, os.O_WRONLY | os.O_NONBLOCK))
