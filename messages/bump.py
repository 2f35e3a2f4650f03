"""Raising the fee of a transaction that is out: by hand, or for an exit that needs its output."""

from __future__ import annotations

from arknode.messages.actions import Kind
from arknode.messages.codec import Record, record
from arknode.messages.errands import Query
from arknode.messages.exit import EXIT
from arknode.messages.onchain import ONCHAIN, Hasten
from arknode.messages.wallet import Request
from arknode.protocol.bump import Family


@record("ark.bump.weigh")
class Weigh(Query):
    """Answered with `Weighed`."""

    txids: tuple[str, ...]
    wanted: Hasten | None = None


@record("ark.bump.weighed")
class Weighed(Record):
    families: tuple[Family, ...]
    wanted: Hasten | None = None


@record("ark.bump.request")
class Bump(Request):
    """Answered with the action that pays: the one replaced, or a new one for a child."""

    KIND = Kind.SPEND_ONCHAIN
    PLANNER = ONCHAIN

    action: str
    family: Family
    fee_rate: float | None = None
    estimate: float | None = None


@record("ark.bump.exit")
class BumpExit(Request):
    """Answered with the exit's action."""

    KIND = Kind.EXIT
    PLANNER = EXIT

    action: str
    fee_rate: float | None = None
