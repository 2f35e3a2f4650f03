from dataclasses import replace

import pytest

from arknode.protocol.intent import IntentKind
from arknode.protocol.offchain import build_transfer
from arknode.protocol.script import subdust_script
from arknode.protocol.tx import TxOut
from tests.devnet.client import refused, run


def test_replays_get_arkds_unhelpful_answers(alice, bob):
    coins = alice.granted(1_000, 2_000)
    transfer = alice.transfer(coins, [bob.output(3_000)])
    proof = alice.proof(IntentKind.GET_PENDING_TX, coins)
    with refused("TX_NOT_FOUND", status=404):
        alice.post("/v1/tx/finalize", arkTxid=transfer.txid, finalCheckpointTxs=["x"])
    reply = alice.submit(transfer)
    with refused("INVALID_ARK_PSBT", "duplicated offchain tx"):
        alice.submit(transfer)
    with refused("VTXO_ALREADY_SPENT"):
        alice.pay(coins, (alice, 3_000))
    assert (alice.amounts(pendingOnly=True), bob.vtxos()) == ([1_000, 2_000], [])
    assert alice.post("/v1/tx/pending", intent=proof) == {"pendingTxs": [reply]}
    with refused("INVALID_INTENT_PROOF"):
        bob.post("/v1/tx/pending", intent=bob.proof(IntentKind.GET_PENDING_TX, coins))

    alice.finalize(transfer, reply)
    with refused("INTERNAL_ERROR", "not in a valid stage", status=500):
        alice.finalize(transfer, reply)
    assert (alice.amounts(pendingOnly=True), bob.amounts()) == ([], [3_000])
    assert alice.post("/v1/tx/pending", intent=proof) == {"pendingTxs": []}


def test_refused_finalize_leaves_the_payment_stuck(alice, bob):
    transfer = alice.transfer(alice.granted(1_000), [bob.output(1_000)])
    reply = alice.submit(transfer)
    with refused("INVALID_SIGNATURE"):
        bob.finalize(transfer, reply)
    with refused("INTERNAL_ERROR", "not in a valid stage"):
        alice.finalize(transfer, reply)
    assert (alice.amounts(spentOnly=True), bob.vtxos()) == ([1_000], [])


def test_refused_submit_spends_nothing_and_is_judged_afresh(alice, bob):
    coins = alice.granted(1_000)
    transfer = alice.transfer(coins, [bob.output(1_000)])
    with refused("INVALID_PSBT_INPUT", "missing tapscript spend sig"):
        bob.submit(transfer)
    forged = transfer.ark_tx.signed([alice.key[1:]], lambda *_: b"\x01" * 64)
    with refused("INVALID_SIGNATURE"):
        bob.submit(replace(transfer, ark_tx=forged))
    with refused("CHECKPOINT_MISMATCH"):
        alice.submit(build_transfer(coins, [bob.output(1_000)], alice.tree.scripts[1]))
    tx = transfer.ark_tx.tx
    inflated = replace(tx, outputs=(bob.output(1_001), tx.outputs[1]))
    with refused("INTERNAL_ERROR", "failed to rebuild"):
        alice.submit(replace(transfer, ark_tx=replace(transfer.ark_tx, tx=inflated)))
    with refused("VTXO_NOT_FOUND", status=404):
        alice.pay([alice.coin(tx.outpoint(0), 1_000)], (bob, 1_000))
    alice.finalize(transfer, alice.submit(transfer))


def test_outputs_inherit_the_earliest_expiry(devnet, alice, bob):
    early = alice.granted(1_000)
    devnet.advance(1_000)
    alice.pay([*alice.granted(2_000), *early], (bob, 3_000))
    (old, new), (paid,) = alice.vtxos(), bob.vtxos()
    assert paid["expiresAt"] == old["expiresAt"] != new["expiresAt"]
    assert paid["commitmentTxids"] == old["commitmentTxids"] + new["commitmentTxids"]


@pytest.mark.parametrize("allowed", [False, True])
def test_sub_dust_needs_a_low_minimum_and_can_only_be_merged(operator, alice, bob, allowed):
    outputs = [TxOut(100, subdust_script(bob.script)), bob.output(900)]
    transfer = alice.transfer(alice.granted(1_000), outputs)
    if not allowed:
        with refused("AMOUNT_TOO_LOW"):
            alice.submit(transfer)
        return
    operator.configure(vtxo_min_amount=1)
    alice.finalize(transfer, alice.submit(transfer))
    assert (bob.amounts(recoverableOnly=True), bob.amounts(spendableOnly=True)) == ([100], [900])
    coins = [bob.coin(transfer.ark_tx.tx.outpoint(at), outputs[at].amount) for at in (0, 1)]
    with refused("VTXO_RECOVERABLE"):
        bob.pay(coins, (alice, 1_000))
    merged = run(bob.join(coins, [bob.output(1_000)]))
    assert (list(merged.assigned), bob.amounts(renewableOnly=True)) == (
        [coins[1].outpoint],
        [1_000],
    )
