"""Hearing of payments, and of spends that this node did not make."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.codec import Record, record
from arknode.messages.coins import Provenance
from arknode.messages.operator import IndexedVtxo
from arknode.messages.progress import Progress
from arknode.messages.runtime import Lane, LiveEffect, Problem, Retry
from arknode.messages.transfer import Plan
from arknode.protocol.outpoint import Outpoint

RECEIVER = "receiver"


@record("receiver.watched_script")
class WatchedScript(Record):
    owner: str
    is_ours: bool
    """We fund it, so what comes back from it is no income."""


@record("receiver.script_moved")
class ScriptMoved(Record):
    """Tells the owner of a watched script what the indexer says, unverified. It can repeat."""

    vtxo: IndexedVtxo


@record("receiver.state")
class Receiving(Record):
    progress: Progress
    cursor: int = 0
    """Every change before this Unix second has been taken in."""
    full_at: int = 0
    """When the last pass that ignored the cursor started."""
    wants_full: bool = True
    subscription: int = 0
    listening: bool = False
    reconnects: int = 0
    checking: bool = False
    terms_at: int = 0
    """When the wallet was last told to read the operator's terms."""
    extending: bool = False
    """New scripts are on their way to the stream, so later ones wait and go together."""
    brief: bool = False
    """Nobody waits for the next pass, and the stream should have told of all that it can find."""


@record("receiver.incoming")
class Incoming(Record):
    """The indexer's unverified word that a coin has come, or gone."""

    vtxo: IndexedVtxo
    due: int | None
    """When to check it; None once we have given up."""
    attempts: int = 0
    problem: Problem | None = None
    past: bool = False
    """A restore found it, so it is no news to the host."""
    paid_at: int = 0
    """The indexer's time for it, within what we knew when we first heard of it."""

    @property
    def is_stuck(self) -> bool:
        """An indexer or chain source often lags by a moment, so two failures mean nothing."""
        return self.attempts > 2


@record("receiver.catch_up")
class CatchUp(Record):
    """Answered with a `Ticket`."""

    full: bool = False
    retry: bool = False
    """Also check again, now, every claim that has failed."""


@record("receiver.resubscribe")
class Resubscribe(Record):
    """There are new scripts, or the stream has ended."""

    scripts: tuple[bytes, ...] = ()
    """Only in mail that an older release stored: the open stream is extended with these."""


@record("receiver.extend_due")
class ExtendDue(Record):
    """New scripts wait to be added to the open stream."""


@record("receiver.check_due")
class CheckDue(Record):
    pass


class IndexerEffect(LiveEffect):
    __slots__ = ()
    LANE = Lane.INDEXER
    RETRY = Retry.WHEN_TOLD


@record("receiver.subscribe")
class Subscribe(IndexerEffect):
    subscription: int


@record("receiver.extend")
class Extend(IndexerEffect):
    """Answered with `Extended`."""

    scripts: tuple[bytes, ...]
    lists: bool = True
    """Also send `Hints` for whatever was paid before the stream took these in."""


@record("receiver.extended")
class Extended(Record):
    listed: bool
    count: int = 0
    """Of the scripts."""


@record("receiver.stream_news")
class StreamNews(Record):
    subscription: int
    event: Record


@record("receiver.list")
class ListChanges(IndexerEffect):
    """Answered with `Listed`, after any number of `Hints`."""

    since: int
    started_at: int
    brief: bool = False
    """Ask about only the next few scripts, in a round that goes on from one such to the next."""


@record("receiver.hints")
class Hints(Record):
    vtxos: tuple[IndexedVtxo, ...]


@record("receiver.listed")
class Listed(Record):
    since: int
    started_at: int
    whole: bool = True
    """Every script has been asked about since `started_at`."""


@record("receiver.check")
class Check(IndexerEffect):
    """Answered with `Checked`, which may leave the last ones for the next check."""

    vtxos: tuple[IndexedVtxo, ...]
    past: tuple[Outpoint, ...] = ()


@dataclass(frozen=True, slots=True)
class Verdict:
    judged: IndexedVtxo
    provenance: Provenance | None = None
    """Set if the coin is new, and has verifiably arrived."""
    spent_by: str = ""
    """Set if our own signature has verifiably spent it, or it was gone before this store."""
    unfinished: Plan | None = None
    """A payment of it that we signed, and that the operator holds unfinalized."""
    problem: Problem | None = None
    on_chain: bool = False
    """Its transaction has been published, so only an exit can take it."""


@record("receiver.checked")
class Checked(Record):
    verdicts: tuple[Verdict, ...]
