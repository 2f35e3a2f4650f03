"""What the node may expect of any chain source."""

import itertools

import pytest

from arknode.actors.ports import ChainRejected, NoFeeEstimate
from arknode.adapters.esplora import EsploraChain
from arknode.messages.chain import Sighting, Unspent
from arknode.protocol.encoding import sha256
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, TxIn, TxOut
from tests.adapters.chains import core_world, devnet_world
from tests.devnet.coins import MINE, THEIRS, anchored, fee_child, forged, output, spend

UNKNOWN = "ab" * 32
_numbers = itertools.count(1)


@pytest.fixture(scope="module", params=["electrs", "mempool", "bitcoind"])
def world(request, tmp_path_factory):
    on_core = request.param == "bitcoind"
    with (
        core_world(tmp_path_factory.mktemp("core"))
        if on_core
        else devnet_world(request.param) as world
    ):
        yield world


@pytest.fixture
def source(world):
    world.mine()
    return world.source()


def new_script():
    return b"\x00\x20" + next(_numbers).to_bytes(32, "big")


def mined_coin(world):
    coin = world.pay(MINE, 100_000)
    world.mine()
    return coin


def reason(world, words):
    """mempool's backend passes on the number of Core's error, and not its words."""
    return r'"code":-2[56]' if world.dialect == "mempool" else words


def on_mine(source):
    return {coin.outpoint for coin in source.unspent([MINE])}


def test_tip_and_headers_follow_the_chain(world, source):
    before = source.tip()
    hashes = world.mine(2)
    tip = source.tip()
    assert (tip.block.height, tip.block.hash) == (before.block.height + 2, hashes[1])
    assert before.median_time <= tip.median_time <= tip.block.time
    assert source.header(before.block.height) == before
    assert source.header(tip.block.height) == tip
    assert source.header(0).block.hash.startswith("0f9188f13cb7b2c7")
    assert source.header(tip.block.height + 1) is None
    assert source.header(-1) is None


def test_an_unknown_transaction_is_not_taken_for_an_unconfirmed_one(source):
    assert source.sighting(UNKNOWN) is None
    assert source.transaction(UNKNOWN) is None
    assert source.spender(Outpoint.of(UNKNOWN, 0)) is None


def test_a_broadcast_is_seen_in_the_mempool_then_in_its_block(world, source):
    coin = mined_coin(world)
    tx = spend(coin)
    assert source.spender(coin[0]) is None
    source.broadcast([tx])
    assert source.sighting(tx.txid) == source.spender(coin[0]) == Sighting(tx.txid)
    assert source.transaction(tx.txid) == tx
    world.mine()
    mined = Sighting(tx.txid, source.tip().block)
    world.mine(30)
    for asked in (source, source, world.source()):
        assert asked.sighting(tx.txid) == asked.spender(coin[0]) == mined
        assert asked.transaction(tx.txid) == tx


def test_outputs_that_cannot_be_spent_have_no_spender(world, source):
    tx = spend(mined_coin(world), extra=[TxOut(0, b"\x6a\x01\x00")])
    source.broadcast([tx])
    for _ in range(2):
        assert [source.spender(Outpoint.of(tx.txid, n)) for n in range(3)] == [None] * 3
        world.mine()


def test_unspent_lists_confirmed_and_waiting_coins_with_exact_amounts(world, source):
    first, second, unused = new_script(), new_script(), new_script()
    assert source.unspent([]) == source.unspent([first]) == ()
    old, _ = world.pay(first, 29_000_000)
    world.mine()
    block = source.tip().block
    new, _ = world.pay(second, 10_001)
    world.pay(new_script(), 5_000)
    expected = {Unspent(old, 29_000_000, first, block), Unspent(new, 10_001, second)}
    for asked in (source, world.source()):
        found = asked.unspent([first, second, unused, first])
        assert len(found) == 2
        assert set(found) == expected


def test_a_coin_leaves_unspent_as_soon_as_its_spend_is_in_the_mempool(world, source):
    coin = mined_coin(world)
    assert coin[0] in on_mine(source)
    parent = spend(coin)
    child = spend(output(parent))
    source.broadcast([parent])
    source.broadcast([child])
    family = {coin[0], parent.outpoint(0), child.outpoint(0)}
    assert on_mine(source) & family == {child.outpoint(0)}
    world.mine(30)
    assert on_mine(source) & family == on_mine(world.source()) & family == {child.outpoint(0)}


def test_a_replaced_transaction_is_forgotten(world, source):
    coin, script = mined_coin(world), new_script()
    first, second = spend(coin, to=script), spend(coin, fee=5_000)
    source.broadcast([first])
    assert len(source.unspent([script])) == 1
    source.broadcast([second])
    assert source.unspent([script]) == ()
    assert source.sighting(first.txid) is None
    assert source.spender(coin[0]) == Sighting(second.txid)


def test_broadcasting_again_succeeds_at_every_stage(world, source):
    tx = spend(mined_coin(world))
    child = spend(output(tx))
    for step in ([tx], [tx], [tx], [child], [tx]):
        source.broadcast(step)
        source.broadcast(step)
        world.mine()
    assert source.spender(tx.outpoint(0)).txid == child.txid


def test_a_refusal_carries_the_reason(world, source):
    coin = mined_coin(world)
    with pytest.raises(ChainRejected, match=reason(world, "script-verify")):
        source.broadcast([forged(spend(coin))])
    with pytest.raises(ChainRejected, match=reason(world, "min relay fee")):
        source.broadcast([spend(coin, fee=0)])
    source.broadcast([spend(coin)])
    world.mine()
    with pytest.raises(ChainRejected, match=reason(world, "missingorspent")):
        source.broadcast([spend(coin, to=THEIRS)])


def test_a_package_carries_a_parent_that_pays_nothing(world, source):
    parent = anchored(mined_coin(world))
    child = fee_child(parent, mined_coin(world))
    with pytest.raises(ChainRejected):
        source.broadcast([parent])
    for _ in range(2):
        source.broadcast([parent, child])
    assert source.spender(parent.outpoint(1)) == Sighting(child.txid)
    world.mine()
    source.broadcast([parent, child])
    assert source.sighting(child.txid).block == source.tip().block


def test_a_refused_package_is_an_error_although_its_call_succeeds(world, source):
    parent, coin = anchored(mined_coin(world)), mined_coin(world)
    with pytest.raises(ChainRejected, match="fee"):
        source.broadcast([parent, fee_child(parent, coin, fee=1)])
    assert source.sighting(parent.txid) is None


def test_a_refused_child_is_an_error_although_its_parent_got_in(world, source):
    parent = spend(mined_coin(world))
    with pytest.raises(ChainRejected):
        source.broadcast([parent, forged(spend(output(parent)))])


def test_a_child_goes_out_alone_once_its_parent_is_mined(world, source):
    parent = spend(mined_coin(world))
    source.broadcast([parent])
    world.mine()
    child = spend(output(parent))
    source.broadcast([parent, child])
    assert source.sighting(child.txid) == Sighting(child.txid)


@pytest.mark.rule("FF19")
def test_a_reorg_unconfirms_and_a_later_block_confirms_anew(world, source):
    coin, script = mined_coin(world), new_script()
    tx = spend(coin, to=script)
    source.broadcast([tx])

    def blocks():
        (unspent,) = source.unspent([script])
        return {unspent.block, source.sighting(tx.txid).block, source.spender(coin[0]).block}

    world.mine()
    old = source.tip().block
    assert blocks() == {old}
    world.replace_tip()
    assert source.header(old.height).block.hash != old.hash
    assert blocks() == {None}
    world.mine()
    assert blocks() == {source.tip().block}


@pytest.mark.rule("FF19")
def test_a_reorg_to_a_rival_spend_undoes_the_old_one(world, source):
    kept, contested, script = mined_coin(world), mined_coin(world), new_script()
    tx, rival = spend(kept, contested, to=script), spend(contested, to=THEIRS)
    source.broadcast([tx])
    world.mine()
    assert source.spender(kept[0]).txid == source.spender(contested[0]).txid == tx.txid
    assert len(source.unspent([script])) == 1
    assert kept[0] not in on_mine(source)
    world.replace_tip(rival=rival)
    assert source.sighting(tx.txid) is None
    assert source.transaction(tx.txid) is None
    assert source.unspent([script]) == ()
    assert source.spender(contested[0]) == Sighting(rival.txid, source.tip().block)
    assert source.spender(kept[0]) is None
    assert kept[0] in on_mine(source)


@pytest.mark.parametrize("blocks", [0, 1, 6, 5_000])
def test_any_target_has_a_rate_in_sats_per_vbyte(world, source, blocks):
    if world.dialect == "core" and "errors" in world.core.call(
        "estimatesmartfee", min(max(blocks, 1), 1008)
    ):
        with pytest.raises(NoFeeEstimate):
            source.fee_rates(blocks)
    else:
        assert 1 <= source.fee_rates(blocks)[0] <= 50  # No transaction here pays more.


def test_a_plain_chain_source_publishes_no_clock(source):
    assert source.clock() is None


@pytest.mark.rule("FF18")
def test_a_script_is_used_once_it_is_paid_even_before_a_block(world, source):
    mined, waiting, never = new_script(), new_script(), new_script()
    assert source.used([mined, waiting, never]) == source.used([]) == frozenset()
    world.pay(mined, 10_000)
    world.mine()
    world.pay(waiting, 10_000)
    for asked in (source, world.source()):
        assert asked.used([mined, waiting, never, mined]) == {mined, waiting}


def test_only_esplora_remembers_a_script_that_was_emptied(world, source):
    coin = world.pay(MINE, 100_000)
    script = b"\x00\x20" + sha256(b"\x52")
    paid = spend(coin, extra=[TxOut(10_000, script)])
    emptied = Tx(2, (TxIn(paid.outpoint(1), witness=(b"\x52",)),), (TxOut(9_000, THEIRS),))
    source.broadcast([paid])
    assert source.used([script]) == {script}
    source.broadcast([emptied])
    world.mine()
    assert bool(source.used([script])) == isinstance(source, EsploraChain)


def test_a_blocks_contents_name_what_it_pays_and_spends(world, source):
    coin, script = mined_coin(world), new_script()
    before = source.tip().block
    source.broadcast([tx := spend(coin, to=script)])
    (mined,) = world.mine()
    block = source.contents(mined)
    assert (block.previous, script in block.paid) == (before.hash, True)
    assert (block.spends(coin[0]), block.spends(tx.outpoint(0))) == (True, False)
    assert source.sighting(block.coinbase).block.hash == mined


def test_value_in_op_return_outputs_is_relayed_alone_and_in_a_package(world, source):
    burnt = [TxOut(100, b"\x6a\x20" + bytes(32)), TxOut(329, b"\x6a\x20" + b"\1" * 32)]
    alone, parent = (spend(mined_coin(world), extra=burnt, fee=1_000) for _ in "12")
    source.broadcast([alone])
    source.broadcast([parent, child := spend(output(parent))])
    assert all(source.sighting(tx.txid) for tx in (alone, parent, child))


def test_a_script_that_has_held_over_500_coins_is_still_listed(world, source):
    script = new_script()
    for _ in range(3):
        source.broadcast([spend(mined_coin(world), extra=[TxOut(330, script)] * 200, fee=10_000)])
    for count in range(30):
        world.pay(script, 1_000)
        world.mine(count % 2)
    assert len(source.unspent([script])) == 630
    late, _ = world.pay(script, 1_000)
    world.mine()
    assert Unspent(late, 1_000, script, source.tip().block) in source.unspent([script])
    world.replace_tip()
    found = source.unspent([script])
    assert (len(found), Unspent(late, 1_000, script) in found) == (631, True)
    assert set(found) == set(world.source().unspent([script]))


def test_a_source_with_all_that_a_wallet_needs_lacks_nothing_essential(world, source):
    assert [lack for lack in source.lacks() if lack.essential or world.dialect != "core"] == []
