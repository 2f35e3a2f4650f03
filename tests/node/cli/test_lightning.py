"""Lightning from the command line."""

from tests.node.cli.shell import until


def test_a_wallet_names_a_solver_pays_and_is_paid(carol, server):
    assert "lightning use" in carol("lightning", "invoice", 20_000).line()
    assert "pays 330 sat to" in carol("lightning", "use", f"{server.url}/solver").out
    carol.fund(100_000)
    invoice = carol.devnet("lightning", "invoice", 5_000)["invoice"]
    assert carol.json("pay", invoice, "--dry-run")["fee"] == 16
    assert carol.error("pay", invoice, "--max-fee", 15)["code"] == "fee_too_high"
    paid = carol.json("pay", invoice, "--key", "tea")
    assert (paid["status"], paid["route"]) == ("successful", "lightning")
    assert paid["preimage"] in carol("lightning", "show", invoice).out
    assert paid["preimage"] in carol("status", paid["id"]).out

    fee, *_, invoice = carol("lightning", "invoice", 20_000).out.splitlines()
    assert fee.startswith("Fee 60 sat")
    carol.devnet("lightning", "pay", invoice)
    until(lambda: carol.json("sync") and carol.balance() == {"spendable": 114_924})
    swaps = carol.json("lightning", "swaps")["swaps"]
    assert [swap["status"] for swap in swaps] == ["received", "paid"]
    carol.json("lightning", "drop", "devnet")
    assert "No solver" in carol("lightning", "solvers").out
