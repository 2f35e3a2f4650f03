import pytest

from arknode.protocol.address import ArkAddress
from arknode.protocol.network import Network
from arknode.protocol.recipients import MAX_FILE_SIZE, RecipientsError, parse_recipients
from tests.protocol.spending import HUB, OPERATOR, OWNER, STRANGER

A, B = (str(ArkAddress.of(Network.REGTEST, OPERATOR, key)) for key in (OWNER, HUB))
FOREIGN = ArkAddress.of(Network.REGTEST, STRANGER, HUB)
CLEAN = f"address,amount,label\n{A},21000,Zoë\n{B},1250000,\n"


def read(data):
    data = data.encode() if isinstance(data, str) else data
    found = parse_recipients(data, Network.REGTEST, [OPERATOR])
    return [(each.destination.text, each.amount, each.label) for each in found]


SAVED = {
    "clean": CLEAN,
    "spreadsheet": f"\ufeffADDRESS;Amount;Label\r\n;;\r\n{A};21000;Zoë\r\n\r\n{B};1250000;\r\n",
    "no header": f"{A},21000,Zoë\n{B},1250000",
    "tabs": CLEAN.replace(",", "\t"),
    "declared": "sep=|\n" + CLEAN.replace(",", "|"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, unmarked": CLEAN.encode("utf-16-le"),
    "utf-16, big-endian": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows": CLEAN.encode("cp1252"),
    "title": "March payouts\n\n" + CLEAN,
    "pasted": f"```csv\n{CLEAN}```\n",
    "reordered": f'Memo, Amount (sats), Address\n"Zoë" , 21 000, {A.upper()}\n,"1,250,000",{B}',
    "bitcoin": f"address;amount (BTC);label\n{A};0,00021;Zoë\n{B};\uff10\uff0e0125",
    "unit column": f"address,amount,unit,label\n{A},21000,sats,Zoë\n{B},0.0125,BTC,",
    "asset column": f"address,amount,label,asset\n{A},21000,Zoë,BTC\n{B},1250000,,",
    "uris": f"bitcoin:{A}?amount=0.00021&label=Zo%C3%AB\nbitcoin:?ark={B},1250000",
    "control codes": CLEAN.replace("Zoë", "Zoë\x1b\x07"),
}


@pytest.mark.parametrize("name", SAVED)
def test_file_pays_the_same_however_it_was_saved(name):
    assert read(SAVED[name]) == [(A, 21_000, "Zoë"), (B, 1_250_000, "")]


@pytest.mark.rule("FF4")
@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (f'{B},"1,000"', "ambiguous"),
        (f"{B},1,000", "ambiguous"),
        (f"{B},1.000", "ambiguous"),
        (f"{B},1.25E+06", "exponent"),
        (f"{B},500,USD", "unit"),
        (f"{B},2,BTC", "unit"),
        (f"{B},", "amount is missing"),
        (f"{B},5000,a,b", "more cells"),
        (f'{B},5000,"open', "quotes"),
        (f'{B},5000,"a\n{A},7000,b"', "stray quote"),
        (f"{B[:-1]},5000", "typing error"),
        (f"{FOREIGN},5000", "another Ark operator"),
        (f"bitcoin:{B}?amount=1,5000", "the URI asks for"),
        (f"bitcoin:{B}?assetid={'ab' * 34}&amount=0.01", "asks for an asset"),
        ("Total,1271000", "total"),
    ],
    ids=lambda text: text[-16:],
)
def test_one_bad_row_refuses_the_file_and_is_named(row, reason):
    with pytest.raises(RecipientsError, match=f"^row 5: .*{reason}"):
        read(f"{CLEAN}\n{row}\n")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ("", "no recipients"),
        ("address,amount\n", "no recipients"),
        (f"tark1oops,5000\n{A},5000", "row 1"),
        (f"address,amount (USD)\n{A},5000", "row 1: .*no known unit"),
        (f"address,amount,amount\n{A},5000,6000", "row 1: more than one column"),
        (f"Payouts in BTC\n{A},2", "row 1 mentions BTC"),
        (f"address,amount,assetId\n{A},5000,\n{B},5000,{'ab' * 34}", "row 3: .*only bitcoin"),
        (b"PK\x03\x04", "workbook"),
        (CLEAN.encode("utf-16")[:-1], "save it as CSV in UTF-8"),
        (b" " * (MAX_FILE_SIZE + 1), "larger than"),
    ],
    ids=lambda value: value[:16],
)
def test_file_that_cannot_be_read_with_certainty_is_refused(data, reason):
    with pytest.raises(RecipientsError, match=reason):
        read(data)
