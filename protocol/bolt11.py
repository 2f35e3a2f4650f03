"""Lightning invoices (BOLT 11): reading one with its signature checked, and writing one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .embit_bridge import bech32_decode, bech32_encode, to_symbols
from .encoding import sha256
from .errors import ProtocolError
from .network import Network
from .tx import MAX_MONEY

MAX_LENGTH = 7089
"""What a QR code holds, which is also where other readers stop."""

_CURRENCIES = {"bc": "mainnet", "tb": "testnet", "tbs": "signet", "bcrt": "regtest"}
_CURRENCY_OF = {
    Network.BITCOIN: "bc",
    Network.TESTNET: "tb",
    Network.TESTNET4: "tb",
    Network.SIGNET: "tbs",
    Network.MUTINYNET: "tbs",
    Network.REGTEST: "bcrt",
}
_PREFIX = re.compile(r"ln(bcrt|bc|tbs|tb)(?:([1-9][0-9]{0,19})([munp]?))?")
_START = re.compile(r"\s*(lightning:(//)?)?", re.IGNORECASE)
_TENTHS_OF_MSAT = {"": 10**12, "m": 10**9, "u": 10**6, "n": 10**3, "p": 1}
_HASH, _ROUTE, _FEATURES, _EXPIRY, _DESCRIPTION = 1, 3, 5, 6, 13
_SECRET, _PAYEE, _DESCRIPTION_HASH, _FINAL_CLTV = 16, 19, 23, 24
_LENGTHS = {_HASH: 52, _SECRET: 52, _DESCRIPTION_HASH: 52, _PAYEE: 53}
_TIME_SYMBOLS, _SIGNATURE_SYMBOLS, _HOP_BYTES = 7, 104, 51
_MAX_NUMBER_SYMBOLS = 12
# Onion payloads of any length, the payment secret, several parts, and payment metadata.
_KNOWN_FEATURES = frozenset({8, 14, 16, 48})


class InvoiceError(ProtocolError):
    """A Lightning invoice that cannot be read, or cannot be paid from here."""

    code = "invalid_invoice"


@dataclass(frozen=True, slots=True)
class Bolt11:
    currency: str
    amount_msat: int | None
    timestamp: int
    payment_hash: bytes
    payment_secret: bytes
    description: str | None = None
    description_hash: bytes | None = None
    expiry: int = 3600
    min_final_cltv: int = 18
    features: tuple[int, ...] = (8, 14)
    routes: tuple[bytes, ...] = ()
    """Each hint as it is written: 51 bytes a hop."""
    payee: bytes = b""
    """The key that signed it. `encode` ignores this."""

    @property
    def expires_at(self) -> int:
        return self.timestamp + self.expiry

    @property
    def route_cltvs(self) -> tuple[tuple[int, ...], ...]:
        """The blocks that each hop of each hint asks for."""
        return tuple(
            tuple(
                int.from_bytes(route[end - 2 : end])
                for end in range(_HOP_BYTES, len(route) + 1, _HOP_BYTES)
            )
            for route in self.routes
        )

    @property
    def least_cltv(self) -> int:
        """The blocks that the payee and its best hint may hold a payment for."""
        return self.min_final_cltv + min(map(sum, self.route_cltvs), default=0)

    @property
    def sats(self) -> int:
        """The amount, which a swap needs, and in whole sats."""
        if self.amount_msat is None:
            message = "the invoice names no amount, and a swap needs one: ask for one that does"
            raise InvoiceError(message, "invoice_without_amount")
        if self.amount_msat % 1000:
            message = f"the invoice is for {self.amount_msat} msat, and a swap pays only whole sats"
            raise InvoiceError(message, "invoice_fraction")
        return self.amount_msat // 1000

    def check_payable(self, network: Network, now: float) -> None:
        """Raise unless it is of this network, for whole sats, and still open."""
        if self.currency != currency(network):
            message = f"the invoice is for {_CURRENCIES[self.currency]}, and this is {network}"
            raise InvoiceError(message, "wrong_network")
        if self.sats and now >= self.expires_at:
            message = f"the invoice expired {int(now - self.expires_at)} seconds ago"
            raise InvoiceError(message, "invoice_expired")


def currency(network: Network) -> str:
    return _CURRENCY_OF[network]


def bare(text: str) -> str:
    """The text without `lightning:` and the space around it."""
    return _START.sub("", text, 1).rstrip()


def is_invoice(text: str) -> bool:
    """Whether the text starts like an invoice, valid or not."""
    return bare(text)[:4].lower() in ("lnbc", "lntb")


def decode(text: str) -> Bolt11:
    """Read an invoice of any network. To pay one, call `check_payable` too."""
    try:
        prefix, symbols, bech32m = bech32_decode(bare(text), MAX_LENGTH)
    except ProtocolError as error:
        raise InvoiceError(str(error).replace("address", "invoice")) from None
    named = _PREFIX.fullmatch(prefix)
    if named is None or bech32m:
        raise InvoiceError("this is not a Lightning invoice, or its network or amount is unknown")
    if len(symbols) < _TIME_SYMBOLS + _SIGNATURE_SYMBOLS:
        raise InvoiceError("the invoice is cut short")
    data, signature = symbols[:-_SIGNATURE_SYMBOLS], _bytes(symbols[-_SIGNATURE_SYMBOLS:])
    fields: dict[int, Sequence[int]] = {}
    routes = []
    for tag, value in _fields(data[_TIME_SYMBOLS:]):
        if tag == _ROUTE:
            routes.append(_bytes(value))
        elif len(value) == _LENGTHS.get(tag, len(value)):
            # With two hashes, we could lock coins for one while the solver pays the other.
            first = fields.setdefault(tag, value)
            if first != value and tag in (_HASH, _PAYEE):
                raise InvoiceError("the invoice names two payment hashes or two payees")
    if _HASH not in fields or _SECRET not in fields:
        raise InvoiceError("the invoice lacks its payment hash or its payment secret")
    if any(not route or len(route) % _HOP_BYTES for route in routes):
        raise InvoiceError("a route hint of the invoice is cut short")
    raw = {tag: _bytes(value) for tag, value in fields.items()}
    return Bolt11(
        named[1],
        _amount(named[2], named[3]),
        _number(data[:_TIME_SYMBOLS]),
        raw[_HASH],
        raw[_SECRET],
        raw[_DESCRIPTION].decode(errors="replace") if _DESCRIPTION in raw else None,
        raw.get(_DESCRIPTION_HASH),
        _count(fields.get(_EXPIRY), 3600),
        _count(fields.get(_FINAL_CLTV), 18),
        _features(fields.get(_FEATURES, ())),
        tuple(routes),
        _signer(_digest(prefix, data), signature, raw.get(_PAYEE)),
    )


def encode(invoice: Bolt11, secret: bytes) -> str:
    """The invoice, signed by the node with this secret key."""
    from btclib_secp256k1 import recovery

    prefix = f"ln{invoice.currency}"
    if invoice.amount_msat:
        tenths = invoice.amount_msat * 10
        unit = next(unit for unit, size in _TENTHS_OF_MSAT.items() if tenths % size == 0)
        prefix += f"{tenths // _TENTHS_OF_MSAT[unit]}{unit}"
    fields = [
        (_SECRET, to_symbols(invoice.payment_secret)),
        (_HASH, to_symbols(invoice.payment_hash)),
        (_DESCRIPTION_HASH, to_symbols(invoice.description_hash))
        if invoice.description_hash
        else (_DESCRIPTION, to_symbols((invoice.description or "").encode(errors="replace"))),
    ]
    if invoice.expiry != 3600:
        fields.append((_EXPIRY, _symbols(invoice.expiry)))
    if invoice.min_final_cltv != 18:
        fields.append((_FINAL_CLTV, _symbols(invoice.min_final_cltv)))
    fields += [(_ROUTE, to_symbols(route)) for route in invoice.routes]
    fields.append((_FEATURES, _symbols(sum(1 << bit for bit in invoice.features))))
    data = _symbols(invoice.timestamp, _TIME_SYMBOLS)
    for tag, value in fields:
        if len(value) >= 1024:
            raise InvoiceError("a field of an invoice holds at most 639 bytes")
        data += [tag, *_symbols(len(value), 2), *value]
    signature, which = recovery.sign(_digest(prefix, data), secret)
    return bech32_encode(prefix, data + to_symbols(signature + bytes([which])), bech32m=False)


def _fields(symbols: Sequence[int]) -> Iterator[tuple[int, Sequence[int]]]:
    at = 0
    while at < len(symbols):
        end = at + 3 + _number(symbols[at + 1 : at + 3])
        if end > len(symbols):
            raise InvoiceError("a field of the invoice is cut short")
        yield symbols[at], symbols[at + 3 : end]
        at = end


def _amount(digits: str | None, unit: str) -> int | None:
    if digits is None:
        return None
    msat, rest = divmod(int(digits) * _TENTHS_OF_MSAT[unit], 10)
    if rest or msat > MAX_MONEY * 1000:
        raise InvoiceError("the invoice's amount is finer than a millisat, or more than exists")
    return msat


def _count(symbols: Sequence[int] | None, default: int) -> int:
    if symbols is not None and len(symbols) > _MAX_NUMBER_SYMBOLS:
        raise InvoiceError("the invoice's expiry or final delay is impossibly long")
    return default if symbols is None else _number(symbols)


def _features(symbols: Sequence[int]) -> tuple[int, ...]:
    mask = _number(symbols)
    bits = tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)
    for bit in bits:
        if bit % 2 == 0 and bit not in _KNOWN_FEATURES:
            message = f"the invoice requires Lightning feature {bit}, which is unknown here"
            raise InvoiceError(message, "invoice_feature")
    return bits


def _signer(digest: bytes, signature: bytes, named: bytes | None) -> bytes:
    """A named payee's signature must be in low-S form; one that is recovered may be either."""
    from btclib_secp256k1 import dsa, recovery

    try:
        if named is None:
            return recovery.recover(digest, signature[:64], signature[64])
        if dsa.verify(digest, named, signature[:64], compact=True):
            return named
    except ValueError:
        pass
    raise InvoiceError("the invoice's signature is wrong")


def _digest(prefix: str, data: Sequence[int]) -> bytes:
    padding = -len(data) * 5 % 8
    return sha256(prefix.encode() + (_number(data) << padding).to_bytes((len(data) * 5 + 7) // 8))


def _number(symbols: Sequence[int]) -> int:
    return int("".join(f"{symbol:05b}" for symbol in symbols) or "0", 2)


def _bytes(symbols: Sequence[int]) -> bytes:
    size, spare = divmod(len(symbols) * 5, 8)
    return (_number(symbols) >> spare).to_bytes(size)


def _symbols(number: int, width: int = 0) -> list[int]:
    count = width or (number.bit_length() + 4) // 5
    return [number >> 5 * place & 31 for place in reversed(range(count))]
