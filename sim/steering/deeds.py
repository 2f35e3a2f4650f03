"""Words for what a user does, mostly with the one coin that a script is about."""

from __future__ import annotations

from functools import partial
from typing import Any

from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, TxOut
from arknode.sim import channel_plays, keeping_plays, swap_plays
from arknode.sim.plays import fresh_address, pay_stranger, place, wake
from arknode.sim.run import Channel
from arknode.sim.steering.scene import Missed, Scene, word

_SATS, _BRIEF = 50_000, 180 * 512


def _grant(scene: Scene, sats: int = _SATS, lifetime: int = 0, **options: Any) -> None:
    operator = scene.world.operator
    if not operator.running:
        raise Missed("the operator is down")
    usual = operator.settings.batch_expiry
    operator.configure(batch_expiry=lifetime or usual)
    (made,) = operator.grant([TxOut(sats, scene.node.script())], **options)
    operator.configure(batch_expiry=usual)
    scene.run.funding[made.outpoint] = sats
    scene.notes |= {"coins": [made.outpoint], "tx": made.commitment_txids[0]}
    scene.notes["expiry"] = made.expires_at
    scene.node.sync(timeout=30)


@word
def coin(scene: Scene) -> None:
    _grant(scene)


@word
def tiny_coin(scene: Scene) -> None:
    _grant(scene, 330)


@word
def brief_coin(scene: Scene) -> None:
    """It expires long before the wallet's others."""
    _grant(scene, lifetime=_BRIEF)


@word
def shaky_coin(scene: Scene) -> None:
    """A brief one whose commitment is one block deep."""
    scene.say("slow_blocks")
    _grant(scene, lifetime=_BRIEF, confirmations=1)


@word
def refresh(scene: Scene) -> None:
    scene.notes["operation"] = scene.node.refresh(scene.noted("coins"))


@word
def leave(scene: Scene) -> None:
    _pay_out(scene, scene.node.leave, vtxos=scene.noted("coins"))


@word
def offboard(scene: Scene) -> None:
    _allow_offboards(scene)
    _pay_out(scene, scene.node.offboard, vtxos=scene.noted("coins"))


@word
def split(scene: Scene) -> None:
    """An offboard of a part of some coin, which it first pays to itself."""
    _allow_offboards(scene)
    _pay_out(scene, scene.node.send_onchain, 12_345)


def _allow_offboards(scene: Scene) -> None:
    if not scene.world.operator.settings.offboard:
        scene.world.operator.configure(offboard=True)
        scene.node.sync(timeout=30)


def _pay_out(scene: Scene, method: Any, *sats: int, **options: Any) -> None:
    scene.notes["operation"] = pay_stranger(scene.run, scene.user, method, *sats, **options)


@word
def prepare(scene: Scene) -> None:
    address, script = fresh_address(scene.run, scene.run.users[-1])
    call = partial(scene.node.prepare, address, all=True, vtxos=scene.noted("coins"))
    scene.notes["operation"] = place(scene.run, scene.user, call, {script: None})


@word
def commit(scene: Scene) -> None:
    scene.node.commit(scene.noted("operation").id)


@word
def pay(scene: Scene) -> None:
    scene.say("prepare commit")


@word
def cancel(scene: Scene) -> None:
    scene.node.cancel(scene.noted("operation").id)


@word
def exit(scene: Scene) -> None:
    """Of the coin, or with none of whatever is held."""
    coins = [it.outpoint for it in scene.node.vtxos() if it.holder]
    scene.notes["height"] = scene.world.chain.height
    scene.notes["operation"] = scene.node.exit(scene.notes.get("coins", coins))


@word
def sync(scene: Scene) -> None:
    scene.node.sync(timeout=30)


@word
def back_up(scene: Scene) -> None:
    keeping_plays.back_up(scene.run, scene.user, scene.rng)


@word
def restore(scene: Scene) -> None:
    keeping_plays.restore(scene.run, scene.user, scene.rng)


@word
def invoice(scene: Scene) -> None:
    key = f"aimed-{scene.run.steps_taken}"
    scene.notes["invoice"] = scene.node.invoices.create(20_000, key=key, expires=60)


@word
def pay_invoice(scene: Scene) -> None:
    """On chain, where a payment can be taken back."""
    it = scene.noted("invoice")
    outpoint = scene.world.chain.fund(
        onchain_script(it.onchain_address, Network.REGTEST), it.amount
    )
    scene.run.funding[outpoint], scene.notes["tx"] = it.amount, outpoint.txid


@word
def cancel_invoice(scene: Scene) -> None:
    id = scene.noted("invoice").id
    scene.node.invoices.set_metadata(id, {"to cancel": True})
    scene.node.invoices.cancel(id)


@word
def channel(scene: Scene) -> None:
    """With the next user, funded and checked."""
    users = scene.run.users
    peer = users[(users.index(scene.user) + 1) % len(users)]
    wake(peer)
    opened = scene.node.open_channel(peer.node.channel_keys(), 30_000, as_hub=False)
    made = Channel(opened.id, Outpoint(opened.outpoint), 30_000, (scene.user, peer))
    scene.run.channels.append(made)
    peer.node.accept_channel(scene.node.channel_offer(made.id))
    ends = scene.node, peer.node
    payouts = {each.address(onchain=True): 15_000 for each in ends}
    for signer, keeper in (ends, ends[::-1]):
        keeper.store_final_spend(made.id, payouts, signer.sign_final_spend(made.id, payouts))
    scene.node.fund_channel(made.id).wait(30)
    peer.node.verify_channel(made.id)
    scene.notes["channel"] = made


@word
def close(scene: Scene) -> None:
    channel_plays.close_together(scene.run, scene.noted("channel"))


@word
def force_close(scene: Scene) -> None:
    scene.node.force_close(scene.noted("channel").id)


@word
def as_peer(scene: Scene) -> None:
    """The words that follow are about the channel's other end."""
    funder, peer = scene.noted("channel").users
    scene.user = peer if scene.user is funder else funder


@word
def unroll_close(scene: Scene) -> None:
    """The other end has its share of the close mined."""
    funder = scene.noted("channel").users[0].node
    newest = [it.outpoint for it in funder.vtxos() if it.amount == 27_000]
    scene.world.chain.mine_block([Tx.from_hex(each.hex) for each in funder.export_exit(newest)])


@word
def solver(scene: Scene, fault: str = "") -> None:
    swap_plays.use_solver(scene.run, scene.user)
    scene.world.solver.faults.set(fault.split(",") if fault else ())
    scene.troubles.callback(scene.world.solver.faults.clear)


@word
def pay_lightning(scene: Scene) -> None:
    call = partial(scene.node.pay, scene.world.lightning.invoice(5_000))
    scene.notes["operation"] = place(scene.run, scene.user, call, {})


@word
def lightning_invoice(scene: Scene) -> None:
    scene.notes["bolt11"] = scene.node.lightning.invoice(5_000).invoice


@word
def be_paid(scene: Scene) -> None:
    scene.world.lightning.pay(scene.noted("bolt11"))


@word
def delegate(scene: Scene) -> None:
    """Every user hands their coins to one delegate."""
    scene.notes["delegate"] = made = scene.world.delegate(f"aimed-{scene.run.steps_taken}")
    for user in scene.run.users:
        user.node.delegation.use(made.url)


@word
def stop_delegating(scene: Scene) -> None:
    scene.node.delegation.stop()


@word
def fall_due(scene: Scene) -> None:
    """The users are off, and sleep until the delegate must act. Troubles then befall that."""
    due = [it.valid_at for it in scene.noted("delegate").requests("waiting")]
    if not due:
        raise Missed("nothing is delegated")
    for user in scene.run.users:
        user.node.process.kill()
    scene.stand_in = scene.noted("delegate").node
    scene.world.devnet.advance(max(0, max(due) - scene.world.now))


@word
def come_back(scene: Scene) -> None:
    scene.stand_in = None
    for user in scene.run.users:
        wake(user)


@word
def exit_all(scene: Scene) -> None:
    scene.node.exit(all=True, abandon_assets=True)
