import pytest

from arknode.devnet.wire import Request
from arknode.protocol.errors import ProtocolError
from arknode.protocol.tx import TxOut
from tests.devnet.client import refused, run
from tests.devnet.coins import MINE


@pytest.mark.parametrize(
    "fault",
    [
        "misstated_expiry",
        "foreign_tree",
        "wrong_batch_script",
        "omit_deposits",
        "omit_onchain_outputs",
        "short_output",
        "missing_tree_signature",
        "bad_tree_signature",
        "unrelated_connector",
    ],
)
def test_lie_in_a_batch_fails_a_careful_clients_check(devnet, operator, alice, fault):
    setattr(operator.faults, fault, True)
    if fault == "omit_deposits":
        intent = [alice.deposit(2_000)], [alice.output(2_000)]
    else:
        intent = alice.granted(2_000), [alice.output(1_000)], [TxOut(1_000, MINE)]
    with pytest.raises(ProtocolError):
        run(alice.join(*intent))
    assert not operator.records.forfeits
    assert not operator.records.signed_deposits
    operator.faults.clear()
    devnet.advance(30)
    assert run(alice.join(*intent)).txid


def test_unsafe_expiry_is_announced_and_real(operator, alice):
    operator.faults.unsafe_expiry = True
    assert run(alice.join(alice.granted(1_000), [alice.output(1_000)])).lifetime.value == 512


def test_withheld_commitment_stays_valid_while_other_batches_pass(devnet, operator, alice, bob):
    coins = alice.granted(1_000)
    operator.faults.withhold_commitment = True
    failed = run(alice.join(coins, [alice.output(1_000)]))
    operator.faults.clear()
    assert failed.failure
    assert alice.vtxos(spentOnly=True) == []
    assert run(bob.join(bob.granted(2_000), [bob.output(2_000)])).txid
    (commitment,) = operator.withheld
    (new,) = operator.publish_withheld(commitment.txid)
    devnet.tick()
    assert devnet.chain.confirmations(commitment.txid) == 6
    assert new.outpoint == failed.new_coins[0].outpoint
    assert alice.vtxos(spentOnly=True)[0]["settledBy"] == commitment.txid


def test_register_may_fail_although_stored_or_succeed_although_dropped(operator, alice):
    first, second = alice.granted(1_000, 1_000)
    operator.faults.drop_intents = True
    assert alice.register([first], [alice.output(1_000)])
    operator.faults.clear()
    operator.faults.error_after_register = True
    with refused("INTERNAL_ERROR", status=500):
        alice.register([second], [alice.output(1_000)])
    assert [intent.vtxos for intent in operator.queued] == [(second.outpoint,)]


@pytest.mark.parametrize("part", ["ark", "checkpoint"])
@pytest.mark.parametrize("flaw", ["bad", "missing"])
def test_spoiled_submit_reply_fails_a_careful_clients_check(operator, alice, bob, flaw, part):
    setattr(operator.faults, f"{flaw}_{part}_signature", True)
    with pytest.raises(ProtocolError) as caught:
        alice.pay(alice.granted(1_000), (bob, 1_000))
    assert caught.value.code == f"{flaw}_signature"


def test_wrong_amount_long_urls_and_throttling(operator, alice):
    def status(copies):
        query = (("scripts", alice.script.hex()),) * copies
        return operator.handle(Request("GET", "/v1/indexer/vtxos", query)).status

    alice.granted(1_000)
    operator.faults.serve_wrong_amount = True
    assert alice.amounts() == [2_000]
    operator.faults.max_url_length, operator.faults.throttle_every = 200, 3
    assert [status(copies) for copies in (3, 2, 2, 2, 2)] == [414, 200, 200, 429, 200]
