"""An operator that takes a payment, and answers that it has not."""

from tests.books import assert_audited


def test_try_that_was_refused_for_stale_terms_is_not_paid_beside_the_next(world, alice, bob):
    large, exact = alice.grant(50_000, 9_000)
    holding = alice.prepare(alice.address(), 9_000)
    taken, handle = [], world.devnet.handle

    def take_and_deny(request):
        if request.path == "/v1/tx/submit" and not taken:
            taken.append(handle(request).status)
            world.operator.change_forfeit_address()
        return handle(request)

    world.devnet.handle = take_and_deny
    payment = alice.send(bob.address(), 9_000)
    alice.abort(holding)
    assert payment.result().inputs == (exact,)
    alice.sync(full=True)
    world.run(3_600)
    assert taken == [200]
    assert bob.balance().total == 9_000
    assert alice.balance().total == 50_000
    assert [coin.outpoint for coin in alice.vtxos() if coin.dispute] == [large]
    assert_audited(alice)
