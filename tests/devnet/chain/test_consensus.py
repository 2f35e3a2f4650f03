"""These blocks skip our mempool, so each refusal is Bitcoin Core's own."""

import random
import time
from contextlib import closing

import pytest

from arknode.devnet.chain import BlockRefused, Chain, Rejected
from arknode.devnet.chain.kernel import first_bad_input
from arknode.devnet.clock import ManualClock
from arknode.protocol import schnorr
from arknode.protocol.delay import Delay
from arknode.protocol.script import OP_CHECKSEQUENCEVERIFY, OP_CHECKSIG, OP_DROP, push, push_number
from arknode.protocol.sighash import Sighasher
from arknode.protocol.taproot import TapTree
from arknode.protocol.tx import Tx, TxIn, TxOut
from tests.devnet.coins import MINE, SECRET, THEIRS, anchored, forged, funded, spend


def refused(chain, txs, reason):
    tip = chain.tip
    with pytest.raises(BlockRefused, match=reason):
        chain.mine_block(txs)
    assert chain.tip == tip
    assert chain.confirmations(txs[-1].txid) == 0


def delayed(chain, delay):
    """Fund a leaf with this CSV delay; give a function from a sequence to its spend."""
    script = push_number(delay.sequence) + bytes([OP_CHECKSEQUENCEVERIFY, OP_DROP])
    script += push(schnorr.xonly_key(SECRET)) + bytes([OP_CHECKSIG])
    tree = TapTree((script,))
    outpoint, leaf = chain.fund(tree.output_script, 10_000), tree.leaf(script)
    chain.mine()

    def sweep(sequence):
        tx = Tx(2, (TxIn(outpoint, sequence),), (TxOut(9_000, MINE),))
        digest = Sighasher(tx, [TxOut(10_000, tree.output_script)]).digest(0, leaf.hash)
        return tx.with_witnesses([(schnorr.sign(SECRET, digest), script, leaf.control_block)])

    return sweep


def test_bad_signature_is_refused_and_the_good_one_mined(chain):
    tx = spend(funded(chain))
    refused(chain, [forged(tx)], "Invalid Schnorr signature")
    chain.mine_block([tx])
    assert chain.confirmations(tx.txid) == 1


def test_double_spend_is_refused_within_a_block_and_across_blocks(chain):
    coin = funded(chain)
    first, second = spend(coin), spend(coin, to=THEIRS)
    refused(chain, [first, second], "bad-txns-inputs-missingorspent")
    chain.mine_block([first])
    refused(chain, [second], "bad-txns-inputs-missingorspent")


def test_minting_is_refused(chain):
    refused(chain, [spend(funded(chain), fee=-1)], "bad-txns-in-belowout")


def test_csv_leaf_cannot_be_spent_by_claiming_a_shorter_delay(chain):
    refused(chain, [delayed(chain, Delay.blocks(5))(1)], "Locktime requirement not satisfied")


def assert_early(chain, tx, block_reason, pool_reason):
    refused(chain, [tx], block_reason)
    with pytest.raises(Rejected, match=pool_reason):
        chain.broadcast(tx)


def assert_on_time(chain, tx):
    chain.broadcast(tx)
    assert chain.mine()[0].txs[1:] == (tx,)


def test_mempool_and_kernel_open_a_block_delay_at_the_same_block(chain):
    tx = delayed(chain, Delay.blocks(5))(5)
    chain.mine(3)
    assert_early(chain, tx, "bad-txns-nonfinal", "non-BIP68-final")
    chain.mine()
    assert_on_time(chain, tx)


def test_mempool_and_kernel_open_a_time_delay_at_the_same_second(chain):
    start, delay = chain.median_time, Delay.seconds(1024)
    tx = delayed(chain, delay)(delay.sequence)
    chain.clock.advance(1023)
    chain.catch_up()
    assert chain.median_time == start + 1023
    assert_early(chain, tx, "bad-txns-nonfinal", "non-BIP68-final")
    chain.clock.advance(1)
    chain.catch_up()
    assert_on_time(chain, tx)


def test_mempool_and_kernel_agree_on_locktimes(chain):
    coin = funded(chain)
    tx = spend(coin, locktime=chain.height + 1)
    assert_early(chain, tx, "bad-txns-nonfinal", "non-final")
    chain.mine()
    assert_on_time(chain, tx)
    coin = funded(chain)
    assert_early(chain, spend(coin, locktime=chain.median_time), "bad-txns-nonfinal", "non-final")
    assert_on_time(chain, spend(coin, locktime=chain.median_time - 1))


def test_miner_may_ignore_policy_and_displaces_the_rival_in_the_mempool(chain):
    coin = funded(chain)
    chain.broadcast(spend(coin))
    chain.mine_block([anchored(coin)])
    assert chain.mempool() == []
    assert chain.outspend(coin[0]).txid == anchored(coin).txid


def test_block_from_the_future_is_refused():
    clock = ManualClock(wall=lambda: time.time() + 86_400)
    with closing(Chain(clock, random.Random(1))) as chain:
        clock.advance(time.time() + 10_000 - clock.now())
        with pytest.raises(BlockRefused, match="time-too-new"):
            chain.mine()
        tip = chain.tip
        with pytest.raises(BlockRefused, match="time-too-new"):
            chain.reorg(2)
        assert chain.tip == tip


def test_wrong_count_of_spent_outputs_never_reaches_the_kernel(chain):
    with pytest.raises(ValueError, match="each input needs"):
        first_bad_input(spend(funded(chain)).serialize(), [])
