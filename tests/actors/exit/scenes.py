"""Scenes and checks that the tests of exits and of the fraud watch share."""

from dataclasses import replace

from arknode.actors.scripts import current_lock, spend_of, tree_of
from arknode.messages.coins import Purpose
from arknode.protocol import schnorr
from arknode.protocol.address import onchain_script
from arknode.protocol.exit import exit_coin, fee_child, sweep
from arknode.protocol.network import Network
from arknode.protocol.offchain import build_transfer
from arknode.protocol.onchain import Coin, key_path_script, send_all, send_from
from arknode.protocol.psbt import Psbt
from arknode.protocol.script import subdust_script
from arknode.protocol.tx import Tx, TxOut
from arknode.storage.coins import VTXOS
from arknode.storage.wallet import TERMS
from tests.books import DAY, assert_at_rest, assert_audited

FEE_COIN = 50_000
STRANGER = (7).to_bytes(32, "big")


def pay(sender, receiver, amount, vtxos=None):
    outpoint = sender.send(receiver.address(), amount, vtxos=vtxos).result().outputs[0]
    receiver.sync()
    return outpoint


def pay_with_subdust_change(sender, receiver, change):
    """As the official wallet pays, where small change becomes OP_RETURN outputs with value."""
    (outpoint,) = sender.grant(100_000 + sum(change))
    env = sender.process.env
    with env.store.read() as view:
        coin, terms = VTXOS.need(view, outpoint).vtxo, TERMS.need(view)
    burnt = [TxOut(amount, subdust_script(sender.script())) for amount in change]
    outputs = [TxOut(100_000, receiver.script()), *burnt]
    transfer = build_transfer([spend_of(coin)], outputs, terms.checkpoint_script)
    ark_tx = env.signed(transfer.ark_tx, [coin], [0])
    cosigned = env.operator.submit_transfer(ark_tx, transfer.checkpoints, terms.digest)
    checkpoints = [env.signed(Psbt.from_base64(each), [coin], [0]) for each in cosigned.checkpoints]
    env.operator.finalize_transfer(transfer.txid, checkpoints)
    sender.close()
    receiver.sync()
    return transfer.txid


def strand(world, node, *amounts, fee_coins=(FEE_COIN,)):
    """It gets these coins; then the operator goes, and blocks come only when asked for."""
    coins = node.grant(*amounts) if amounts else []
    for amount in fee_coins:
        node.deposit(amount, onchain=True)
    world.operator.stop()
    world.chain.auto_mine = False
    return coins


def mine(world, *nodes, blocks=1):
    for _ in range(blocks):
        world.chain.mine()
        for node in nodes:
            node.sync()


def mine_until(world, node, phase):
    for _ in range(40):
        if all(info.phase == phase for info in node.exits(ended=True)):
            return
        mine(world, node)
        assert_audited(node)
    raise AssertionError(node.exits(ended=True))


def finish(world, node, delay=DAY):
    """Let the node publish what is left, wait out the delay, and bury the sweep."""
    world.chain.auto_mine = True
    world.run(5)
    node.sync()
    world.advance(delay + 600)
    node.sync()
    assert_books_match_chain(world, node)


def assert_books_match_chain(world, node):
    assert_at_rest(node)
    assert_audited(node)
    scripts = {world.chain.coin(coin.outpoint).output.script for coin in node.onchain_coins()}
    real = {coin.outpoint: coin.output.amount for s in scripts for coin in world.chain.utxos(s)}
    assert {coin.outpoint: coin.amount for coin in node.onchain_coins()} == real


def mempool_rate(world):
    records = world.chain.mempool()
    return sum(record.fee for record in records) / sum(record.tx.vsize for record in records)


def publish(world, exported):
    """A stranger has a miner take these, one a block."""
    for each in exported:
        if not world.chain.confirmations(each.txid):
            world.chain.mine_block([Tx.from_hex(each.hex)])


def pin(world, node):
    """A reorg puts its whole path back in the mempool, with no fee child. Gives that path."""
    path = [Tx.from_hex(each.hex) for each in node.export_exit()]
    world.chain.mine_block(path)
    world.chain.reorg(1, remine=False)
    return path


def strangers_coin(world):
    key = schnorr.xonly_key(STRANGER)
    outpoint = world.chain.fund(key_path_script(key), FEE_COIN)
    world.chain.mine()
    return Coin.by_key(outpoint, FEE_COIN, key)


def strangers_payment(world, address, version=2):
    """It waits at 1 sat/vB. Gives the transaction by which its sender could take it back."""
    coin, secret = strangers_coin(world), schnorr.tweak_secret(STRANGER)
    paid = TxOut(20_000, onchain_script(address, Network.REGTEST))
    draft = send_from([coin], [paid], coin.output.script, 1)
    world.chain.broadcast(signed(replace(draft, version=version), secret))
    return signed(send_all([coin], coin.output.script, 100), secret)


def push(world, tx, coin, rate):
    """A stranger broadcasts it with a fee child of their own."""
    draft = fee_child(tx, [coin], coin.output.script, rate)
    child = signed(draft, schnorr.tweak_secret(STRANGER))
    assert world.chain.submit_package([tx, child]).ok
    return child


def signed(draft, secret):
    return draft.finalize([schnorr.sign(secret, each.digest) for each in draft.sign_requests()])


def cheat(world, thief, victim):
    """It pays its coin away, keeps the old state, and signs the sweep that would take it back."""
    old, _ = thief.grant(100_000, 1_000)
    state = thief.export_exit([old])
    with thief.process.store.read() as view:
        lock = current_lock(view, Purpose.VTXO)
    draft = sweep([exit_coin(old, 100_000, tree_of(lock), [lock.owner])], lock.script, 5)
    theft = thief.process.env.finalized(draft, lambda _: lock.key)
    pay(thief, victim, 100_000, [old])
    thief.close()
    return state, theft
