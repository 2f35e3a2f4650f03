"""The commands that leave Ark without the operator."""

from __future__ import annotations

from arknode.core import Core


class Exits(Core):
    pass
