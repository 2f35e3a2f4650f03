from dataclasses import replace

import pytest

from arknode.devnet.chain import Rejected
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import ANCHOR, TxOut
from tests.devnet.coins import MINE, THEIRS, anchored, fee_child, forged, funded, output, spend


def txids(chain):
    return [record.tx.txid for record in chain.mempool()]


def reason(chain, tx):
    before = txids(chain)
    with pytest.raises(Rejected) as refusal:
        chain.broadcast(tx)
    assert txids(chain) == before
    return refusal.value.reason


def test_each_bad_transaction_gets_cores_reason(chain):
    coin = funded(chain)
    good, young = spend(coin), chain.block_at(100).txs[0]
    annexed = good.with_witnesses([(*good.inputs[0].witness, b"\x50")])
    cases = [
        ("mempool-script-verify-flag-failed", forged(good)),
        ("min relay fee not met", spend(coin, fee=good.vsize - 1)),
        ("bad-txns-in-belowout", spend(coin, fee=-1)),
        ("bad-txns-inputs-missingorspent", spend((Outpoint.of("11" * 32, 0), coin[1]))),
        ("bad-txns-inputs-missingorspent", spend((Outpoint.of(coin[0].txid, 9), coin[1]))),
        ("bad-txns-inputs-duplicate", spend(coin, coin)),
        ("bad-txns-vout-empty", replace(good, outputs=())),
        ("bad-txns-premature-spend-of-coinbase", spend(output(young))),
        ("bad-witness-nonstandard", annexed),
        ("coinbase", young),
        ("version", spend(coin, version=4)),
        ("scriptpubkey", spend(coin, to=b"\x51")),
        ("dust", spend(coin, extra=[TxOut(329, THEIRS)])),
        ("dust", spend(coin, fee=0, version=3, extra=[ANCHOR, ANCHOR])),
        ("tx-size", spend(coin, extra=[TxOut(0, b"\x6a")] * 10_001)),
        ("tx-size-small", spend(coin, to=b"\x6a")),
        ("max-fee-exceeded", spend(funded(chain, 5_000_000), fee=2_000_000)),
    ]
    assert [reason(chain, tx) for _, tx in cases] == [expected for expected, _ in cases]
    assert chain.test_accept(spend(coin, extra=[TxOut(330, THEIRS)])).record.fee == 500
    assert chain.test_accept(spend(coin, fee=good.vsize)).record.fee == good.vsize
    assert chain.mempool() == []


def test_rebroadcast_succeeds_until_it_confirms(chain):
    tx = spend(funded(chain))
    assert chain.broadcast(tx) == chain.broadcast(tx) == tx.txid
    with pytest.raises(Rejected, match="txn-already-in-mempool"):
        chain.test_accept(tx)
    chain.mine()
    assert reason(chain, tx) == "txn-already-known"
    chain.mine_block([spend(output(tx))])
    assert reason(chain, tx) == "bad-txns-inputs-missingorspent"


def test_unconfirmed_chain_stops_at_25(chain):
    coin = funded(chain)
    for _ in range(25):
        chain.broadcast(tx := spend(coin))
        coin = output(tx)
    assert reason(chain, spend(coin)) == "too-long-mempool-chain"


def test_replacement_pays_for_all_it_evicts_and_for_itself(chain):
    coin = funded(chain)
    first = spend(coin, fee=500)
    child = spend(output(first), fee=700)
    chain.broadcast(first), chain.broadcast(child)
    enough = 1_200 + first.vsize
    for fee in (400, 1_100, enough - 1):
        assert reason(chain, spend(coin, fee=fee, to=THEIRS)) == "insufficient fee"
    assert reason(chain, spend(coin, output(first), fee=9_000)) == "bad-txns-spends-conflicting-tx"
    fresh = funded(chain, blocks=0)
    assert reason(chain, spend(coin, fresh, fee=9_000)) == "replacement-adds-unconfirmed"
    chain.evict(fresh[0].txid)
    better = spend(coin, fee=enough, to=THEIRS)
    assert chain.test_accept(better).replaced == (first.txid, child.txid)
    assert [chain.broadcast(better)] == txids(chain)
    assert chain.transaction(first.txid) is None
    assert chain.outspend(coin[0]).txid == better.txid


def test_zero_fee_parent_enters_only_with_its_child(chain):
    parent, coin = anchored(funded(chain)), funded(chain)
    assert reason(chain, parent) == "min relay fee not met"
    enough = parent.vsize + fee_child(parent, coin).vsize
    short = fee_child(parent, coin, enough - 1)
    result = chain.submit_package([parent, short])
    assert (result.ok, result.results[short.txid].reason) == (False, "min relay fee not met")
    assert chain.mempool() == []
    child = fee_child(parent, coin, enough)
    assert chain.submit_package([parent, child]).ok
    assert chain.submit_package([parent, child]).ok
    assert chain.mine()[0].txs[1:] == (parent, child)


def test_bad_child_keeps_its_zero_fee_parent_out(chain):
    parent, coin = anchored(funded(chain)), funded(chain)
    large = fee_child(parent, coin, 5_000, extra=[TxOut(330, THEIRS)] * 25)
    cases = [
        (spend(output(parent), version=3), "unspent-dust"),
        (fee_child(parent, coin, version=2), "TRUC-violation, non-version=3 tx"),
        (large, "> 1000 virtual bytes"),
        (forged(fee_child(parent, coin)), "transaction failed"),
    ]
    for child, message in cases:
        assert message in chain.submit_package([parent, child]).message
    assert chain.mempool() == []


def test_only_version_3_may_pay_no_fee(chain):
    parent = spend(funded(chain), fee=0)
    assert not chain.submit_package([parent, spend(output(parent), fee=5_000)]).ok


def test_paying_parent_enters_though_its_child_fails(chain):
    parent = spend(funded(chain))
    assert not chain.submit_package([parent, forged(spend(output(parent)))]).ok
    assert txids(chain) == [parent.txid]


def test_package_must_be_parents_then_child(chain):
    parent = anchored(funded(chain))
    child = fee_child(parent, funded(chain))
    for txs in ([], [child, parent], [parent, parent], [parent, child, spend(output(child))]):
        with pytest.raises(Rejected, match="package-"):
            chain.submit_package(txs)


def test_each_step_of_an_exit_must_confirm_before_the_next(chain):
    root, coins = anchored(funded(chain)), [funded(chain), funded(chain)]
    leaf = anchored(output(root))
    assert chain.submit_package([root, fee_child(root, coins[0])]).ok
    assert not chain.submit_package([leaf, fee_child(leaf, coins[1])]).ok
    chain.mine()
    assert chain.submit_package([leaf, fee_child(leaf, coins[1])]).ok


def test_version_3_has_one_unconfirmed_relative_of_its_own_kind(chain):
    parent = spend(funded(chain), version=3)
    child = spend(output(parent), version=3)
    chain.broadcast(parent), chain.broadcast(child)
    assert reason(chain, spend(output(child), version=3)) == "TRUC-violation"
    assert reason(chain, spend(funded(chain, blocks=0), version=3)) == "TRUC-violation"


def test_sibling_is_evicted_only_by_a_higher_fee(chain):
    parent = spend(funded(chain), version=3, extra=[TxOut(50_000, MINE)])
    chain.broadcast(parent), chain.broadcast(spend(output(parent), version=3))
    cheap = spend(output(parent, 1), version=3, fee=501)
    assert reason(chain, cheap) == "insufficient fee (including sibling eviction)"
    dear = chain.broadcast(spend(output(parent, 1), version=3, fee=1_000))
    assert txids(chain) == [parent.txid, dear]


def test_stuck_package_is_mined_once_its_child_is_replaced(chain):
    parent, coin = anchored(funded(chain)), funded(chain)
    chain.fee_rate = 20
    old, new = fee_child(parent, coin, 1_000), fee_child(parent, coin, 6_000)
    assert chain.submit_package([parent, old]).ok
    assert len(chain.mine()[0].txs) == 1
    assert chain.submit_package([parent, new]).results[new.txid].replaced == (old.txid,)
    assert chain.mine()[0].txs[1:] == (parent, new)


def test_package_replaces_a_rival_package_only_by_paying_more(chain):
    shared, coins = funded(chain), [funded(chain), funded(chain)]
    first, rival = anchored(shared), spend(shared, fee=0, to=THEIRS, version=3, extra=[ANCHOR])
    assert chain.submit_package([first, fee_child(first, coins[0])]).ok
    result = chain.submit_package([rival, fee_child(rival, coins[1], 1_100)])
    assert result.message.startswith("package RBF failed: insufficient anti-DoS fees")
    child = fee_child(rival, coins[1], 2_000)
    assert chain.submit_package([rival, child]).ok
    assert txids(chain) == [rival.txid, child.txid]
