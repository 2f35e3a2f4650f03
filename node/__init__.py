"""An Ark client node that Python programs embed.

Names load on first use, so that a command that only reads the store starts quickly.
"""

from __future__ import annotations

import importlib
import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arknode.actors.exit_policy import ExitResolver as ExitResolver
    from arknode.actors.exit_policy import Presigned as Presigned
    from arknode.actors.exit_policy import Sweepable as Sweepable
    from arknode.actors.policy import Policy as Policy
    from arknode.events import EventStream as EventStream
    from arknode.messages.actions import Event as Event
    from arknode.messages.actions import Kind as Kind
    from arknode.messages.actions import Status as Status
    from arknode.messages.errors import AlreadyRunning as AlreadyRunning
    from arknode.messages.errors import ArknodeError as ArknodeError
    from arknode.messages.errors import FeeTooHigh as FeeTooHigh
    from arknode.messages.errors import FundsLocked as FundsLocked
    from arknode.messages.errors import InsufficientFunds as InsufficientFunds
    from arknode.messages.errors import InvalidInput as InvalidInput
    from arknode.messages.errors import KeyConflict as KeyConflict
    from arknode.messages.errors import NotFound as NotFound
    from arknode.messages.errors import NotRunning as NotRunning
    from arknode.messages.errors import OperationFailed as OperationFailed
    from arknode.messages.errors import Overloaded as Overloaded
    from arknode.messages.errors import Refused as Refused
    from arknode.messages.errors import StoreError as StoreError
    from arknode.messages.errors import Timeout as Timeout
    from arknode.messages.errors import Unreachable as Unreachable
    from arknode.messages.errors import WrongPassphrase as WrongPassphrase
    from arknode.node import Node as Node
    from arknode.operation import Operation as Operation
    from arknode.reader import Reader as Reader
    from arknode.restoring import Scan as Scan
    from arknode.storage.balance import Balance as Balance
    from arknode.views import Movement as Movement
    from arknode.views import VtxoInfo as VtxoInfo

_HOMES = {
    "actors.exit_policy": "ExitResolver Presigned Sweepable",
    "actors.policy": "Policy",
    "events": "EventStream",
    "messages.actions": "Event Kind Status",
    "messages.errors": (
        "AlreadyRunning ArknodeError FeeTooHigh FundsLocked InsufficientFunds InvalidInput "
        "KeyConflict NotFound NotRunning OperationFailed Overloaded Refused StoreError Timeout "
        "Unreachable WrongPassphrase"
    ),
    "node": "Node",
    "operation": "Operation",
    "reader": "Reader",
    "restoring": "Scan",
    "storage.balance": "Balance",
    "views": "Movement VtxoInfo",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULES)

logging.getLogger("arknode").addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'arknode' has no attribute {name!r}")
    return getattr(importlib.import_module(f"arknode.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
