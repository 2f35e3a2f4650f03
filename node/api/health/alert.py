"""What a family of alerts is given, and what it gives back."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.actors.policy import Policy
from arknode.engine.link import Link
from arknode.messages.coins import Vtxo
from arknode.messages.plain import AsJson
from arknode.storage.balance import (
    Balance,
)
from arknode.storage.pulse import Pulse
from arknode.storage.txn import View

SAMPLE = 100
"""Rows read from each list: for coins, those that expire first."""


class Level(enum.StrEnum):
    OK = "ok"
    NOTICE = "notice"
    WARNING = "warning"
    CRITICAL = "critical"  # The node cannot do its work, or money is at risk.


@dataclass(frozen=True, slots=True)
class Alert(AsJson):
    level: Level
    code: str
    message: str
    """The cause, then what to do about it."""


@dataclass(frozen=True, slots=True)
class Subject:
    """One consistent look at a wallet."""

    link: Link
    view: View
    policy: Policy
    pulse: Pulse | None
    """None if no node is running."""
    now: float
    """The node's clock."""
    time: int
    """What expiry is judged by."""
    balance: Balance
    coins: list[Vtxo]
    """A sample of those that have not expired."""

    @property
    def running(self) -> bool:
        return self.pulse is not None and not self.pulse.is_frozen
