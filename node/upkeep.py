"""The commands that look after a running node."""

from __future__ import annotations

from arknode.core import Core


class Upkeep(Core):
    pass
