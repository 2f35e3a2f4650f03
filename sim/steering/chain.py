"""Words for what the chain does, and for the passing of time."""

from __future__ import annotations

import contextlib

from arknode.devnet.chain import BlockRefused
from arknode.messages.scanner import SCANNER, LookNow
from arknode.protocol.onchain import Coin, send_all
from arknode.protocol.tx import Tx
from arknode.sim.passing import live_through
from arknode.sim.run import HOUR, POLICY
from arknode.sim.steering.scene import Missed, Scene, word


@word
def its_tx(scene: Scene) -> None:
    """The words about a transaction are from here on about the last operation's."""
    scene.notes["tx"] = scene.node.operation(scene.noted("operation").id).txid


@word
def double_spend(scene: Scene) -> None:
    """The operator spends what funded its transaction on something else, for good."""
    world, txid = scene.world, scene.noted("tx")
    offboard = world.operator.records.offboards.get(txid)
    if world.chain.transaction(txid):
        drop(scene)
    tx = offboard.tx if offboard else scene.noted("dropped")
    taken = world.chain.coin(tx.inputs[0].outpoint)
    assert taken
    rival = send_all([Coin(taken.outpoint, taken.output)], world.operator.keys.wallet_script, 1)
    world.chain.mine_block([world.operator.offboards.context.wallet.sign(rival)])
    world.chain.mine(POLICY.final_confirmations)
    for vtxo in world.operator.records.vtxos.values():
        if txid in vtxo.commitment_txids:
            scene.run.funding.pop(vtxo.outpoint, None)


@word
def slow_blocks(scene: Scene) -> None:
    """Only the script mines."""
    scene.spoil(scene.world.chain, "auto_mine", False)


@word
def mine(scene: Scene) -> None:
    scene.world.chain.mine()


@word
def bury(scene: Scene) -> None:
    scene.world.chain.mine(POLICY.final_confirmations)


@word
def look(scene: Scene) -> None:
    """Every node polls the chain."""
    for process in (each.node.process for each in scene.run.users):
        if process.alive:
            process.dispatcher.submit(SCANNER, LookNow(), wants_reply=False)
    scene.world.settle()


@word
def follow(scene: Scene) -> None:
    """Whatever is broadcast is mined, and seen, until nothing more is."""
    for _ in range(12):
        look(scene)
        if not scene.world.chain.mempool():
            return
        mine(scene)


@word
def remine(scene: Scene) -> None:
    """The last block is replaced by one with the same transactions."""
    scene.world.chain.reorg(1)


@word
def drop(scene: Scene) -> None:
    """The transaction leaves its block or the mempool."""
    chain, txid = scene.world.chain, scene.noted("tx")
    if (found := chain.transaction(txid)) is None:
        raise Missed(f"{txid} is not out")
    scene.notes["dropped"] = found.tx
    if found.block:
        chain.reorg(chain.confirmations(txid), [txid])
    else:
        chain.evict(txid)


@word
def resend(scene: Scene) -> None:
    scene.world.chain.broadcast(scene.noted("dropped"))


@word
def unroll(scene: Scene) -> None:
    """Somebody else has the coin's whole path mined."""
    path = scene.node.export_exit(scene.noted("coins"))
    with contextlib.suppress(BlockRefused):
        scene.world.chain.mine_block([Tx.from_hex(each.hex) for each in path])


@word
def undo_exit(scene: Scene) -> None:
    """Every block since the exit began is replaced by an empty one."""
    _undo(scene, scene.world.chain.height - scene.noted("height"))


@word
def unmine(scene: Scene) -> None:
    _undo(scene, 1)


def _undo(scene: Scene, depth: int) -> None:
    out = [each.tx for each in scene.world.chain.mempool()]
    removed = scene.world.chain.reorg(depth, remine=False).removed
    scene.notes["undone"] = [*(tx for block in removed for tx in block.txs[1:]), *out]


@word
def redo_path(scene: Scene) -> None:
    """What was undone is mined again, but for the sweep."""
    coins = set(scene.noted("coins"))
    undone = scene.noted("undone")
    scene.world.chain.mine_block([tx for tx in undone if tx.inputs[0].outpoint not in coins])


@word
def redo_sweep(scene: Scene) -> None:
    """A miner has kept it."""
    scene.world.chain.mine_block(scene.noted("undone")[-1:])


@word
def delay(scene: Scene) -> None:
    """Every machine sleeps through the exit delay."""
    scene.world.devnet.advance(scene.world.operator.settings.exit_delay + 2 * HOUR)


@word
def expire(scene: Scene) -> None:
    """Likewise, until just after the coin's expiry."""
    scene.world.devnet.advance(max(0, scene.noted("expiry") - scene.world.now) + HOUR)


@word
def expire_unmined(scene: Scene) -> None:
    """No block comes until then."""
    scene.world.clock.advance(max(0, scene.noted("expiry") - scene.world.now) + HOUR)


@word
def hours(scene: Scene, count: str) -> None:
    live_through(scene.run, int(count) * HOUR)


@word
def finish_exit(scene: Scene) -> None:
    scene.say("follow delay follow bury look")


@word
def empty_mempool(scene: Scene) -> None:
    chain = scene.world.chain
    while waiting := chain.mempool():
        chain.evict(waiting[0].tx.txid)


@word
def last_commitment(scene: Scene) -> None:
    scene.notes["tx"] = list(scene.world.operator.records.commitments.keys())[-1]


@word
def censor(scene: Scene) -> None:
    """The transaction leaves the chain, and the node cannot send it again."""
    drop(scene)
    scene.drop("/tx", holding=scene.noted("dropped").inputs[0].outpoint.serialize().hex().encode())
