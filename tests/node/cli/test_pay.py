"""Paying anything, and reading the books, from the command line."""

import csv
import io

from tests.books import outside_address
from tests.node.cli.shell import paid_to


def test_a_file_is_paid_and_each_row_is_in_history_and_the_statement(carol, dave, server, tmp_path):
    carol.fund(100_000)
    ark, chain, path = dave.address(), outside_address(71), tmp_path / "wages.csv"
    assert "out of round" in carol("pay", ark, 1_000).out
    rows = [(ark, 2_000, "=Ann"), (chain, 3_000, "می\u200cگویم"), (ark, 4_000, "Cy")]
    path.write_text(
        "address,amount,label\n" + "".join(f"{a},{n},{t}\n" for a, n, t in rows), "utf-8"
    )
    preview = carol.json("pay", "--file", path, "--dry-run")
    assert (preview["state"], preview["route"], preview["amount"]) == (
        "preview",
        "mixed",
        -9_000 - preview["fee"],
    )
    assert "DEST" in carol("pay").line(2)

    paid = carol.json("pay", "--file", path, "--key", "wages")
    assert [(row["row"], row["route"], row["status"]) for row in paid["rows"]] == [
        (2, "out_of_round", "successful"),
        (3, "offboard", "successful"),
        (4, "out_of_round", "successful"),
    ]
    assert "2 successful, out of round" in carol("pay", "--file", path, "--key", "wages").out
    assert paid_to(server, chain) == 3_000

    total = carol.json("balance")["total"]
    lines = list(csv.DictReader(io.StringIO(carol("history", "--csv").out)))
    assert sum(int(line["amount"]) for line in lines) == total
    assert sorted((x["row"], x["label"], x["amount"], x["status"]) for x in lines if x["row"]) == [
        ("2", "'=Ann", "-2000", "successful"),
        ("3", "می\u200cگویم", "-3000", "successful"),
        ("4", "Cy", "-4000", "successful"),
    ]
    shown = carol("history", "--label", "Cy").out
    assert "-4,000" in shown and "Ann" not in shown
    assert carol.json("history", "--until", "2001-01")["movements"] == []
    assert (
        carol.json("statement")["closing"]
        == carol.json("balance", "--at", "2999-01")["total"]
        == total
    )
    assert f" {total} SAT" in carol("statement", "--beancount").out
    assert carol("statement", "--csv").out.splitlines()[-1].split(",")[2] == "closing"
    assert "is no date" in carol("statement", "--since", "01/02/2026").line()
