"""What only some operators serve: a module for each flow's own port, exporting `EXTENSION`."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arknode.adapters.arkade.session import Session
    from arknode.adapters.fields import Value
    from arknode.messages.operator import Terms


@dataclass(frozen=True, slots=True)
class Extension:
    port: type
    client: Callable[[Session], object]
    with_offer: Callable[[Terms, Value], Terms]
    """Adds what the operator's `info` advertises of it."""


@functools.cache
def known() -> tuple[Extension, ...]:
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    return tuple(importlib.import_module(module.name).EXTENSION for module in modules)
