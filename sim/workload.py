"""Everything that users do."""

from __future__ import annotations

from arknode.sim import ark_plays, chain_plays, channel_plays, keeping_plays
from arknode.sim.plays import Plays

WORKLOAD = Plays()
for _plays in (ark_plays.PLAYS, chain_plays.PLAYS, channel_plays.PLAYS, keeping_plays.PLAYS):
    WORKLOAD.update(_plays)
    WORKLOAD.weights.update(_plays.weights)
