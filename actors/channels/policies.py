"""The two ways out of a channel on chain, as exit policies."""

from __future__ import annotations

from arknode.actors.rules.exit_policy import ExitResolver, Presigned, Resolution, Sweepable
from arknode.actors.runtime.turn import Turn
from arknode.messages.channels import FINAL_SPEND, REFUND, AtRisk, CheckCoin, channel_address
from arknode.messages.errors import Cause, Refused
from arknode.messages.exit import ExitJob, Target
from arknode.protocol.tx import Tx
from arknode.storage.channels import need_channel, spender_of
from arknode.storage.coins import find_custom
from arknode.storage.exits import JOBS
from arknode.storage.txn import View


class ChannelResolver(ExitResolver):
    kinds = (FINAL_SPEND, REFUND)

    def resolve(self, view: View, target: Target) -> Resolution:
        channel, outpoint = need_channel(view, target.reference), target.outpoint
        name = f"channel {channel.id}"
        if channel.outpoint != outpoint:
            raise Refused(f"{outpoint} is not the coin of {name}", "bad_exit_policy")
        if not find_custom(view, outpoint):
            raise Refused(f"{name} is not funded, or not verified", "channel_not_open")
        # A job that has started runs to its end, which the chain decides.
        if (by := spender_of(view, outpoint)) and not JOBS.has(view, outpoint):
            raise Refused(f"{name} was closed by {by}", "channel_closed")
        if target.kind == FINAL_SPEND:
            if not channel.final:
                raise Refused(f"{name} has no final spend stored", "no_final_spend")
            return Presigned(Tx.parse(channel.final))
        if not channel.is_funder:
            raise Refused(f"only the funder of {name} can take the refund", "not_funder")
        coin = channel.policy.refund_coin(outpoint, channel.amount)
        return Sweepable(coin, {channel.policy.funder: channel.keys.cooperative})

    def ended(self, turn: Turn, job: ExitJob) -> None:
        """Once a rival has taken an ancestor, no further exit is started unasked."""
        cut_off = job.problem and job.problem.code != Cause.CANCELLED and not job.spender
        turn.tell(
            channel_address(job.target.reference), AtRisk(lost=True) if cut_off else CheckCoin()
        )
