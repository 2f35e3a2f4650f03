"""What the node asks the operator about an asset. It fails as the calls of `ports.Operator` do."""

from __future__ import annotations

from typing import Protocol

from arknode.messages.assets import AssetDetails


class AssetIndex(Protocol):
    def details(self, asset: str) -> AssetDetails:
        """The indexer's word, unverified."""
