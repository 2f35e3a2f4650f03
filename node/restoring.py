"""The commands that find a wallet's coins from its words alone."""

from __future__ import annotations

from arknode.core import Core


class Restoring(Core):
    pass
