"""Tokens of the HTTP API, and what they have spent. No record holds a token's secret."""

from __future__ import annotations

import enum

from arknode.messages.codec import Record, record

TOKENS = "ark.tokens"


class Scope(enum.StrEnum):
    """Each includes those before it."""

    READ = "read"
    RECEIVE = "receive"
    SPEND = "spend"
    ADMIN = "admin"

    def includes(self, other: Scope) -> bool:
        order = list(Scope)
        return order.index(self) >= order.index(other)


@record("ark.tokens.token")
class Token(Record):
    """Sent to the actor, it is stored. Its name is never given to another, since history has it."""

    name: str
    scope: Scope
    digest: bytes
    max_payment: int | None
    max_day: int | None
    destinations: dict[bytes, str]
    """The scripts that it may pay, each with its address. With none, any."""
    created_at: int = 0
    revoked_at: int | None = None

    @property
    def is_limited(self) -> bool:
        return self.max_payment is not None or self.max_day is not None or bool(self.destinations)


@record("ark.tokens.revoke")
class Revoke(Record):
    name: str


@record("ark.tokens.on_behalf")
class OnBehalf(Record):
    """Have that actor handle the message within the token's limits, and give its answer."""

    token: str
    to: str
    message: Record


@record("ark.tokens.charge")
class Charge(Record):
    """The most that an unfinished operation can take from the wallet."""

    cost: int
    headroom: int
    """By how much its fees may yet rise."""

    @property
    def amount(self) -> int:
        return self.cost + self.headroom
