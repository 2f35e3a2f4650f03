"""A development operator that serves arkd's REST and SSE API, with arkd's rules."""

from arknode.devnet.operator.faults import Faults
from arknode.devnet.operator.operator import Operator
from arknode.devnet.operator.schedule import SessionSchedule
from arknode.devnet.operator.settings import Settings

__all__ = ["Faults", "Operator", "SessionSchedule", "Settings"]
