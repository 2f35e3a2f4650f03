import pytest

from arknode.devnet.operator.context import Service
from arknode.devnet.operator.fraud import accept_forfeit, give_up
from arknode.protocol import offboard
from arknode.protocol.forfeit import build_forfeit
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut
from tests.devnet.client import Client, read, refused, run
from tests.devnet.coins import MINE
from tests.devnet.operator.scenes import path_of, publish, spender


def test_expired_batch_is_swept_and_its_coins_recover_without_forfeits(
    devnet, operator, alice, bob
):
    boarded = run(alice.join([alice.deposit(3_000)], [alice.output(3_000)]))
    coins = alice.pay(boarded.new_coins, (bob, 1_000), (alice, 2_000))[:1]
    everything = bob.get("/v1/txs")
    devnet.advance(operator.settings.batch_expiry - 60)
    assert bob.vtxos(recoverableOnly=True) == []
    devnet.advance(120)
    sweep = spender(devnet, boarded.path[0].inputs[0].outpoint)
    assert bob.get(f"/v1/indexer/batch/{boarded.txid}/0/sweepTxs") == {"sweptBy": [sweep]}
    assert len(dict(read(everything))["sweepTx"]["sweptVtxos"]) == 3
    assert [vtxo["isSwept"] for vtxo in bob.vtxos(recoverableOnly=True)] == [True]
    with refused("VTXO_RECOVERABLE"):
        bob.pay(coins, (alice, 1_000))
    recovered = run(bob.join(coins, [bob.output(1_000)]))
    assert (recovered.assigned, bob.amounts(spendableOnly=True)) == ({}, [1_000])


def test_expired_coin_recovers_unswept_and_sweeping_resumes_when_switched_on(
    devnet, operator, alice
):
    first, _ = alice.granted(1_000, 2_000)
    operator.configure(sweep=False)
    devnet.advance(operator.settings.batch_expiry + 60)
    assert (
        alice.amounts(recoverableOnly=True) == alice.amounts(spendableOnly=True) == [1_000, 2_000]
    )
    assert run(alice.join([first], [alice.output(900)])).assigned == {}
    operator.configure(sweep=True)
    devnet.tick()
    assert alice.amounts(spendableOnly=True) == [900]


def test_unrolling_spares_one_coin_and_restarts_the_clock_of_the_others(devnet, operator, alice):
    coins = alice.granted(1_000, 2_000, 3_000, 4_000)
    devnet.advance(10_000)
    publish(devnet, path_of(devnet, coins[0]))
    devnet.advance(operator.settings.batch_expiry - 5_000)
    assert not any(vtxo["isSwept"] for vtxo in alice.vtxos())
    devnet.advance(6_000)
    states = [(vtxo["isUnrolled"], vtxo["isSwept"]) for vtxo in alice.vtxos()]
    assert states == [(True, False), *[(False, True)] * 3]
    assert spender(devnet, path_of(devnet, coins[1])[-1].inputs[0].outpoint)


def test_delays_may_count_blocks(devnet, operator):
    operator.configure(batch_expiry=20, exit_delay=5, boarding_delay=10, checkpoint_delay=5)
    alice = Client(devnet, "alice")
    boarded = run(alice.join([alice.deposit(1_000)], [alice.output(1_000)]))
    devnet.chain.mine(15)
    devnet.tick()
    assert spender(devnet, boarded.path[0].inputs[0].outpoint)


def test_unrolled_coin_cannot_be_sent_but_rejoins_as_a_deposit(devnet, alice, bob):
    coins = alice.granted(1_000)
    publish(devnet, path_of(devnet, coins[0]))
    with refused("VTXO_ALREADY_UNROLLED"):
        alice.pay(coins, (bob, 1_000))
    assert run(alice.join(coins, [alice.output(1_000)])).txid == spender(devnet, coins[0].outpoint)


def test_forfeits_and_connectors_answer_fraud_committed_during_a_stop(devnet, operator, alice):
    coins = alice.granted(*[1_000] * 6)
    run(alice.join(coins, [alice.output(6_000)]))
    operator.stop()
    for coin in coins[:3]:
        publish(devnet, path_of(devnet, coin))
    assert spender(devnet, coins[0].outpoint) is None
    operator.start()
    devnet.tick()
    for coin in coins[:3]:
        assert spender(devnet, coin.outpoint) == operator.records.vtxos[coin.outpoint].spent_by


def test_fraud_answer_is_bumped_when_fees_rise(devnet, operator, alice, bob):
    coins = alice.granted(1_000)
    alice.pay(coins, (bob, 1_000))
    devnet.chain.auto_mine = False
    publish(devnet, path_of(devnet, coins[0]))
    devnet.chain.fee_rate = 30
    for confirmed in (False, True):
        devnet.chain.mine()
        assert bool(spender(devnet, coins[0].outpoint)) == confirmed
        devnet.tick()


@pytest.mark.parametrize("defended", [False, True])
def test_published_checkpoint_is_swept_unless_the_payee_follows_it(
    devnet, operator, alice, bob, defended
):
    coins = alice.granted(1_000)
    (paid,) = alice.pay(coins, (bob, 1_000))
    publish(devnet, path_of(devnet, coins[0]))
    ark_tx = operator.records.psbt(paid.outpoint.txid).finalize()
    checkpoint = ark_tx.inputs[0].outpoint
    assert spender(devnet, coins[0].outpoint) == checkpoint.txid
    publish(devnet, [ark_tx] if defended else [])
    devnet.advance(operator.settings.checkpoint_delay + 60)
    assert (spender(devnet, checkpoint) == ark_tx.txid) == defended
    assert spender(devnet, checkpoint)
    assert [(v["isUnrolled"], v["isSwept"]) for v in bob.vtxos()] == [(defended, not defended)]


@pytest.mark.parametrize("rebroadcast", [False, True])
def test_commitment_lost_in_a_reorg_is_sent_again(devnet, operator, alice, rebroadcast):
    operator.configure(rebroadcast=rebroadcast)
    boarded = run(alice.join([alice.deposit(1_000)], [alice.output(1_000)]))
    devnet.chain.reorg(6, drop=[boarded.txid])
    devnet.tick()
    assert bool(devnet.chain.confirmations(boarded.txid)) == rebroadcast
    devnet.advance(operator.settings.batch_expiry + 60)
    assert alice.vtxos()[0]["isSwept"] == rebroadcast


def test_extension_can_lock_coins_pay_on_chain_and_have_its_forfeits_enforced(
    devnet, operator, alice, bob
):
    class Extension(Service):
        def routes(self):
            return {"GET /ext/example/*": lambda call: {"asked": call.path[0]}}

    context = operator.extend(Extension).context
    assert alice.get("/ext/example/info") == {"asked": "info"}
    coins = alice.granted(1_000, 2_000)
    context.holds.take("session", [coin.outpoint for coin in coins])
    with refused("VTXO_ALREADY_REGISTERED"):
        alice.pay(coins, (bob, 3_000))
    with refused("VTXO_ALREADY_SPENT", "currently being spent"):
        alice.register(coins, [bob.output(3_000)])

    outputs = offboard.leading_outputs(TxOut(3_000, MINE), context.keys.connector_script, 2)
    tx = context.wallet.sign(context.wallet.fund(outputs))
    forfeits = {}
    for coin, connector in zip(coins, offboard.connectors(tx, 2), strict=True):
        psbt = alice.signed(build_forfeit(coin, connector, context.keys.forfeit_script), [0])
        forfeits[coin.outpoint] = accept_forfeit(context, psbt, coin.outpoint, connector, tx.txid)
    give_up(context, forfeits, tx.txid, [Psbt.of(offboard.fan_out(tx, 2), outputs[1:])])
    context.wallet.publish(tx)
    context.holds.release("session")
    publish(devnet, path_of(devnet, coins[1]))
    assert spender(devnet, coins[1].outpoint) == forfeits[coins[1].outpoint]
