"""Asking for an asset: the official wallet's URI, and a file of recipients."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest

from .amounts import AmountError
from .asset_metadata import with_point
from .assets import MAX_ASSET_AMOUNT, parse_asset_id
from .errors import AddressError, ProtocolError
from .network import Network
from .recipients import MAX_RECIPIENTS, RecipientsError, read_table
from .text import shown
from .uri import Destination, parse_destination, take_fields

_DECIMAL = re.compile(r"([0-9]{1,40})(?:\.([0-9]{1,40}))?")
_COLUMNS = {"address", "amount", "asset"}


@dataclass(frozen=True, slots=True)
class AssetRequest:
    to: Destination
    asset: str = ""
    amount: str = ""
    """As the URI writes it, with the asset's own decimal point."""

    def units(self, decimals: int) -> int:
        whole, _, fraction = self.amount.partition(".")
        if len(fraction := fraction.rstrip("0")) > decimals:
            message = f"the URI asks for {self.amount}, and its asset has {decimals} decimals"
            raise AmountError(message)
        return parse_units(int(whole + fraction.ljust(decimals, "0")))


def parse_request(text: str, network: Network, operator_keys: Collection[bytes]) -> AssetRequest:
    """An Ark address, or a URI that does not ask for bitcoin."""
    rest, taken = take_fields(text, ("assetid", "amount", "lightning"))
    if len(taken["assetid"]) > 1 or len(taken["amount"]) > 1:
        raise AddressError("the URI has more than one assetid or amount", "invalid_uri")
    if not taken["assetid"] and (taken["amount"] or taken["lightning"]):
        message = "the URI asks for bitcoin, not for an asset: `pay` pays it"
        raise AddressError(message, "bitcoin_request")
    if not (to := parse_destination(rest, network, operator_keys)).is_ark:
        message = "an asset can only go to an Ark address at this wallet's operator"
        raise AddressError(message, "invalid_address")
    amount = next(iter(taken["amount"]), "0")
    if not _DECIMAL.fullmatch(amount):
        raise AmountError(f"the URI's amount {shown(amount)} is not a number written like 1.25")
    asset = "".join(map(parse_asset_id, taken["assetid"]))
    # The official wallet writes zero where its user has typed no amount.
    return AssetRequest(to, asset, amount if amount.strip("0.") else "")


def request_uri(address: str, asset: str, units: int = 0, decimals: int = 0) -> str:
    amount = f"&amount={with_point(units, decimals)}" if units else ""
    return f"bitcoin:?ark={address}&assetid={parse_asset_id(asset)}{amount}"


def parse_units(amount: int | str) -> int:
    """A count of an asset's smallest units. No point is taken, as only its issuer places one."""
    is_digits = isinstance(amount, str) and re.fullmatch(r"[0-9]{1,20}", amount.strip())
    units = int(amount) if is_digits else amount
    if type(units) is not int or not 0 < units <= MAX_ASSET_AMOUNT:
        wanted = "a whole number of its smallest units, from 1 to 2^64 - 1"
        raise AmountError(f"an asset's amount is {wanted}, not {shown(amount)}")
    return units


def parse_list(data: bytes) -> tuple[str, list[tuple[str, int, str]]]:
    """The asset, and each row's address, units and label. Every row must name that one asset."""
    _, table = read_table(data)
    for _, cells in table:
        while not cells[-1]:
            cells.pop()
    header = [cell.lower() for cell in table[0][1]] if table else []
    if len(set(header)) < len(header) or set(header) - {"label"} != _COLUMNS:
        raise RecipientsError("its first row must be address,amount,asset and perhaps label")
    if not 1 < len(table) <= MAX_RECIPIENTS + 1:
        raise RecipientsError(f"the file must have from 1 to {MAX_RECIPIENTS} recipients")
    assets, rows = set[str](), []
    for number, cells in table[1:]:
        try:
            if len(cells) > len(header):
                raise RecipientsError(f"it has {len(cells)} cells, and the header {len(header)}")
            row = dict(zip_longest(header, cells, fillvalue=""))
            assets.add(parse_asset_id(row["asset"]))
            if len(assets) > 1:
                raise RecipientsError("it names a second asset: give each a file of its own")
            rows.append((row["address"], parse_units(row["amount"]), row.get("label", "")))
        except ProtocolError as error:
            raise RecipientsError(f"row {number}: {error}") from error
    return assets.pop(), rows
