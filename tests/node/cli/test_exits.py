"""Leaving without the operator, from the command line."""

import json

import pytest

from arknode.protocol.tx import Tx
from tests.books import DAY, outside_address
from tests.node.cli.shell import paid_to


@pytest.mark.rule("FF20", "FF21", "X2")
def test_a_wallet_exits_alone(carol, server, tmp_path):
    carol.fund(100_000)
    carol.devnet("operator", "stop")
    savings, file = outside_address(61), tmp_path / "exit.json"
    assert "--all" in carol("exit").line(2)
    assert "--export" in carol("exit", "--all", "--export", file, "--dry-run").line(2)
    assert carol("exits").out == "No exits.\n"

    preview = carol.json("exit", "--all", "--dry-run")
    quote = preview["quote"]
    assert preview["fee"] == quote["publish_fee"] + quote["sweep_fee"]
    assert quote["seconds"] > DAY
    assert f"{quote['fee_coins_missing']} sat short" in carol("exit", "--all").line()
    assert carol.json("exit", "--all", "--export", file)["transactions"] == 1
    (exported,) = json.loads(file.read_text())["transactions"]
    assert Tx.from_hex(exported["hex"]).txid == exported["txid"]
    assert file.stat().st_mode & 0o777 == 0o600
    assert "exists" in carol("exit", "--all", "--export", file).line()
    assert carol.balance() == {"spendable": 100_000}

    carol.devnet("fund", carol.address("--onchain"), quote["fee_coins_missing"])
    assert carol.error("exit", "--all", "--max-fee", 100)["code"] == "fee_too_high"
    started = carol.json("exit", "--all", "--to", savings)
    assert (started["status"], started["fee"]) == ("pending", preview["fee"] - 12)
    assert carol.json("sync")["pending"] == 1
    (step,) = carol.json("status", started["id"])["exits"][0]["steps"]
    assert (step["txid"], step["state"]) == (exported["txid"], "confirmed")
    assert "waiting for the exit delay" in carol("exits").out

    carol.devnet("advance", DAY + 600)
    assert carol.json("sync")["pending"] == 0
    assert "completed" in carol("exits", "--ended").out
    assert paid_to(server, savings) == 100_000 - quote["sweep_fee"] + 12
    assert carol.balance() == {"onchain": 330}
