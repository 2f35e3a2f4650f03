"""The indexer's record of an asset."""

from __future__ import annotations

import re
from functools import partial

from arknode.actors.assets.port import AssetIndex
from arknode.adapters.arkade.extensions import Extension
from arknode.adapters.arkade.session import Session
from arknode.adapters.fields import Value
from arknode.messages.assets import AssetDetails
from arknode.messages.plain import Units
from arknode.protocol.asset_metadata import Metadata
from arknode.protocol.assets import decode_metadata, parse_asset_id
from arknode.protocol.encoding import from_hex

_MAX_METADATA_HEX = 2 * 2**16


class Client:
    def __init__(self, session: Session) -> None:
        self._session = session

    def details(self, asset: str) -> AssetDetails:
        return self._session.get(f"/v1/indexer/asset/{asset}", (), partial(_details, asset))


def _details(asset: str, reply: Value) -> AssetDetails:
    supply = reply["supply"].or_("0")
    if not re.fullmatch("[0-9]{1,40}", supply.word()):  # Further issues can take it past 64 bits.
        raise supply.wrong("a whole number")
    data = from_hex(reply["metadata"].or_("").word(_MAX_METADATA_HEX, 0), "metadata")
    control = reply["controlAsset"].or_("").word(shortest=0)
    return AssetDetails(
        asset,
        Metadata.of(decode_metadata(data) if data else ()),
        supply=Units(supply.word()),
        control_asset=control and parse_asset_id(control),
    )


EXTENSION = Extension(AssetIndex, Client, lambda terms, info: terms)
