"""Targets for what people type and paste."""

from functools import partial

from arknode.protocol import embit_bridge
from arknode.protocol.address import ArkAddress, onchain_address, onchain_script
from arknode.protocol.amounts import parse_amount
from arknode.protocol.errors import ProtocolError
from arknode.protocol.keys import generate_mnemonic, normalize_mnemonic
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.private_key import PrivateKey
from arknode.protocol.recipients import parse_recipients
from arknode.protocol.text import is_plain
from arknode.protocol.tx import MAX_MONEY
from arknode.protocol.uri import parse_destination, payment_uri
from tests.fuzz.harness import Sample, Target
from tests.fuzz.mutation import edit_base58, edit_bech32, edit_text, or_else, to_bytes
from tests.protocol.spending import CHANGE, OPERATOR, OWNER, PAYEE, outpoint

NETWORK = Network.REGTEST
ARK = ArkAddress.of(NETWORK, OPERATOR, OWNER).encode()
TAPROOT, SEGWIT, LEGACY = (
    onchain_address(script, NETWORK)
    for script in (CHANGE, PAYEE, b"\x76\xa9\x14" + bytes(20) + b"\x88\xac")
)
URI = payment_uri(ARK, SEGWIT, 10_001, "Zoë & co")
BECH32, BASE58 = or_else(edit_bech32, edit_text), or_else(edit_base58, edit_text)
MARKS = "\u0301\u0316"  # Out of their canonical order, so normalizing has to sort them.
LONG = 200_000


def text_floods():
    return [unit * LONG for unit in ("1", "z", " ", "\u200b", "\ufdfa")] + [MARKS * 60_000]


def ark_address(text):
    assert ArkAddress.decode(ArkAddress.decode(text).encode()) == ArkAddress.decode(text)


def address(text):
    script = onchain_script(text, NETWORK)
    assert onchain_address(script, NETWORK).lower() == text.strip().lower()


def destination(text):
    found = parse_destination(text, NETWORK, [OPERATOR])
    assert parse_destination(found.text, NETWORK, [OPERATOR]).script == found.script
    assert is_plain(found.label)


def amount(unit, text):
    assert 0 < parse_amount(text, unit) <= MAX_MONEY


def recipients(data):
    for row in parse_recipients(data, NETWORK, [OPERATOR]):
        assert 0 < row.amount <= MAX_MONEY and is_plain(row.label)


def addresses():
    return [
        Sample(address, LEGACY, BASE58),
        *(Sample(address, text, BECH32) for text in (TAPROOT, SEGWIT, SEGWIT.upper())),
        Sample(ark_address, ARK, BECH32),
        Sample(Outpoint, outpoint(7), edit_text),
    ]


def uris():
    texts = (URI, f"BITCOIN:?ark={ARK}&amp;message=a%20b#c", f"\u200b{ARK} ", f"bitcoin://{LEGACY}")
    wrapped = Sample(destination, ARK, BECH32, f"bitcoin:{SEGWIT}?amount=.5&ark={{}}".format)
    return [*(Sample(destination, text, edit_text) for text in texts), wrapped]


def amounts():
    texts = ("21000", "1 000 sats", "0.29 BTC", "1,000,000", "0,29 btc", "1'000.5 BTC")
    return [Sample(partial(amount, u), text, edit_text) for text in texts for u in ("sat", "btc")]


def recipient_files():
    texts = (
        f'{ARK},1000,rent\r\n{SEGWIT},2 000 sats,"a, b"\r\n{URI}\r\n',
        f"sep=;\nPayroll\n\nName;Address;Amount (BTC)\nZoë;{ARK};0,29\n",
        f"```csv\nto\tvalue\tunit\tmemo\n{LEGACY}\t5000\tsats\thello\n```\n",
    )
    writers = (to_bytes, lambda text: text.encode("utf-16", "surrogatepass"))
    return [Sample(recipients, text, edit_text, write) for text in texts for write in writers]


def recipient_floods():
    units = ("\n", ",", "a,b\n", '" ', '"', "1", "a ", "aaB", "address,amount\n")
    row = f"{ARK},1000,"
    texts = [
        *(unit * (LONG // len(unit)) for unit in units),
        f"{row}{MARKS * 60_000}\n",
        f"{row}{MARKS * 4_000}\n" * 10,
        f"{row}\n" * 2_000,
        "address," * 20_000 + "amount," * 20_000,
    ]
    return [text.encode() for text in texts]


def secrets():
    words = [generate_mnemonic(bytes(range(size))) for size in (16, 32)]
    wif = embit_bridge.base58_encode(b"\xef" + bytes(range(32)) + b"\x01")
    return [
        *(Sample(normalize_mnemonic, text, edit_text) for text in words),
        Sample(partial(PrivateKey.from_wif, network=NETWORK), wif, BASE58),
    ]


TARGETS = {
    "address": Target(addresses, ProtocolError, text_floods),
    "uri": Target(uris, ProtocolError, lambda: [*text_floods(), "bitcoin:?" + "ark=t&" * 1_300]),
    "amount": Target(amounts, ProtocolError, text_floods),
    "recipients": Target(recipient_files, ProtocolError, recipient_floods),
    "mnemonic": Target(lambda: secrets()[:2], ProtocolError, text_floods),
    "private_key": Target(lambda: secrets()[2:], ProtocolError, text_floods),
}
