"""Finding a wallet's scripts and coins from its keys alone."""

from __future__ import annotations

import enum
from dataclasses import field

from arknode.messages.codec import Record, record
from arknode.messages.coins import Lock
from arknode.messages.errands import Query
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.protocol.delay import Delay

RESTORER = "restorer"
DEFAULT_GAP = 50
ARK_GAP = 1_000
"""The least for Ark addresses, of which the indexer is asked about many in one request."""


class Phase(enum.StrEnum):
    KEYS = "keys"
    COINS = "coins"
    COMPLETE = "complete"


@record("restore.start")
class Restore(Record):
    """Go on with an unfinished scan that covers this much, or else start a new one."""

    gap: int = DEFAULT_GAP
    delays: tuple[Delay, ...] = ()
    """Exit or boarding delays that the operator once had."""
    delegates: tuple[bytes, ...] = ()
    """X-only keys to keep, and to search with those that the wallet has."""


@record("restore.state")
class Restoration(Record):
    scope: Restore
    phase: Phase = Phase.KEYS
    keys_known: bool = False
    """Some scan has been through all the keys, so an address that we call fresh is so."""
    epoch: int = 0
    index: int = 0
    """The next key to ask about."""
    last_used: int = -1
    checked: int = 0
    used: int = 0
    listing: int = 0
    look: int = 0
    """Tickets for the passes over the indexer and the chain that follow the last new script."""
    failures: int = 0
    problem: Problem | None = None
    ark_index: int = 0
    """The next key to ask the indexer alone about, once that is past `index`."""
    reached: tuple[int, ...] = ()
    """For each epoch that is done, the index up to which the chain has been asked."""
    spared: tuple[int, ...] = ()
    """The same of the scan before, if this one follows it closely and only adds a delegate."""
    ended_at: int = 0


@record("restore.survey")
class Survey(LiveEffect):
    """Answered with `Surveyed`."""

    LANE = Lane.INDEXER

    epoch: int
    start: int
    end: int
    delays: tuple[Delay, ...]
    ahead: tuple[int, ...] = ()
    """For this epoch and each after it, the index at which the scan would end as things stand."""
    ark_only: bool = False
    delegates: tuple[bytes, ...] = ()
    """Those of its scan's scope, by which a survey from before they were known is told apart."""
    spared: int = 0
    """The chain has just been asked about the keys below this one."""


@record("restore.surveyed")
class Surveyed(Record):
    survey: Survey
    xpubs: tuple[str, ...] = field(repr=False)
    """Of every epoch up to the surveyed one, if that was used."""
    used: tuple[Lock, ...]
    xpub: str = field(default="", repr=False)
    """Of the surveyed epoch, used or not, unless a descriptor ends before it."""


@record("restore.review")
class Review(Record):
    """Time to see whether all that was found has been taken in."""

    retry: bool = False
    """Also try again, now, whatever has failed."""


@record("restore.try_again")
class TryAgain(Record):
    pass


@record("ark.restore.ask_key")
class AskDelegateKey(Query):
    """Answered with `DelegateKey`."""

    LANE = Lane.SERVICE

    url: str


@record("ark.restore.delegate_key")
class DelegateKey(Record):
    key: bytes
