"""Everything that users do."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.sim import (
    ark_plays,
    asset_plays,
    chain_plays,
    channel_plays,
    delegation_plays,
    invoice_plays,
    keeping_plays,
    note_plays,
    pay_plays,
    swap_plays,
)
from arknode.sim.plays import Plays

OWN_PLAYS = (
    ark_plays.PLAYS,
    chain_plays.PLAYS,
    channel_plays.PLAYS,
    keeping_plays.PLAYS,
    pay_plays.PLAYS,
    invoice_plays.PLAYS,
    swap_plays.PLAYS,
    delegation_plays.PLAYS,
    asset_plays.PLAYS,
    note_plays.PLAYS,
)


def merged(tables: Iterable[Plays]) -> Plays:
    workload = Plays()
    for plays in tables:
        workload.update(plays)
        workload.weights.update(plays.weights)
    return workload


WORKLOAD = merged(OWN_PLAYS)
