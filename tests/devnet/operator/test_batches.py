from arknode.protocol.tx import TxOut
from tests.devnet.client import Client, run
from tests.devnet.coins import MINE


def test_deposit_boards_refreshes_pays_and_leaves(devnet, alice, bob):
    deposit = alice.deposit(50_000)
    boarded = run(alice.join([deposit], [alice.output(50_000)]))
    assert devnet.chain.outspend(deposit.outpoint).txid == boarded.txid
    assert devnet.chain.confirmations(boarded.txid) == 6

    refreshed = run(alice.join(boarded.new_coins, [alice.output(50_000)]))
    (old,) = alice.vtxos(spentOnly=True)
    assert old["settledBy"] == refreshed.txid
    assert old["spentBy"] in devnet.operator.records.forfeits

    _, change = alice.pay(refreshed.new_coins, (bob, 20_000), (alice, 30_000))
    left = run(alice.join([change], onchain=[TxOut(30_000, MINE)]))
    assert [coin.outpoint for coin in devnet.chain.utxos(MINE)] == [f"{left.txid}:0"]
    assert (alice.amounts(spendableOnly=True), bob.amounts()) == ([], [20_000])


def test_batch_waits_for_its_intents_and_tells_each_only_its_own_branch(devnet, operator):
    operator.configure(min_intents=5)
    clients = [Client(devnet, f"client {number}") for number in range(5)]
    coins = [client.granted(1_000, 2_000) for client in clients]
    first = run(clients[0].join(coins[0], onchain=[TxOut(3_000, MINE)]))
    assert first.batch_id is None
    rest = [c.join(own, [c.output(3_000)]) for c, own in zip(clients[1:], coins[1:], strict=True)]
    run(first, *rest)
    assert {each.txid for each in rest} == {first.txid} != {None}
    assert [len(each.nodes[0]) for each in (first, *rest)] == [0, 3, 3, 3, 3]
    assert [set(each.assigned) for each in rest] == [{c.outpoint for c in own} for own in coins[1:]]
