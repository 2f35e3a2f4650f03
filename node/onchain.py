"""The commands that spend the on-chain wallet."""

from __future__ import annotations

from arknode.core import Core


class Onchain(Core):
    pass
