"""Questions that a caller puts to the node's ports or signer, and that change nothing."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.runtime import Effect, Lane, Problem, Retry

ERRAND = "errand"


class Query(Effect):
    __slots__ = ()
    LANE = Lane.CHAIN
    RETRY = Retry.BRIEFLY


@record("errand.run")
class RunErrand(Record):
    """Answered with the `Errand`, whose outcome appears in the state at its address."""

    query: Query


@record("errand.state")
class Errand(Record):
    address: str
    result: Record | None = None
    problem: Problem | None = None


@record("errand.discard")
class Discard(Record):
    pass
