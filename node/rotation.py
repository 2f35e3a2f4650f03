"""The commands that rotate keys and schedule payouts."""

from __future__ import annotations

from arknode.core import Core


class Rotation(Core):
    pass
