"""Rotating keys, queueing payouts and ending a halt from the command line."""

from tests.books import outside_address, paid_onchain


def paid(server, address):
    return server.call(lambda devnet: paid_onchain(devnet, address))


def test_rotate_moves_the_coins_and_keys_shows_how_far(carol):
    carol.fund(100_000)
    before = carol.address()
    assert carol.json("rotate")["epoch"] == 1
    assert carol.address() != before
    assert carol.error("rotate")["code"] == "rotation_in_progress"
    assert carol("keys").out.splitlines()[2].split()[:2] == ["1", "not_yet_reporting"]
    carol.devnet("mine", 60)
    assert carol.json("sync")["pending"] == 0
    keys = [(key["stage"], key["amount"]) for key in carol.json("keys")["keys"]]
    assert keys == [("retired", 0), ("active", 100_000)]
    forward, _, deposit = carol.json("history")["movements"]
    assert (forward["kind"], forward["origin"]) == ("forward", deposit["id"])


def test_queued_payments_go_together_at_sync_and_a_deposit_is_returned(carol, server):
    shops = [outside_address(number) for number in (71, 72, 73)]
    carol.devnet("fund", carol.address("--onchain"), 100_000)
    ids = [carol.json("queue-payment", shop, 10_000, "--key", shop)["id"] for shop in shops[:2]]
    assert paid(server, shops[0]) == 0
    carol.json("sync")
    carol.json("sync")
    done = [carol.json("status", id) for id in ids]
    assert [(m["status"], m["txid"]) for m in done] == [("successful", done[0]["txid"])] * 2

    deposit = carol.devnet("fund", carol.address("--boarding"), 50_000)
    carol.json("return-deposit", f"{deposit['txid']}:{deposit['vout']}", shops[2])
    carol.json("sync")
    assert [paid(server, shop) for shop in shops] == [10_000, 10_000, 50_000]


def test_deep_reorg_is_named_and_accept_reorg_ends_it(carol, server):
    carol.fund(100_000)
    carol.devnet("mine", 10)
    carol.json("sync")
    server.call(lambda devnet: devnet.chain.reorg(8))
    assert "accept-reorg" in carol("leave", outside_address(74), "--all").line()
    assert carol.json("accept-reorg") == {"halted": False}
    assert carol.json("leave", outside_address(74), "--all")["status"] == "successful"
