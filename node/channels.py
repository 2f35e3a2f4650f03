"""The commands that open and close channel VTXOs."""

from __future__ import annotations

from arknode.core import Core


class Channels(Core):
    pass
