import random
from dataclasses import replace

import pytest

from arknode.devnet.clock import ManualClock
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.devnet.wire import Request
from arknode.protocol import bolt11
from arknode.protocol.encoding import sha256
from arknode.protocol.errors import VerificationError
from arknode.protocol.intent import IntentKind
from arknode.protocol.offchain import Transfer
from arknode.protocol.onchain import Draft
from arknode.protocol.psbt import Psbt
from arknode.protocol.solver_card import Card
from arknode.protocol.vhtlc import Path
from tests.devnet import client
from tests.devnet.client import Client, refused
from tests.devnet.lightning.swapper import (
    PREIMAGE,
    Swap,
    ask,
    paying,
    receiving,
    run,
    without_condition,
)
from tests.devnet.operator.scenes import path_of, publish


def pay(alice, sats=50_000):
    return Swap(alice, paying(alice, alice.devnet.lightning.invoice(sats)))


def paid_receive(alice, sats=20_000):
    swap = Swap(alice, receiving(alice, sats))
    assert alice.devnet.lightning.pay(swap.quote.invoice).state == "held"
    run(alice.devnet)
    return swap


def payment(swap):
    return swap.devnet.lightning.payment(swap.quote.invoice or swap.request.invoice)


def test_it_does_not_exist_until_it_is_used_and_then_rests_between_swaps(devnet, alice, bob):
    alice.pay(alice.granted(1_000), (bob, 1_000))
    assert devnet._site is None
    pay(alice).fund()
    assert devnet.site.next_deadline() is None


@pytest.mark.parametrize("early", [False, True])
def test_it_pays_a_funded_invoice_and_claims_with_the_preimage(devnet, alice, early):
    devnet.solver.terms.early = early
    card, swap = Card.parse(devnet.handle(Request("GET", "/solver")).body.decode()), pay(alice)
    assert (card.key, card.market.cost_of(50_000)) == (swap.quote.solver_key, 50_151)
    assert (swap.quote.from_amount, swap.contract.leaves) == (50_151, 8 if early else 9)
    assert early or swap.quote.refund_delay >= swap.quote.locktime - devnet.clock.now() > 3 * 86_400
    swap.fund()
    assert (swap.status.state, payment(swap).attempts) == ("settled", 1)
    claim = devnet.operator.records.psbt(swap.status.claim_txid)
    assert swap.contract.preimage_in(claim) == swap.status.preimage == payment(swap).preimage


@pytest.mark.parametrize(("late", "sats"), [(0, 50_150), (0, 50_152), (901, 50_151)])
def test_a_lockup_that_is_short_over_or_late_is_refunded(devnet, alice, late, sats):
    swap = pay(alice)
    run(devnet, late)
    swap.fund(sats)
    assert (swap.status.state, payment(swap).state) == ("refunded", "open")
    assert alice.amounts(spendableOnly="true") == [sats]


def test_a_slow_solver_with_no_route_refunds_later_and_frees_the_hash(devnet, alice):
    devnet.solver.faults.set(["unroutable", "slow=100"])
    swap = pay(alice)
    swap.fund()
    for state in ("funded", "refused"):
        assert (swap.status.state, alice.amounts(spendableOnly="true")) == (state, [])
        run(devnet, 100)
    assert (swap.status.failure_reason, alice.amounts(spendableOnly="true")) == (
        "no route",
        [50_151],
    )
    assert Swap(alice, paying(alice, swap.request.invoice, "again")).status.state == "quoted"


def test_requests_are_repeatable_and_refusals_say_why(devnet, alice, bob):
    swap, invoice = pay(alice), devnet.lightning.invoice
    assert ask(devnet, swap.request.to_json()) == swap.quote
    devnet.solver.terms.max_receive = 0
    for message, reason in (
        (paying(bob, swap.request.invoice, "rival").to_json(), "quote_conflict"),
        (paying(bob, invoice(500)).to_json(), "quote_conflict"),
        (paying(bob, invoice(1), "x").to_json(), "amount_out_of_range"),
        (paying(bob, invoice(500, expiry=100), "x").to_json(), "invoice_expired"),
        (paying(bob, invoice(None), "x").to_json(), "unsupported_payload"),
        (paying(bob, invoice(500, min_final_cltv=289), "x").to_json(), "unsupported_payload"),
        ({**paying(bob, invoice(500), "x").to_json(), "memo": ""}, "unsupported_payload"),
        (receiving(bob, 500).to_json(), "unsupported_pair"),
        ([], "unsupported_payload"),
    ):
        assert ask(devnet, message).reason == reason


def test_the_claim_of_a_receive_settles_its_invoice(devnet, alice):
    swap = paid_receive(alice)
    assert (swap.invoice.sats, swap.invoice.payment_hash) == (20_061, sha256(PREIMAGE))
    assert (swap.status.state, payment(swap).preimage) == ("filling", None)
    swap.claim()
    assert (payment(swap).preimage, alice.amounts()) == (PREIMAGE, [20_000])
    with pytest.raises(DevnetError, match="already paid"):
        devnet.lightning.pay(swap.quote.invoice)


def test_a_claim_on_chain_settles_it_too(devnet, alice):
    swap, records = paid_receive(alice), devnet.operator.records
    (lockup,) = swap.spends(Path.CLAIM)
    ((stock, checkpoint),) = records.offchain_txs[lockup.outpoint.txid].checkpoints.items()
    publish(devnet, path_of(devnet, records.vtxos[stock]))
    publish(devnet, [records.psbt(txid).finalize() for txid in (checkpoint, lockup.outpoint.txid)])
    devnet.advance(swap.contract.claim_delay.value + 600)
    coin = swap.contract.exit_coin(Path.EXIT_CLAIM, lockup.outpoint, lockup.amount, PREIMAGE)
    assert payment(swap).state == "held"
    publish(devnet, [alice.signed(Draft((coin,), (alice.output(19_000),)).psbt).finalize()])
    assert payment(swap).preimage == PREIMAGE


def test_an_unclaimed_receive_goes_back_once_the_chain_allows(devnet, alice):
    swap = paid_receive(alice)
    run(devnet, 7_300)
    assert (swap.status.state, payment(swap).state) == ("filling", "held")
    devnet.advance(0)
    assert (swap.status.state, payment(swap).state) == ("refunded", "failed")
    assert swap.spends(Path.CLAIM) == []


def test_a_short_solver_locks_the_rest_when_it_is_mended(devnet, alice):
    devnet.solver.faults.short = 330
    swap = paid_receive(alice)
    assert [spend.amount for spend in swap.spends(Path.CLAIM)] == [330]
    devnet.solver.faults.clear()
    run(devnet)
    swap.claim()
    assert (alice.amounts(), payment(swap).state) == ([20_000], "settled")


def test_greed_and_lies(devnet, alice):
    faults = devnet.solver.faults
    faults.set(["greedy"])
    assert pay(alice).quote.from_amount == 5_000_000
    faults.set(["lying"])
    with pytest.raises(VerificationError):
        Swap(alice, paying(alice, devnet.lightning.invoice(500), "address"))
    faults.set(["lying=hash"])
    quote = ask(devnet, receiving(alice, 500).to_json())
    assert bolt11.decode(quote.invoice).payment_hash != quote.payment_hash
    faults.set(["lying=settled"])
    swap = Swap(alice, paying(alice, devnet.lightning.invoice(500), "settled"))
    swap.fund()
    assert (swap.status.state, payment(swap).state) == ("settled", "open")
    assert not swap.contract.opens(swap.status.preimage)
    for wrong in ("rude", "slow=x", "greedy=1", "lying=much"):
        with pytest.raises(DevnetError):
            faults.set([wrong])


def test_it_finishes_its_claim_after_a_bad_reply_and_a_restart(tmp_path):
    clock = ManualClock()
    with Devnet(tmp_path, clock, random.Random(1)) as devnet:
        devnet.solver.faults.no_finalize = True
        swap = pay(Client(devnet, "alice"))
        swap.fund()
        assert swap.status.state == "filled"
    with Devnet(tmp_path, clock, random.Random(2)) as swap.devnet:
        swap.devnet.operator.faults.bad_checkpoint_signature = True
        run(swap.devnet, 10)
        assert swap.status.state == "filled"
        swap.devnet.operator.faults.clear()
        run(swap.devnet, 60)
        assert (swap.status.state, payment(swap).attempts) == ("settled", 1)


def test_the_operator_wants_the_preimage_at_submit_in_proofs_and_at_finalize(devnet, alice):
    swap = paid_receive(alice)
    claim, spends = swap.taking(Path.CLAIM, PREIMAGE), swap.spends(Path.CLAIM, PREIMAGE)
    with refused("INVALID_SIGNATURE", "condition"):
        alice.submit(replace(claim, ark_tx=without_condition(claim.ark_tx)))
    reply = alice.submit(claim)
    assert Psbt.from_base64(reply["signedCheckpointTxs"][0]).inputs[0].condition is None
    proof = alice.proof(IntentKind.GET_PENDING_TX, spends)
    assert alice.post("/v1/tx/pending", intent=proof)["pendingTxs"] == [reply]
    for index in (0, 1):
        bare = without_condition(Psbt.from_base64(proof["proof"]), index).to_base64()
        with refused("INVALID_INTENT_PROOF", "condition"):
            alice.post("/v1/tx/pending", intent={**proof, "proof": bare})
    with refused("INVALID_SIGNATURE", "condition"):
        alice.finalize(Transfer(claim.ark_tx, (without_condition(claim.checkpoints[0]),)), reply)


def test_the_operator_refunds_only_from_the_median_time(devnet, alice):
    swap = pay(alice)
    devnet.solver.faults.silent = True
    swap.fund()
    run(devnet, swap.quote.locktime - devnet.clock.now() + 60)
    with refused("FORFEIT_CLOSURE_LOCKED"):
        swap.take(Path.REFUND)
    devnet.advance(0)
    swap.take(Path.REFUND)
    assert alice.amounts(spendableOnly="true") == [50_151]


def test_an_expired_lockup_is_recovered_only_in_a_batch(devnet, alice):
    devnet.configure(batch_expiry=86_528)
    swap = pay(alice)
    devnet.solver.faults.silent = True
    swap.fund()
    devnet.advance(90_000)
    with refused("VTXO_RECOVERABLE"):
        swap.take(Path.REFUND)
    assert client.run(alice.join(swap.spends(Path.REFUND), [alice.output(50_151)])).txid
    assert alice.amounts(spendableOnly="true") == [50_151]
