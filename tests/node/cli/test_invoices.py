"""Invoices from the command line, with no node left running."""


def test_an_invoice_is_made_paid_and_refunded(carol, dave):
    carol.fund(100_000)
    terms = ("invoice", "create", "21000", "--key", "o-1", "--label", "Tea", "--expires", "1h")
    made = dave.json(*terms, "--metadata", '{"sku": 7}')
    id = made["id"]
    assert (made["status"], made["metadata"]) == ("open", {"sku": 7})
    assert made["address"] in made["uri"] and made["onchain_address"] in made["uri"]
    assert "different invoice" in dave(*terms).line()
    assert "JSON object" in dave("invoice", "create", 1, "--metadata", "[").line()
    assert "still open" in dave("invoice", "wait", id, "--timeout", 0).line()

    carol.json("pay", made["uri"])
    assert dave.json("invoice", "wait", id)["status"] == "paid"
    back = carol.address()
    first = dave.json("invoice", "refund", id, back, 1_000)
    assert dave.json("invoice", "refund", id, back, 1_000)["id"] == first["id"]
    assert "at most 20000" in dave("invoice", "refund", id, back, 20_001, "--key", "more").line()
    assert "1,000 sat, successful" in dave("invoice", "show", "--key", "o-1", "--qr").out

    other = dave.json("invoice", "create", "0.001 BTC", "--no-onchain")["id"]
    assert dave.json("invoice", "cancel", other)["status"] == "cancelled"
    assert "is cancelled" in dave("invoice", "wait", other).line()
    page = dave.json("invoice", "list", "--limit", 1)
    rest = dave.json("invoice", "list", "--before", page["next"])
    assert [it["id"] for it in page["invoices"] + rest["invoices"]] == [other, id]
    assert rest == dave.json("invoice", "list", "--status", "paid")
