"""The commands that pay on-chain addresses out of VTXOs."""

from __future__ import annotations

from arknode.core import Core


class Offboarding(Core):
    pass
