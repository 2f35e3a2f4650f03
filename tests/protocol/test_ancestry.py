"""Histories that a payer and an operator could make up together, none of which may be credited."""

from dataclasses import replace
from functools import cache

import pytest

from arknode.protocol import ancestry
from arknode.protocol.ancestry import Role, Trust, link_branch, verify_ancestor, verify_ancestry
from arknode.protocol.branch import MAX_TREE_DEPTH
from arknode.protocol.closure import Closure
from arknode.protocol.delay import Delay
from arknode.protocol.encoding import sha256
from arknode.protocol.psbt import Psbt
from arknode.protocol.script import push, subdust_script
from arknode.protocol.sighash import SIGHASH_NONE
from arknode.protocol.spend import Spend
from arknode.protocol.taproot import TapTree
from arknode.protocol.tx import ANCHOR, Tx, TxIn, TxOut
from arknode.protocol.vtxo_script import sweep_script, tree_of
from tests.protocol.batches import (
    CHECKPOINT_DELAY,
    CHECKPOINT_SCRIPT,
    FORFEIT_KEY,
    LIFETIME,
    OUR_OUTPUT,
    THEIR_OUTPUT,
    batch,
    chain_of,
    cosigned,
    signed_by_all,
    transfer,
    with_input,
    with_tx,
)
from tests.protocol.spending import (
    CHANGE,
    EXIT_DELAY,
    HUB,
    OPERATOR,
    OWNER,
    STRANGER,
    consensus_accepts,
    outpoint,
    refusal,
    sign,
    vtxo_tree,
)

TRUST = Trust(
    [OPERATOR], FORFEIT_KEY, 3_600, time=1_800_000_000, height=900, min_exit_seconds=3_600
)
TOGETHER, ALONE = Closure((OWNER, OPERATOR)), Closure((OWNER,), EXIT_DELAY)
COMMITMENT = batch(2).commitment


@cache
def settled(tree=None, funding=0):
    """The commitment, the signed path and the spend of a coin fresh from a batch."""
    tree = tree or vtxo_tree()
    round_ = batch(2, (TxOut(50_000, tree.output_script),), funding)
    path = list(map(cosigned, round_.path))
    return round_.commitment, path, Spend(path[-1].tx.outpoint(0), 50_000, tree, tree.scripts[0])


def paid(spends, *args, **kwargs):
    built = transfer(spends, *args, **kwargs)
    return [signed_by_all(psbt) for psbt in (*built.checkpoints, built.ark_tx)]


def received(psbt, vout=0):
    return Spend.collaborative(psbt.tx.outpoint(vout), psbt.tx.outputs[vout].amount, vtxo_tree())


def verify(psbts, commitments=(COMMITMENT,), known=None, trust=TRUST):
    fetched, onchain = {p.txid: p for p in psbts}, {tx.txid: tx for tx in commitments}
    return verify_ancestry(psbts[-1].txid, fetched, onchain, (known or {}).get, trust)


def history(*leaves, condition=None, **kwargs):
    """One payment out of a coin with these leaves, by the first, as arguments of `verify`."""
    commitment, path, spend = settled(tree_of(*leaves) if leaves else None)
    return [*path, *paid([replace(spend, condition=condition)], **kwargs)], [commitment]


def assert_publishable(found, commitments=(COMMITMENT,)):
    txs = {tx.txid: tx for tx in commitments}
    for txid, ancestor in found.items():
        tx = txs[txid] = ancestor.tx
        spent = [txs[txin.outpoint.txid].output(txin.outpoint.vout) for txin in tx.inputs]
        assert tx.txid == txid
        assert consensus_accepts(tx, spent)


ROOT, LEAF, CHECKPOINT, ARK = HONEST = history()[0]


def test_payment_from_two_batches_is_recorded_ready_to_publish():
    other, path, spend = settled(funding=1)
    psbts = [*HONEST, *path, *paid([received(ARK), spend])]
    found = verify(psbts, [COMMITMENT, other])
    assert_publishable(found, [COMMITMENT, other])
    last = found[psbts[-1].txid]
    assert (len(found), last.role, last.depth, last.delay) == (9, Role.ARK, 6, CHECKPOINT_DELAY)
    assert last.lifetimes == {COMMITMENT.txid: LIFETIME.value, other.txid: LIFETIME.value}
    assert found[CHECKPOINT.txid].delay == EXIT_DELAY


def test_known_ancestors_are_neither_needed_nor_verified_again():
    known = link_branch([ROOT.finalize(), LEAF.finalize()], LIFETIME)
    assert known == verify([ROOT, LEAF])
    assert list(verify([CHECKPOINT, ARK], [], known)) == [CHECKPOINT.txid, ARK.txid]


def test_coin_200_payments_deep_is_accepted():
    psbts = list(HONEST)
    for _ in range(199):
        psbts += paid([received(psbts[-1])])
    assert verify(psbts)[psbts[-1].txid].depth == 402


@pytest.mark.parametrize("gone", range(3))
def test_missing_ancestor_is_refused(gone):
    assert refusal(verify, HONEST[:gone] + HONEST[gone + 1 :]) == "ancestor_missing"


def test_transaction_is_not_judged_without_its_parent():
    assert refusal(verify_ancestor, ARK, {}, {}, TRUST) == "ancestor_missing"


def test_transaction_filed_under_another_txid_is_refused():
    fetched, onchain = {psbt.txid: psbt for psbt in HONEST}, {COMMITMENT.txid: COMMITMENT}
    claimed, other = outpoint(0).txid, replace(COMMITMENT, locktime=1)
    for txid, psbts, commitments in [
        (claimed, fetched | {claimed: ARK}, onchain),
        (ARK.txid, fetched, {COMMITMENT.txid: other}),
        (ARK.txid, fetched, {}),
    ]:
        code = refusal(verify_ancestry, txid, psbts, commitments, {}.get, TRUST)
        assert code == "ancestor_missing"


def test_coin_made_of_one_output_spent_twice_is_refused():
    again = paid([settled()[2]], [replace(OUR_OUTPUT, amount=30_000), THEIR_OUTPUT])
    merged = paid([received(ARK), received(again[-1])])
    assert refusal(verify, HONEST + again + merged) == "conflicting_ancestors"


def test_oversized_ancestry_is_refused(monkeypatch):
    wide = with_tx(ARK, inputs=tuple(TxIn(CHECKPOINT.tx.outpoint(n)) for n in range(129)))
    assert refusal(verify, [*HONEST, wide]) == "ancestry_too_large"
    monkeypatch.setattr(ancestry, "MAX_ANCESTORS", 3)
    assert refusal(verify, HONEST) == "ancestry_too_large"


def test_tree_too_deep_to_exit_is_refused():
    nodes = list(map(cosigned, chain_of(batch().commitment, MAX_TREE_DEPTH + 1)))
    assert refusal(verify, nodes, [batch().commitment]) == "tree_too_deep"


@pytest.mark.parametrize(
    ("node", "changes", "code"),
    [
        (LEAF, {"key_signature": None}, "missing_signature"),
        (LEAF, {"key_signature": ROOT.inputs[0].key_signature}, "bad_signature"),
        (LEAF, {"expiry": Delay.at_least(10**7)}, "bad_ancestor"),
        (ROOT, {"expiry": None}, "bad_ancestor"),
        (ROOT, {"expiry": Delay.at_least(10**7)}, "tree_key_mismatch"),
        (ROOT, {"cosigners": ()}, "tree_key_mismatch"),
    ],
)
def test_tree_transaction_needs_its_signature_and_true_expiry(node, changes, code):
    assert refusal(verify, [ROOT, with_input(node, **changes)]) == code


def test_tree_must_hang_from_the_batch_output():
    commitment = replace(COMMITMENT, outputs=COMMITMENT.outputs[::-1])
    root = cosigned(with_tx(ROOT, inputs=(TxIn(commitment.outpoint(1)),)))
    assert refusal(verify, [root], [commitment]) == "bad_ancestor"


def test_tree_cannot_continue_below_a_payment():
    as_long = sweep_script(FORFEIT_KEY, LIFETIME)
    psbts, _ = history(outputs=[LEAF.spent_output(0)], checkpoint_script=as_long)
    below = cosigned(with_tx(LEAF, inputs=(TxIn(psbts[-1].tx.outpoint(0)),)))
    assert refusal(verify, [*psbts, below]) == "bad_ancestor"


def spending(spends, *outputs):
    tx = Tx(3, tuple(spend.txin for spend in spends), (*outputs, ANCHOR))
    return signed_by_all(Psbt(tx, tuple(spend.psbt_input() for spend in spends)))


def test_payment_needs_a_checkpoint_for_each_input():
    other, path, spend = settled(funding=1)
    for first in (received(LEAF), Spend.from_psbt(ARK, 0)):
        merged = spending([first, spend], replace(OUR_OUTPUT, amount=100_000))
        assert refusal(verify, [*HONEST, *path, merged], [COMMITMENT, other]) == "bad_ancestor"


def test_onchain_coin_is_no_vtxo():
    funding = Tx(2, (TxIn(outpoint(0)),), (OUR_OUTPUT,))
    spend = Spend.collaborative(funding.outpoint(0), 50_000, vtxo_tree())
    assert refusal(verify, paid([spend]), [funding]) == "bad_ancestor"


@pytest.mark.parametrize("psbt", [CHECKPOINT, ARK])
@pytest.mark.parametrize("key", [OWNER, OPERATOR])
def test_each_key_must_have_signed_all_of_it(psbt, key):
    kept = tuple(entry for entry in psbt.inputs[0].leaf_signatures if entry.key != key)
    for faulty, code in [
        (with_input(psbt, leaf_signatures=kept), "missing_signature"),
        (psbt.signed([key], lambda _, digest: sign(STRANGER, digest)), "bad_signature"),
        (with_input(psbt, sighash_type=SIGHASH_NONE).signed([key], sign), "bad_sighash_type"),
    ]:
        assert refusal(verify, [*HONEST, faulty]) == code


def test_unchecked_witness_fields_do_not_reach_the_record():
    for changes in ({"key_signature": bytes(64)}, {"final_witness": (b"junk",)}):
        assert_publishable(verify([*HONEST, with_input(ARK, **changes)]))


def test_amount_is_taken_from_the_parent_and_not_from_the_claim():
    assert (
        refusal(verify, HONEST + paid([replace(received(ARK), amount=90_000)])) == "bad_signature"
    )


def test_input_must_exist_once():
    assert (
        refusal(verify, HONEST + paid([replace(received(ARK), outpoint=ARK.tx.outpoint(5))]))
        == "no_such_output"
    )
    doubled = spending([Spend.from_psbt(ARK, 0)] * 2, replace(OUR_OUTPUT, amount=100_000))
    assert refusal(verify, [*HONEST, doubled]) == "duplicate_input"


def test_revealed_leaves_must_be_those_of_the_coin():
    for taptree, code in [(None, "missing_taptree"), (tree_of(TOGETHER), "wrong_taptree")]:
        assert refusal(verify, [*HONEST, with_input(CHECKPOINT, taptree=taptree)]) == code
    elsewhere = ARK.inputs[0].leaves
    assert (
        refusal(verify, [*HONEST, with_input(CHECKPOINT, leaves=elsewhere)]) == "bad_control_block"
    )


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"outputs": (replace(OUR_OUTPUT, amount=50_001), ANCHOR)}, "amount_mismatch"),
        ({"outputs": (OUR_OUTPUT,)}, "unpublishable"),
        (
            {"outputs": (replace(OUR_OUTPUT, amount=49_671), TxOut(329, CHANGE), ANCHOR)},
            "unpublishable",
        ),
        (
            {"outputs": (replace(OUR_OUTPUT, amount=40_000), TxOut(10_000, b"\x51"), ANCHOR)},
            "unpublishable",
        ),
        ({"version": 2}, "unpublishable"),
        ({"locktime": 10**6}, "unpublishable"),
        ({"inputs": (replace(ARK.tx.inputs[0], sequence=0xFFFF),)}, "unpublishable"),
    ],
)
def test_fully_signed_payment_that_cannot_be_published_is_refused(changes, code):
    assert refusal(verify, [*HONEST, signed_by_all(with_tx(ARK, **changes))]) == code


def test_subdust_output_beside_ours_is_accepted():
    outputs = [replace(OUR_OUTPUT, amount=49_900), TxOut(100, subdust_script(CHANGE))]
    assert_publishable(verify(*history(outputs=outputs)))


@pytest.mark.parametrize(
    ("leaves", "code"),
    [
        ((Closure((OWNER, HUB)), ALONE), "signer_missing"),
        ((TOGETHER, Closure((OWNER,))), "signer_missing"),
        ((TOGETHER, Closure((OWNER,), Delay.blocks(0))), "exit_delay_too_short"),
        ((TOGETHER, ALONE, Closure((HUB,), Delay.blocks(5))), "unsafe_exit_delay"),
    ],
)
def test_coin_that_the_payer_can_take_back_is_refused(leaves, code):
    assert refusal(verify, *history(*leaves)) == code


def test_exit_floor_applies_only_to_the_exits_of_former_owners():
    strict = replace(TRUST, min_exit_seconds=EXIT_DELAY.approx_seconds)
    assert verify(HONEST, trust=strict)[ARK.txid].delay == CHECKPOINT_DELAY
    psbts, commitments = history(TOGETHER)
    assert verify(psbts, commitments, trust=strict)[psbts[-2].txid].delay is None


def test_spend_by_an_exit_leaf_is_refused():
    by_exit = spending([replace(received(LEAF), leaf_script=ALONE.script)], OUR_OUTPUT)
    assert refusal(verify, [*HONEST, by_exit]) == "exit_leaf_offchain"


@pytest.mark.parametrize("now", [TRUST.height, TRUST.time])
def test_locktime_must_have_passed(now):
    psbts, commitments = history(replace(TOGETHER, locktime=now - 1), ALONE)
    assert_publishable(verify(psbts, commitments), commitments)
    assert refusal(verify, *history(replace(TOGETHER, locktime=now + 1), ALONE)) == "unpublishable"


def hash_locked(preimage, shown):
    lock = b"\xa8" + push(sha256(preimage)) + b"\x87"
    return history(replace(TOGETHER, condition=lock), ALONE, condition=(shown,))


def test_condition_must_be_met_by_a_witness_that_relays():
    psbts, commitments = hash_locked(b"secret", b"secret")
    assert_publishable(verify(psbts, commitments), commitments)
    assert refusal(verify, *hash_locked(b"secret", b"guess")) == "condition_not_met"
    assert refusal(verify, *hash_locked(bytes(81), bytes(81))) == "unpublishable"
    assert refusal(verify, *history(condition=(b"stray",))) == "condition_not_met"


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (sweep_script(OWNER, CHECKPOINT_DELAY), "bad_checkpoint_script"),
        (sweep_script(FORFEIT_KEY, Delay.blocks(5)), "unsafe_checkpoint_delay"),
    ],
)
def test_checkpoint_that_can_be_taken_from_us_is_refused(script, code):
    assert refusal(verify, *history(checkpoint_script=script)) == code


def test_checkpoint_with_a_leaf_for_the_payer_is_refused():
    tree = TapTree((CHECKPOINT_SCRIPT, TOGETHER.script, ALONE.script))
    checkpoint = spending([received(LEAF)], TxOut(50_000, tree.output_script))
    ark_tx = spending([Spend(checkpoint.tx.outpoint(0), 50_000, tree, TOGETHER.script)], OUR_OUTPUT)
    assert refusal(verify, [ROOT, LEAF, checkpoint, ark_tx]) == "bad_checkpoint_script"


def test_payment_must_spend_the_first_output_of_its_checkpoint():
    checkpoint = spending([received(LEAF)], TxOut(0, b"\x6a"), CHECKPOINT.tx.outputs[0])
    second = replace(Spend.from_psbt(ARK, 0), outpoint=checkpoint.tx.outpoint(1))
    psbts = [ROOT, LEAF, checkpoint, spending([second], OUR_OUTPUT)]
    assert refusal(verify, psbts) == "bad_checkpoint_script"
