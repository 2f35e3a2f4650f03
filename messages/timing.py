"""How the node's clock stands to the others."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    """In seconds, against the node's clock."""

    host_lead: int = 0
    operator_lead: int = 0
    tip_age: int = 0
