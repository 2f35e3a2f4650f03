"""A file of recipients, as people and spreadsheets save it. One bad row refuses it all.

Columns are address, amount and an optional label, in that order unless a header names them.
Amounts are sats unless the cell, the header (`Amount (BTC)`) or a `unit` column says otherwise.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .amounts import Unit, parse_amount, unit_named
from .errors import ProtocolError
from .network import Network
from .text import SPREADSHEET, decode_text
from .uri import MAX_LENGTH, Destination, parse_destination, tidy_label

MAX_FILE_SIZE = 4 * 2**20
MAX_FILLED_CELLS = 1_000
MAX_RECIPIENTS = 10_000
MAX_LINES = 50_000
MAX_HEAD = 40_000
"""The characters within which the table must start. Telling titles from headings is slow."""

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ADDRESS_LIKE = re.compile(r"(?i:bitcoin:)\S+|[A-Za-z0-9]{26,}")
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,_' ]*\d ?[A-Za-z]*")
_AMOUNT_HEADING = re.compile("amount|value|sat|btc", re.IGNORECASE)
_CODE_FENCE = re.compile(r"```\w*")
_TOTAL = re.compile(r"(grand |sub)?total:?|sum:?", re.IGNORECASE)
_CURRENCY = re.compile(r"[mu]?btc|bits|usd|eur|gbp|chf|jpy|cad|aud|[$€£¥]", re.IGNORECASE)
_LABELS = {"label", "memo", "note", "notes", "description", "comment", "reference"}


class RecipientsError(ProtocolError):
    code = "invalid_recipients"


@dataclass(frozen=True, slots=True)
class Recipient:
    row: int  # As a spreadsheet numbers it, from 1.
    destination: Destination
    amount: int
    label: str = ""


@dataclass(frozen=True, slots=True)
class _Layout:
    address: int
    amount: int
    label: int | None
    width: int
    unit: Unit | None = None
    unit_column: int | None = None
    asset_columns: tuple[int, ...] = ()


def parse_recipients(
    data: bytes, network: Network, operator_keys: Collection[bytes]
) -> tuple[Recipient, ...]:
    delimiter, rows = read_table(data)
    layout, first = _find_table(rows)
    if len(rows) - first > MAX_RECIPIENTS:
        raise RecipientsError(f"the file has more than {MAX_RECIPIENTS} recipients: split it")
    recipients = []
    for number, cells in rows[first:]:
        with _naming_row(number):
            _check_shape(cells, layout, delimiter)
            destination = parse_destination(_cell(cells, layout.address), network, operator_keys)
            amount = _amount(cells, layout, destination)
        label = _label(_cell(cells, layout.label)) or destination.label
        recipients.append(Recipient(number, destination, amount, label))
    if not recipients:
        raise RecipientsError("the file has no recipients; write one 'address,amount' on each row")
    return tuple(recipients)


def read_table(data: bytes) -> tuple[str, list[tuple[int, list[str]]]]:
    """The delimiter, and each row that is not blank, with its number."""
    text = text_of(data)
    if len(text) > MAX_HEAD and not re.search("[A-Za-z0-9]{26}", text[:MAX_HEAD]):
        raise RecipientsError(f"the file has no address in its first {MAX_HEAD} characters")
    delimiter = _find_delimiter(text[: MAX_HEAD + MAX_LENGTH])
    return delimiter, [row for row in _rows(text, delimiter) if not _is_blank(row[1])]


@contextmanager
def _naming_row(number: int) -> Iterator[None]:
    try:
        yield
    except ProtocolError as error:
        raise RecipientsError(f"row {number}: {error}") from error


def text_of(data: bytes) -> str:
    if len(data) > MAX_FILE_SIZE:
        raise RecipientsError(f"the file is larger than {MAX_FILE_SIZE // 2**20} MiB")
    if data.startswith(_WORKBOOKS):
        raise RecipientsError("the file is a workbook or an archive; save it as CSV")
    try:
        return decode_text(data, SPREADSHEET).lstrip("\ufeff").rstrip("\x1a")
    except UnicodeDecodeError:
        raise RecipientsError("the file's text cannot be read; save it as CSV in UTF-8") from None


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    text = text.rstrip(f"{delimiter}\r\n")  # A spreadsheet may save all its million empty rows.
    if max(text.count("\n"), text.count("\r")) >= MAX_LINES:
        raise RecipientsError(f"the file has more than {MAX_LINES} lines: split it")
    # Closing quotes may be padded too, which a strict reader would refuse.
    text = re.sub(rf'" +(?={re.escape(delimiter)}|\r|\n|\Z)', '"', text)
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            _check_size(number, cells)
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        raise RecipientsError(f"row {number + 1}: check its quotes ({error})") from None


def _check_size(number: int, cells: list[str]) -> None:
    """Matching a number, and matching headings to columns, both take quadratic time."""
    if max(map(len, cells), default=0) > MAX_LENGTH:
        raise RecipientsError(f"row {number}: a cell is longer than {MAX_LENGTH} characters")
    if _is_too_wide(cells):
        raise RecipientsError(f"row {number}: it has more than {MAX_FILLED_CELLS} cells")


def _is_too_wide(cells: list[str]) -> bool:
    return len(cells) - cells.count("") > MAX_FILLED_CELLS


def _is_blank(cells: list[str]) -> bool:
    return not any(cells) or bool(_CODE_FENCE.fullmatch("".join(cells)))


def _find_delimiter(text: str) -> str:
    """The one declared, else the first to set an address or its heading apart from other cells."""
    if declared := re.match(r'\s*"?sep=([,;\t|])', text, re.IGNORECASE):
        return declared[1]
    for line in text.splitlines():
        for delimiter in ";\t|,":
            cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
            if len(cells) > 1 and (_is_header(cells) or any(map(_is_address, cells))):
                return delimiter
    return ","


def _is_address(cell: str) -> bool:
    return bool(_ADDRESS_LIKE.fullmatch(cell)) and not re.search("[,;|]", cell)


def _words(heading: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading)
    return set(re.findall(r"[^\W_]+|[$€£¥]", spaced.lower()))


def _columns(cells: list[str], *preferences: set[str]) -> list[int]:
    """The columns whose heading has a word of the first set that any heading has a word of."""
    for names in preferences:
        if found := [i for i, cell in enumerate(cells) if cell and _words(cell) & names]:
            return found
    return []


def _address_and_amount(cells: list[str]) -> tuple[list[int], list[int]]:
    return (
        _columns(cells, {"address"}, {"destination", "to"}, {"recipient", "payee"}),
        _columns(cells, {"amount"}, {"value", "sat", "sats", "satoshis", "btc"}),
    )


def _is_header(cells: list[str]) -> bool:
    if _is_too_wide(cells) or not _AMOUNT_HEADING.search("\n".join(cells)):
        return False  # Cheaply, as this is asked of every line of a file that has no table.
    addresses, amounts = _address_and_amount(cells)
    separate = bool(set(addresses) - set(amounts)) and bool(set(amounts) - set(addresses))
    return separate and not any(map(_ADDRESS_LIKE.search, cells))


def _header_layout(cells: list[str]) -> _Layout:
    addresses, amounts = _address_and_amount(cells)
    amounts = [i for i in amounts if i not in addresses]
    if len(addresses) > 1 or len(amounts) > 1:
        raise RecipientsError("more than one column could be the address or the amount")
    heading = cells[amounts[0]]
    units = {unit_named(word) for word in _words(heading) - {"amount", "value", "in"}}
    if None in units or len(units) > 1:
        raise RecipientsError(f"{heading!r} is no known unit; write 'amount (sats)' or '(BTC)'")
    taken = {*addresses, *amounts}
    others = ["" if i in taken else cell for i, cell in enumerate(cells)]
    label = next(iter(_columns(others, {"label"}, _LABELS, {"name"})), None)
    unit_column = next(iter(_columns(others, {"unit", "units", "currency"})), None)
    width = max(i for i, cell in enumerate(cells) if cell) + 1
    assets = tuple(_columns(others, {"asset", "assets", "assetid"}))
    unit = next(iter(units), None)
    return _Layout(addresses[0], amounts[0], label, width, unit, unit_column, assets)


def _find_table(rows: list[tuple[int, list[str]]]) -> tuple[_Layout, int]:
    """The layout, and the index of the first recipient. What precedes that is a title."""
    start = next((i for i, (_, r) in enumerate(rows) if any(map(_ADDRESS_LIKE.search, r))), None)
    header = max((i for i, (_, r) in enumerate(rows[:start]) if _is_header(r)), default=None)
    if header is not None:
        with _naming_row(rows[header][0]):
            layout = _header_layout(rows[header][1])
        titles, first = rows[:header], header + 1
    else:
        # With no header to mark the start, a row with a mistyped address must not pass as a title.
        first = next((i for i, (_, r) in enumerate(rows[:start]) if not _is_title(r)), start or 0)
        indent = (
            next(i for i, cell in enumerate(rows[start][1]) if cell) if start is not None else 0
        )
        titles, layout = rows[:first], _Layout(indent, indent + 1, indent + 2, indent + 3)
    for number, cells in titles:
        if layout.unit is None and layout.unit_column is None and _columns(cells, {"btc"}):
            raise RecipientsError(
                f"row {number} mentions BTC, but the amounts have no unit; "
                "head their column 'amount (BTC)' or 'amount (sats)'"
            )
    return layout, first


def _is_title(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(filled) == 1 and not _NUMBER_LIKE.fullmatch(filled[0])


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _label(cell: str) -> str:
    """Normalizing takes quadratic time, and no payment takes so long a label anyway."""
    return tidy_label(unicodedata.normalize("NFC", cell) if len(cell) < 512 else cell)


def _check_shape(cells: list[str], layout: _Layout, delimiter: str) -> None:
    if any("\n" in cell and _ADDRESS_LIKE.search(cell) for cell in cells):
        raise RecipientsError("a stray quote joins it to the next recipient")
    if _TOTAL.fullmatch(_cell(cells, layout.address)):
        raise RecipientsError("it is a total, not a recipient; delete the row")
    for asset in filter(None, (_cell(cells, column) for column in layout.asset_columns)):
        if unit_named(asset) is None and asset.lower() != "bitcoin":
            message = f"it asks for the asset {asset!r:.30}; only bitcoin can be sent"
            raise RecipientsError(f"{message} from this list: see `assets send`")
    amount, following = _cell(cells, layout.amount), _cell(cells, layout.amount + 1)
    repeats_header = layout.unit is not None and unit_named(following) == layout.unit
    if _CURRENCY.fullmatch(following) and layout.unit_column is None and not repeats_header:
        raise RecipientsError(
            f"{following!r} may be the amount's unit; write sats, or '0.00021 BTC' in one cell"
        )
    if delimiter == "," and _may_be_one_number(f"{amount},{following}", layout.unit):
        raise RecipientsError(
            f"'{amount},{following}' is ambiguous, as it may be one amount or two cells; "
            "write the amount without a comma, and with its unit"
        )
    if any(cells[layout.width :]):
        raise RecipientsError(
            f"it has more cells than the table has columns; quote any cell holding {delimiter!r}"
        )


def _may_be_one_number(text: str, unit: Unit | None) -> bool:
    grouped = r"\d{1,3},\d{3}(\.\d+)?( ?sat\w*| ?btc)?"
    decimal = r"\d+,\d+( ?btc)?" if unit == "btc" else r"\d+,\d+ ?btc"
    return bool(re.fullmatch(f"{grouped}|{decimal}", text, re.IGNORECASE))


def _amount(cells: list[str], layout: _Layout, destination: Destination) -> int:
    text, unit = _cell(cells, layout.amount), layout.unit
    if not text:
        if destination.amount is None:
            raise RecipientsError("the amount is missing")
        return destination.amount
    if named := _cell(cells, layout.unit_column):
        unit = unit_named(named)
        if unit is None or layout.unit not in (None, unit):
            raise RecipientsError(f"unit {named!r} is unknown or differs from the header's")
    amount = parse_amount(text, unit or "sat")
    if destination.amount not in (None, amount):
        raise RecipientsError(f"the URI asks for {destination.amount} sats, the row for {amount}")
    return amount
