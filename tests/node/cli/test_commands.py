"""The commands, as a user runs them one after another."""

import csv
import io

import pytest

from arknode.protocol.address import ArkAddress
from arknode.protocol.fees import FeePrograms
from tests.books import DAY, outside_address
from tests.node.cli.shell import paid_to


def test_money_boards_refreshes_and_leaves(carol, server):
    carol.devnet("fund", carol.address("--boarding"), "0.001 BTC")
    assert carol.json("sync")["pending"] == 0
    assert carol.balance() == {"boarding": 100_000}
    assert "Board: successful" in carol("board").out

    (old,) = carol.json("vtxos")["vtxos"]
    assert (old["amount"], old["state"]) == (100_000, "live")
    assert "nothing to do; --all" in carol("refresh").out
    refreshed = carol.json("refresh", "--vtxo", old["outpoint"])
    assert (refreshed["status"], refreshed["fee"]) == ("successful", 0)
    assert refreshed["outputs"][0] in carol("vtxos").out

    assert carol.json("leave", outside_address(7), "--all")["status"] == "successful"
    assert paid_to(server, outside_address(7)) == 100_000
    assert carol.balance() == {}
    movements = carol.json("history")["movements"]
    assert [(m["kind"], m["amount"]) for m in movements] == [
        ("leave", -100_000),
        ("refresh", 0),
        ("board", 0),
        ("deposit", 100_000),
    ]


def test_only_sync_starts_the_refresh_that_is_due(carol, dave):
    carol.fund()
    (old,) = carol.json("vtxos")["vtxos"]
    carol.devnet("advance", 6.5 * DAY)
    carol.json("send", dave.address(), 1000, "--dry-run")
    assert [coin["outpoint"] for coin in carol.json("vtxos")["vtxos"]] == [old["outpoint"]]
    carol.json("sync")
    (new,) = carol.json("vtxos")["vtxos"]
    assert new["expires_at"] > old["expires_at"] + 6 * DAY


def test_a_fee_is_previewed_capped_and_paid(carol, server):
    carol.fund()
    server.call(lambda net: net.operator.configure(fees=FeePrograms(offchain_input="200.0")))
    preview = carol.json("refresh", "--all", "--dry-run")
    assert (preview["id"], preview["fee"], preview["dry_run"]) == ("", 200, True)
    assert carol.error("refresh", "--all", "--max-fee", 199)["code"] == "fee_too_high"
    assert carol.json("refresh", "--all", "--max-fee", 200)["fee"] == 200
    assert carol.balance() == {"spendable": 99_800}


def test_a_failed_operation_exits_1_and_says_why(carol, server):
    carol.fund()
    server.call(lambda net: setattr(net.operator.faults, "unsafe_expiry", True))
    result = carol("refresh", "--all", "--json")
    carol.devnet("operator", "stop")  # Ends the batch that she walked away from.
    assert (result.status, result.json["status"]) == (1, "failed")
    assert result.json["error"]["code"] == result.json["problem"]["code"]
    assert carol.balance() == {"spendable": 100_000}


def test_a_keyed_send_pays_once_and_a_payee_can_spend_it_without_syncing(carol, dave):
    carol.fund()
    uri = dave("address", "--label", "order 17", "--amount", "21000", "--uri").out.strip()
    preview = carol("send", uri, "--dry-run").out
    (coin,) = carol.json("vtxos")["vtxos"]
    assert coin["outpoint"] in preview and "79,000 sat" in preview and "fee" in preview

    first, again = (carol.json("send", uri, "--key", "-17") for _ in range(2))
    assert first["id"] == again["id"] == carol.json("status", "--key", "-17")["id"]
    assert carol.json("status", first["id"])["movements"][0]["key"] == "-17"
    assert carol.error("send", dave.address(), 500, "--key", "-17")["code"] == "key_conflict"

    assert dave.json("send", carol.address(), "--all", "--in-round")["amount"] == -21_000
    assert dave.json("history", "--kind", "receive")["movements"][0]["label"] == "order 17"
    assert carol.json("sync")["balance"]["spendable"] == 100_000


def test_a_prepared_payment_waits_for_commit_or_abort(carol, dave):
    carol.fund()
    to = dave.address()
    for drop in ("abort", "cancel"):
        prepared = carol.json("send", to, 5000, "--prepare")
        assert f"arknode commit {prepared['id']}" in carol("status", prepared["id"]).out
        assert carol.json(drop, prepared["id"])["status"] == "cancelled"
        assert carol.balance() == {"spendable": 100_000}
    prepared = carol.json("send", to, 5000, "--prepare")
    assert carol.json("commit", prepared["id"])["outputs"] == prepared["outputs"]
    assert carol.balance() == {"spendable": 95_000}


def test_a_repeat_of_a_cancelled_payment_is_no_success(carol, dave):
    carol.fund()
    command = ("send", dave.address(), 5000, "--prepare", "--key", "order-1")
    id = carol.json(*command)["id"]
    carol.json("abort", id)
    repeat = carol("--json", *command)
    assert (repeat.status, repeat.json["error"]["code"]) == (1, "cancelled")
    assert (repeat.json["id"], repeat.json["status"]) == (id, "cancelled")
    assert carol.json("status", id)["status"] == "cancelled"


def test_history_pages_and_its_csv_holds_no_formula(carol, dave, tmp_path):
    carol.fund()
    to = dave.address()
    (tmp_path / "pay.csv").write_text(f"address,amount\n{to},1000\n{dave.address('--new')},2000\n")
    assert carol.json("send", "--file", tmp_path / "pay.csv")["amount"] == -3000
    labels = ["=1+1", " @SUM(A1)", "a;-2", "[bold red]plain"]
    for label in labels:
        carol.json("send", to, 400, "--label", label)

    rows = list(csv.DictReader(io.StringIO(carol("history", "--csv").out)))
    assert [row["label"] for row in rows[:4]] == [labels[3], "a;'-2", "' @SUM(A1)", "'=1+1"]
    assert sum(int(row["amount"]) for row in rows) == carol.json("balance")["total"]
    assert labels[3] in carol("history").out

    first = carol.json("history", "--limit", 4)
    assert f"--before {first['next']}" in carol("history", "--limit", 4).out
    rest = carol.json("history", "--limit", 4, "--before", first["next"])
    assert [m["id"] for m in first["movements"] + rest["movements"]] == [r["id"] for r in rows]
    assert rest["next"] is None

    events = carol.json("events", "--after", 3)  # Deposited, settled and boarded.
    assert [event["kind"] for event in events["events"]] == ["sent"] * 5
    assert carol("events", "--after", events["cursor"]).out == "No events.\n"


def test_addresses_stay_put_until_a_new_one_is_asked_for(carol):
    first = carol.address()
    assert carol("address").out == f"{first}\n"
    assert len({first, *map(carol.address, ("--new", "--boarding", "--onchain"))}) == 4
    shown = carol.json("address", "--onchain", "--amount", "10001", "--uri")
    assert shown["uri"] == f"bitcoin:{shown['address']}?amount=0.00010001"
    assert len(carol("address", "--qr").out.splitlines()) > 20


def test_addresses_are_made_in_bulk_listed_and_named_in_the_csv(carol, tmp_path):
    (tmp_path / "labels").write_text("ann\r\n\r\nbo b\r\n")
    made = carol.json("address", "--onchain", "--labels", tmp_path / "labels")["addresses"]
    assert [(it["kind"], it["label"]) for it in made] == [("onchain", "ann"), ("onchain", "bo b")]
    first = carol.json("addresses", "--kind", "onchain", "--limit", 2)
    assert carol.json("addresses", "--after", first["next"]) == {
        "addresses": made[1:],
        "next": None,
    }
    many = carol("address", "--boarding", "--count", 50)
    assert len(many.out.splitlines()) == 50 and "--gap 100" in many.err

    carol.devnet("fund", made[0]["address"], 90_000)
    carol.json("board", 50_000)
    *_, row = csv.DictReader(io.StringIO(carol("history", "--csv").out))
    assert (row["address"], row["label"]) == (made[0]["address"], "ann")
    assert row["paid_at"] <= row["time"] and row["finality"] in ("confirmed", "settled")


@pytest.mark.rule("FF5")
def test_an_address_from_elsewhere_is_refused_before_any_coin_is_reserved(carol):
    carol.fund()
    own = ArkAddress.decode(carol.address())
    refusals = {
        ("send", ArkAddress("ark", own.signer, own.output_key).encode(), 1000): "mainnet",
        ("send", ArkAddress("tark", own.output_key, own.output_key).encode(), 1000): "operator",
        ("leave", "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4", "--all"): "mainnet",
        ("send", outside_address(), 1000): "send-onchain",
        ("send", carol.address(), -5): "negative",
        ("send", carol.address(), "-0.1"): "negative",
    }
    for command, named in refusals.items():
        assert named in carol(*command).line()
    assert carol.balance() == {"spendable": 100_000}
    assert len(carol.json("history")["movements"]) == 2


def test_with_the_operator_down_reading_works_and_paying_is_refused(carol, dave):
    carol.fund()
    to = dave.address()
    paid = carol.json("send", to, 1000, "--key", "k")
    assert carol.devnet("operator", "stop") == {"running": False}

    assert carol.balance() == {"spendable": 99_000}
    synced = carol("sync")
    assert synced.status == 0
    assert [line.split()[0] for line in synced.err.splitlines()] == ["warning:"]
    assert "operator" in carol("send", to, 1000).line()
    assert carol.error("refresh", "--all")["code"] == "operator_unreachable"
    assert carol.json("send", to, 1000, "--key", "k")["id"] == paid["id"]

    carol.devnet("operator", "start")
    assert carol.json("sync")["balance"]["spendable"] == 99_000


def test_the_devnet_explains_what_it_refuses(carol, server):
    def refusal(*args):
        return carol("devnet", *args, "--url", server.url).line()

    assert carol.devnet("mine", 3)["height"] == server.call(lambda net: net.chain.height)
    assert "--boarding" in refusal("fund", carol.address(), 1000)
    assert "from 1 to" in refusal("mine", -1)
    assert "in use" in carol("devnet", "serve", "--port", server.url.rpartition(":")[2]).line()
    assert "512" in carol("devnet", "serve", "--port", 0, "--batch-lifetime", 1000).line()
