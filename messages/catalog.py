"""A record can be read only once its class is defined. This defines them all."""

from __future__ import annotations

import functools
import importlib
import pkgutil

import arknode.messages


@functools.cache
def load_all() -> None:
    for module in pkgutil.iter_modules(arknode.messages.__path__):
        importlib.import_module(f"arknode.messages.{module.name}")
