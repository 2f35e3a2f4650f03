from tests.books import DAY, assert_at_rest, outside_address, paid_onchain


def test_coins_board_move_renew_and_leave(world, alice, bob):
    alice.deposit(100_000)
    alice.board().result()
    alice.send(bob.receive("order-17"), 21_000).result()
    bob.sync()
    assert [(m.kind, m.amount, m.label) for m in bob.history()] == [("receive", 21_000, "order-17")]

    (old,) = alice.vtxos()
    world.advance(6.5 * DAY)
    alice.sync()
    (new,) = alice.vtxos()
    assert (new.amount, new.finality) == (79_000, "settled")
    assert new.expires_at > old.expires_at + 6 * DAY

    alice.leave(outside_address(), all=True).result()
    assert paid_onchain(world, outside_address()) == 79_000
    assert_at_rest(alice)
