from dataclasses import replace

import pytest

from arknode import ArknodeError, FundsLocked, InvalidInput, OperationFailed, Policy
from arknode.protocol.address import ArkAddress
from tests.books import assert_at_rest
from tests.probes import warnings


def signer(node):
    return ArkAddress.decode(node.address()).signer


def replace_signer(world):
    """The operator takes a new key and says nothing of the old one."""
    world.operator.rotate_signer()
    operator = world.processes[0].env.operator
    terms = replace(operator.terms(), deprecated=())
    operator.terms = lambda: terms
    return terms.signer


@pytest.mark.rule("FF15")
def test_new_key_is_taken_if_the_old_one_is_retired(world, alice, bob):
    alice.grant(10_000)
    old, to = signer(alice), bob.address()
    world.operator.rotate_signer()
    assert alice.sync().problems == ()
    assert signer(alice) != old
    alice.send(to, 1_000).result()
    assert (bob.sync().problems, bob.balance().total) == ((), 1_000)


def test_unannounced_key_is_refused_until_the_user_trusts_it(world, alice):
    alice.grant(10_000)
    old, to = signer(alice), alice.address()
    new = replace_signer(world)
    with pytest.raises(OperationFailed) as failure:
        alice.send(to, 1_000).result()
    assert failure.value.code == "operator_key_changed"
    assert [problem.code for problem in alice.sync().problems] == ["operator_key_changed"]
    assert (signer(alice), warnings(alice)) == (old, ["operator_key_changed"])
    assert_at_rest(alice)

    for wrong in ("11" * 32, "not hex", ""):
        with pytest.raises(InvalidInput):
            alice.trust_operator_key(wrong)
    alice.trust_operator_key(new.hex())
    assert (signer(alice), alice.balance().total) == (new, 10_000)


@pytest.mark.rule("W7")
def test_coin_under_a_dropped_key_does_not_spoil_other_payments(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    alice.grant(10_000)
    alice.trust_operator_key(replace_signer(world).hex())
    world.advance(600)
    (usable,) = alice.grant(5_000)
    assert alice.send(alice.address(), 1_000).result().inputs == (usable,)
    with pytest.raises(FundsLocked, match="10000 sat must be refreshed first"):
        alice.send(alice.address(), 8_000)


@pytest.mark.rule("W7", "FF15")
def test_coin_with_a_delay_that_is_now_too_short_is_spent_last(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    alice.grant(10_000)
    world.operator.configure(exit_delay=172_544)
    world.advance(600)
    alice.sync()
    (newer,) = alice.grant(5_000)
    assert alice.send(alice.address(), 1_000).result().inputs == (newer,)


def test_another_operator_is_named_as_that_and_cannot_be_trusted(world, alice):
    alice.grant(10_000)
    operator, known = alice.process.env.operator, signer(alice)
    other = replace(operator.terms(), signer=world.operator.keys.connector[1:], forfeit_key=known)
    operator.terms = lambda: other
    (problem,) = alice.sync().problems
    assert problem.code == "wrong_operator" and "trust" not in problem.message
    with pytest.raises(ArknodeError) as refusal:
        alice.trust_operator_key(other.signer.hex())
    assert (refusal.value.code, signer(alice)) == ("wrong_operator", known)
