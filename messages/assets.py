"""Sending and burning assets, and what is known of each."""

from __future__ import annotations

from dataclasses import dataclass, replace

from arknode.messages.actions import Kind, Payment
from arknode.messages.codec import Record, record
from arknode.messages.coins import Assets
from arknode.messages.errands import Query
from arknode.messages.plain import Units
from arknode.messages.runtime import Lane
from arknode.messages.wallet import Request
from arknode.protocol.asset_metadata import Metadata

ASSETS = "ark.assets"


@dataclass(frozen=True, slots=True)
class AssetPayment:
    to: Payment
    """Its amount is zero: the sats that carry the asset go by the operator's terms."""
    asset: str
    units: int | None
    """None is all that the wallet can spend."""


@record("ark.assets.send")
class SendAssets(Request):
    KIND, PLANNER = Kind.SEND, ASSETS

    payments: tuple[AssetPayment, ...]

    def canonical(self) -> Request:
        bare = (replace(each, to=each.to.bare()) for each in self.payments)
        return SendAssets(tuple(sorted(bare, key=lambda it: (it.to.script, it.asset, it.units))))


@record("ark.assets.burn")
class Burn(Request):
    KIND, PLANNER = Kind.BURN, ASSETS

    asset: str
    units: int | None
    """None is all that the wallet can spend."""


@record("ark.assets.holding")
class Holding(Record):
    """What one coin adds to the assets' balances."""

    assets: Assets
    bucket: str


@record("ark.assets.arrived")
class AssetsArrived(Record):
    assets: tuple[str, ...]


@record("ark.assets.look_up")
class LookUpAsset(Query):
    """Answered with `AssetDetails`."""

    LANE = Lane.SERVICE

    asset: str


@record("ark.assets.details")
class AssetDetails(Record):
    """Sent to the actor, it is stored if the wallet holds that asset."""

    asset: str
    metadata: Metadata | None = None
    """None until it has been looked up."""
    verified: bool = False
    """It is from the transaction that the id names, and not just the operator's word."""
    supply: Units | None = None
    control_asset: str = ""
