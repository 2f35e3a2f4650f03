"""Where to pay: the one parser of Ark addresses, on-chain addresses and BIP321 URIs."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote

from . import note
from .address import ArkAddress, is_ark_address, onchain_address, onchain_script
from .amounts import AmountError, format_btc, parse_amount
from .bolt11 import bare
from .errors import AddressError
from .network import Network
from .text import replace_controls, shown

MAX_LENGTH = 8_192

_URI = re.compile(r"bitcoin:(?://)?([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.IGNORECASE | re.DOTALL)
_DECIMAL = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")
# A link copied from a page's source keeps its escape, which would hide the next key.
_SEPARATOR = re.compile("&(?:amp;)*", re.IGNORECASE)
_SEGWIT_KEYS = ("bc", "tb", "bcrt")
_UNDERSTOOD_KEYS = ("amount", "label", "message", "ark", *_SEGWIT_KEYS)
_SINGLE_KEYS = ("amount", "label", "message", "pop")
_OTHER_METHODS = {
    "lightning": "a Lightning invoice",
    "lno": "a Lightning offer",
    "sp": "a silent payment address",
    "pay": "a BIP351 private payment address",
    "r": "a BIP70 payment request",
}
# Sound addresses that are only not for us. Any other fault means that the URI is damaged.
FOR_OTHER_WALLETS = ("wrong_operator", "bark_address", "unknown_version")
# Chat programs and web pages wrap what is copied in marks that nobody sees.
_PADDING = re.compile(r"\A[\s\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]+")

_Fields = defaultdict[str, list[str]]


@dataclass(frozen=True, slots=True)
class Destination:
    """A checked address. `text` is its one spelling; `amount` and `label` come from a URI."""

    text: str
    script: bytes
    ark: ArkAddress | None = None
    amount: int | None = None
    label: str = ""
    fallback: "Destination | None" = field(default=None, compare=False)
    """The on-chain address that a URI offers beside this Ark one."""

    @property
    def is_ark(self) -> bool:
        return self.ark is not None


@dataclass(frozen=True, slots=True)
class LightningWay:
    """An invoice, a Lightning address or an LNURL, unchecked; and what its URI says besides."""

    text: str
    amount: int | None = None
    label: str = ""
    is_alone: bool = True


def lightning_way(text: str) -> LightningWay | None:
    """None if the text offers none. Raises if all that it offers is BOLT 12."""
    if len(text) > MAX_LENGTH:
        return None
    if uri := _URI.fullmatch(text := _unpadded(text)):
        fields = _fields(uri[2] or "", also=["lightning"])
        others = uri[1].strip("/ ") or any(fields[key] for key in ("ark", *_SEGWIT_KEYS))
        if fields["lightning"]:
            amount = _amount(fields["amount"])
            return LightningWay(bare(fields["lightning"][0]), amount, _label(fields), not others)
        text = "" if others else next(iter(fields["lno"]), "")
    if bare(text).lower().startswith("lno1"):
        message = "that is a Lightning offer (BOLT 12), which no solver pays: ask for an invoice"
        raise AddressError(message, "unsupported_destination")
    is_known = "@" in text or text.lower().startswith(("lightning:", "lnbc", "lntb", "lnurl"))
    return LightningWay(bare(text)) if is_known else None


def parse_destination(
    text: str, network: Network, operator_keys: Collection[bytes], *, onchain: bool = False
) -> Destination:
    """Read what can be paid on `network`, through an operator with one of these signer keys.

    Of a URI's addresses the first Ark one at our operator is taken, or else the first on chain.
    With `onchain`, only an on-chain address will do.
    """
    if len(text) > MAX_LENGTH:
        raise AddressError("the text is too long to be an address or a payment URI")
    text = _unpadded(text)
    if not text:
        raise AddressError("the address is missing")
    if text.rpartition("://")[2].startswith(note.PREFIX):
        raise AddressError(
            "that is a note, which cannot be paid: redeem it", "unsupported_destination"
        )
    if uri := _URI.fullmatch(text):
        path, fields = uri[1].rstrip("/").strip(), _fields(uri[2] or "")
        chosen = _choose(path, fields, network, operator_keys, onchain)
        return replace(chosen, amount=_amount(fields["amount"]), label=_label(fields))
    if ":" in text or text.lower().startswith(("lnbc", "lntb", "lnurl", "lno1")):
        message = "only an Ark address, an on-chain address or a bitcoin: URI can be paid"
        raise AddressError(
            f"{message} here; `pay` takes Lightning, one payee at a time", "unsupported_destination"
        )
    if is_ark_address(text) and not onchain:
        return _ark(text, network, operator_keys)
    return _onchain(text, network)


def take_fields(text: str, keys: Collection[str]) -> tuple[str, _Fields]:
    """The text without these keys of a URI, and their values, for a caller that reads them."""
    taken: _Fields = defaultdict(list)
    if len(text) > MAX_LENGTH or not (uri := _URI.fullmatch(_unpadded(text))):
        return text, taken
    rest = []
    for pair in _SEPARATOR.split(uri[2] or ""):
        name, _, value = pair.partition("=")
        if (key := _unpadded(unquote(name)).lower().removeprefix("req-")) in keys:
            taken[key].append(unquote(value))
        else:
            rest.append(pair)
    return f"bitcoin:{uri[1]}?{'&'.join(rest)}", taken


def payment_uri(
    ark: ArkAddress | str | None = None,
    onchain: str | None = None,
    amount: int | None = None,
    label: str = "",
    lightning: str = "",
) -> str:
    """A BIP321 URI that asks for `amount` sats at either address."""
    if not ark and not onchain:
        raise AddressError("a payment URI needs an address", "invalid_uri")
    if amount is not None and amount <= 0:
        raise AmountError(f"a payment URI cannot ask for {shown(amount)} sats")
    fields = {"amount": format_btc(amount) if amount else "", "label": label, "ark": ark}
    fields["lightning"] = lightning
    query = "&".join(f"{key}={quote(str(v), safe='')}" for key, v in fields.items() if v)
    return f"bitcoin:{onchain or ''}{'?' if query else ''}{query}"


def tidy_label(label: str) -> str:
    """Somebody else writes it and a terminal shows it, so control characters become spaces."""
    return " ".join(replace_controls(label, lambda control: " ").split())


def _label(fields: _Fields) -> str:
    return tidy_label(next(iter(fields["label"] + fields["message"]), ""))


def _ark(text: str, network: Network, operator_keys: Collection[bytes]) -> Destination:
    address = ArkAddress.decode(text)
    address.check_payable(network, operator_keys)
    return Destination(text.strip().lower(), address.script, address)


def _onchain(text: str, network: Network) -> Destination:
    script = onchain_script(text, network)
    return Destination(onchain_address(script, network), script)


def _choose(
    path: str, fields: _Fields, network: Network, operator_keys: Collection[bytes], onchain: bool
) -> Destination:
    arks = fields["ark"]
    if is_ark_address(path):
        path, arks = "", [path, *arks]
    on_chain = [_onchain(path, network)] if path else []
    on_chain += [_segwit(key, text, network) for key in _SEGWIT_KEYS for text in fields[key]]
    refusals = []
    for text in [] if onchain else arks:
        try:
            return replace(_ark(text, network, operator_keys), fallback=next(iter(on_chain), None))
        except AddressError as error:
            refusals.append(error)
    damaged = [error for error in refusals if error.code not in FOR_OTHER_WALLETS]
    if on_chain and not damaged:
        return on_chain[0]
    others = " and ".join(name for key, name in _OTHER_METHODS.items() if fields[key])
    also = f"; it offers {others}, which this wallet cannot pay" if others else ""
    if refusals:
        first = (damaged or refusals)[0]
        raise AddressError(f"{first}{also}", first.code) from first
    if arks:
        raise AddressError(f"the URI holds no on-chain address{also}", "not_onchain_address")
    raise AddressError(f"the URI holds no Ark or on-chain address{also}", "invalid_uri")


def _segwit(key: str, text: str, network: Network) -> Destination:
    if not text.strip().lower().startswith(f"{key}1"):
        message = f"the URI's {key}= must hold a segwit address that starts with {key}1"
        raise AddressError(message, "invalid_uri")
    return _onchain(text, network)


def _fields(query: str, also: Collection[str] = ()) -> _Fields:
    """The values of each key that is not empty. Whatever forbids paying is refused here."""
    fields: _Fields = defaultdict(list)
    seen = set()
    for pair in _SEPARATOR.split(query):
        name, _, value = pair.partition("=")
        name = _unpadded(unquote(name)).lower()
        key = name.removeprefix("req-")
        if key.startswith("asset"):
            message = "the URI asks for an asset, not for bitcoin: `assets send` pays an assetid"
            raise AddressError(message, "asset_request")
        if key in seen and key in _SINGLE_KEYS:
            raise AddressError(f"the URI has more than one {key}", "invalid_uri")
        seen.add(key)
        if key != name and key not in (*_UNDERSTOOD_KEYS, *also):
            wanted = "a proof of payment (req-pop)" if key == "pop" else f"{name!r:.40}"
            message = f"the URI requires {wanted}, which this wallet does not support"
            raise AddressError(message, "unsupported_uri")
        if value or key == "amount":
            fields[key].append(unquote(value))
    return fields


def _unpadded(text: str) -> str:
    return _PADDING.sub("", _PADDING.sub("", text)[::-1])[::-1]


def _amount(values: list[str]) -> int | None:
    if not values:
        return None
    if not _DECIMAL.fullmatch(values[0]):
        raise AmountError(f"the URI's amount {values[0]!r:.40} is not bitcoin written like 0.00021")
    return parse_amount(values[0].rstrip("."), "btc")
