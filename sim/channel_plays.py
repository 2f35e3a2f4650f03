"""Two users open a channel, and close it together or alone."""

from __future__ import annotations

import random

from arknode.protocol.outpoint import Outpoint
from arknode.sim.plays import Plays, Stake, fresh_address
from arknode.sim.run import Channel, Run, User


def _finish(run: Run) -> None:
    for channel in run.channels:
        run.attempt(finish_closing, run, channel)


def _stakes(run: Run) -> list[Stake]:
    """Of the ways out of a channel, only the funder's refund pays a fee."""
    return [Stake(each.outpoint, each.amount, each.users[0]) for each in run.channels]


PLAYS = Plays(finish=_finish, stakes=_stakes)


@PLAYS.weight(1.5)
def open_channel(run: Run, user: User, rng: random.Random) -> object:
    """A fault can cut the handshake off anywhere, and some funders do without a final spend."""
    peers = [each for each in run.users if each is not user and each.node.process.alive]
    if not peers:
        return None
    peer, amount = rng.choice(peers), rng.randint(10_000, 40_000)
    funder, other = user.node, peer.node
    opened = funder.open_channel(other.channel_keys(), amount, as_hub=rng.random() < 0.5)
    id = opened.id
    run.channels.append(Channel(id, Outpoint(opened.outpoint), amount, (user, peer)))
    other.accept_channel(funder.channel_offer(id))
    if rng.random() < 0.85:
        payouts = {funder.address(onchain=True): amount - 4_000, other.address(onchain=True): 4_000}
        funder.store_final_spend(id, payouts, other.sign_final_spend(id, payouts))
        other.store_final_spend(id, payouts, funder.sign_final_spend(id, payouts))
    return funder.fund_channel(id)


@PLAYS.weight(2)
def close_channel(run: Run, user: User, rng: random.Random) -> object:
    present = [each for each in run.channels if all(u.node.process.alive for u in each.users)]
    if not present:
        return None
    channel = rng.choice(present[-2:])
    if (way := rng.random()) < 0.15:
        return channel.users[0].node.refund_channel(channel.id)
    channel.users[1].node.verify_channel(channel.id)
    if way < 0.3:
        return rng.choice(channel.users).node.force_close(channel.id)
    return close_together(run, channel)


def finish_closing(run: Run, channel: Channel) -> None:
    if channel.payouts and channel.users[0].node.channel(channel.id).state == "closing":
        close_together(run, channel)


def close_together(run: Run, channel: Channel) -> object:
    """Always on the same payouts, so that it also finishes a close that was cut off."""
    funder, peer = channel.users
    if not channel.payouts:
        shares = zip(channel.users, (channel.amount - 3_000, 3_000), strict=True)
        channel.payouts.update({fresh_address(run, user)[0]: sats for user, sats in shares})
    proposal = peer.node.propose_close(channel.id, channel.payouts)
    acceptance = funder.node.accept_close(channel.id, channel.payouts, proposal)
    return peer.node.finish_close(channel.id, acceptance)
