import os
import random
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from arknode.devnet.chain import Chain, ChainError, Reorg
from arknode.devnet.clock import START, ManualClock
from arknode.protocol.onchain import fee_at
from arknode.protocol.tx import TxOut
from tests.devnet.coins import MINE, THEIRS, funded, output, spend

BTC = 100_000_000


def opened(directory, clock=None):
    return closing(Chain(clock or ManualClock(), random.Random(1), directory))


def test_new_chain_is_regtest_and_on_time(chain):
    genesis = "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206"
    assert chain.block_at(0).hash == genesis
    assert (chain.height, chain.median_time, chain.tip.time) == (110, START, START)
    assert chain.block_at(-1) is chain.block_at(111) is None


def test_indexes_follow_a_coin_from_the_mempool_to_its_spend(chain):
    coin = funded(chain, blocks=0)
    assert [(each.outpoint, each.block) for each in chain.utxos(MINE)] == [(coin[0], None)]
    (block,) = chain.mine()
    assert chain.coin(coin[0]).block == block == chain.block(block.hash)
    txid = chain.broadcast(spend(coin, to=THEIRS))
    assert chain.utxos(MINE) == []
    assert (chain.outspend(coin[0]).txid, chain.transaction(txid).fee) == (txid, 500)
    assert [record.tx.txid for record in chain.history(MINE)] == [coin[0].txid, txid]
    assert chain.evict(txid) == [txid]
    assert (chain.outspend(coin[0]), chain.history(THEIRS)) == (None, [])
    assert [each.outpoint for each in chain.utxos(MINE)] == [coin[0]]
    with pytest.raises(ChainError, match="not in the mempool"):
        chain.evict(coin[0].txid)


def test_faucet_pays_more_often_than_it_has_coins_without_a_block(chain):
    paid = {chain.fund(MINE, 1_000) for _ in range(600)}
    assert len(chain.mine()[0].txs) == 601
    assert {coin.outpoint for coin in chain.utxos(MINE)} == paid


def test_faucet_joins_coins_and_refuses_what_it_cannot_pay(chain):
    assert chain.coin(chain.fund(MINE, 400 * BTC)).output == TxOut(400 * BTC, MINE)
    for sats, complaint in [(200 * BTC, "can spend only"), (329, "is 330"), (-5, "is 330")]:
        with pytest.raises(ChainError, match=complaint):
            chain.fund(MINE, sats)


def test_tick_buries_each_transaction_six_deep_and_then_rests(chain):
    assert chain.next_deadline() is None
    txid = chain.fund(MINE, 1_000).txid
    chain.auto_mine = False
    chain.tick()
    assert (chain.confirmations(txid), chain.next_deadline()) == (0, None)
    chain.auto_mine = True
    assert chain.next_deadline() == START
    chain.tick(), chain.tick()
    assert (chain.confirmations(txid), chain.next_deadline()) == (6, None)


def test_transaction_under_the_fee_rate_waits_for_it_to_fall(chain):
    coin = funded(chain, blocks=6)
    tx = spend(coin, fee=fee_at(1.1, spend(coin).vsize))
    chain.fee_rate = 1.2
    chain.broadcast(tx)
    assert chain.next_deadline() is None
    chain.fee_rate = 1.1
    chain.tick()
    assert chain.confirmations(tx.txid) == 6
    for rate in (0, float("nan"), 1e9):
        with pytest.raises(ChainError, match="fee rate must be"):
            chain.fee_rate = rate


def test_six_blocks_bring_the_median_time_up_to_the_clock(chain):
    chain.clock.advance(86_400)
    assert len(chain.catch_up()) == 6
    assert chain.median_time == START + 86_400
    assert chain.catch_up() == []


def test_reorg_drops_what_it_is_told_with_descendants_and_mines_the_rest_again(chain):
    fork = chain.height
    doomed, kept = funded(chain, blocks=0), funded(chain)
    child = chain.broadcast(spend(doomed))
    chain.mine()
    waiting = chain.broadcast(spend(kept))
    old = (chain.block_at(fork + 1), chain.tip)
    assert chain.reorg(2, drop=[doomed[0].txid]) == Reorg(fork, old, (doomed[0].txid, child))
    assert (chain.height, chain.confirmations(kept[0].txid)) == (fork + 3, 3)
    assert chain.block_at(fork + 1) != old[0] == chain.block(old[0].hash)
    assert [record.tx.txid for record in chain.history(MINE)] == [kept[0].txid, waiting]
    assert chain.mine()[0].txs[1].txid == waiting


def test_reorg_can_unconfirm_and_frees_the_inputs_of_what_it_drops(chain):
    coin, other = funded(chain), funded(chain)
    first, second = spend(coin), spend(other)
    chain.mine_block([first, second])
    chain.broadcast(delayed := spend(output(second), sequence=1))
    assert chain.reorg(1, [first.txid], remine=False).dropped == (first.txid, delayed.txid)
    assert [record.tx for record in chain.mempool()] == [second]
    chain.broadcast(rival := spend(coin, to=THEIRS))
    assert chain.mine()[0].txs[1:] == (second, rival)


def test_impossible_reorg_changes_nothing(chain):
    buried, tip = funded(chain, blocks=2)[0].txid, chain.tip
    for depth, drop in [(0, []), (101, []), (1, [buried])]:
        with pytest.raises(ChainError):
            chain.reorg(depth, drop)
    assert chain.tip == tip
    chain.reorg(100)
    assert chain.height == tip.height + 1
    assert chain.confirmations(funded(chain)[0].txid) == 1


def test_listeners_hear_everything_in_order_even_when_one_mines(chain):
    heard = []
    chain.on_block(lambda block: block.height == 111 and not heard and chain.mine())
    unsubscribe = chain.on_block(lambda block: heard.append(block.height))
    chain.on_reorg(lambda reorg: heard.append(("fork", reorg.fork_height)))
    chain.mine()
    chain.reorg(1)
    unsubscribe()
    chain.mine()
    assert heard == [111, 112, ("fork", 111), 112, 113]


def story(chain):
    coins = [funded(chain, blocks=0) for _ in range(8)]
    chain.mine(2)
    chain.broadcast(spend(*coins[1:4]))
    chain.reorg(2, drop=[coins[0][0].txid])
    chain.evict(chain.fund(THEIRS, 1_000).txid)
    chain.fee_rate = 3
    chain.fund(THEIRS, 2_000)


def state(chain):
    pool = [record.tx.txid for record in chain.mempool()]
    return chain.tip.hash, chain.fee_rate, pool, [coin.outpoint for coin in chain.utxos(MINE)]


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_killed_process_leaves_the_chain_that_the_same_seed_gives_here(chain, tmp_path, hash_seed):
    program = (
        f"import os, pathlib; from {__name__} import opened, story;"
        f"chain = opened(pathlib.Path({str(tmp_path)!r})).thing; story(chain); os._exit(9)"
    )
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    root = Path(__file__).parents[3]
    assert (
        subprocess.run([sys.executable, "-c", program], env=environment, cwd=root).returncode == 9
    )
    story(chain)
    with opened(tmp_path) as reopened:
        assert state(reopened) == state(chain)
        reopened.reorg(3)
        assert len(reopened.mine()[0].txs) == 2  # The spend pays under the saved fee rate.
        expected = state(reopened)
    with opened(tmp_path) as reopened:
        assert state(reopened) == expected


def test_directory_that_cannot_be_used_is_refused_and_left_whole(tmp_path):
    with opened(tmp_path, ManualClock(START + 10**6)) as chain:
        with pytest.raises(ChainError, match="locked"):
            opened(tmp_path)
        tip = chain.mine()[0]
    with pytest.raises(ChainError, match="ahead of the clock"):
        opened(tmp_path)
    with opened(tmp_path, chain.clock) as chain:
        assert chain.tip == tip
    (tmp_path / "chain.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(ChainError, match="cannot open the chain"):
        opened(tmp_path)


def test_close_leaves_no_kernel_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with opened(None) as chain:
        assert list(tmp_path.iterdir())
    chain.close()
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ChainError, match="closed"):
        chain.mine()
