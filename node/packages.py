"""The commands that export and import VTXOs."""

from __future__ import annotations

from arknode.core import Core


class Packages(Core):
    pass
