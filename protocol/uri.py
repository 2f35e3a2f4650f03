"""Where to pay: the one parser of Ark addresses, on-chain addresses and BIP21 URIs."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from .address import ArkAddress, is_ark_address, onchain_address, onchain_script
from .amounts import AmountError, format_btc, parse_amount
from .errors import AddressError
from .network import Network

MAX_LENGTH = 8_192

_URI = re.compile(r"bitcoin:(?://)?([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.IGNORECASE | re.DOTALL)
_DECIMAL = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")
_KNOWN_KEYS = ("amount", "label", "message", "ark")
# Sound addresses that are only not for us. Any other fault means that the URI is damaged.
_FOR_OTHER_WALLETS = ("wrong_operator", "bark_address", "unknown_version")
# Chat programs and web pages wrap what is copied in marks that nobody sees.
_PADDING = re.compile(r"\A[\s\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]+")


@dataclass(frozen=True, slots=True)
class Destination:
    """A checked address. `text` is its one spelling; `amount` and `label` come from a URI."""

    text: str
    script: bytes
    ark: ArkAddress | None = None
    amount: int | None = None
    label: str = ""

    @property
    def is_ark(self) -> bool:
        return self.ark is not None


def parse_destination(
    text: str, network: Network, operator_keys: Collection[bytes], *, onchain: bool = False
) -> Destination:
    """Read what can be paid on `network`, through an operator with one of these signer keys.

    Of a URI's addresses the first Ark one at our operator is taken, or else the on-chain one.
    With `onchain`, only an on-chain address will do.
    """
    if len(text) > MAX_LENGTH:
        raise AddressError("the text is too long to be an address or a payment URI")
    text = _PADDING.sub("", _PADDING.sub("", text)[::-1])[::-1]
    if not text:
        raise AddressError("the address is missing")
    if uri := _URI.fullmatch(text):
        path, fields = uri[1].rstrip("/").strip(), _fields(uri[2] or "")
        chosen = _choose(path, fields["ark"], network, operator_keys, onchain)
        label = tidy_label(next(iter(fields["label"] + fields["message"]), ""))
        return replace(chosen, amount=_amount(fields["amount"]), label=label)
    if ":" in text or text.lower().startswith(("lnbc", "lntb", "lnurl", "lno1")):
        message = "only an Ark address, an on-chain address or a bitcoin: URI can be paid"
        raise AddressError(message, "unsupported_destination")
    if is_ark_address(text) and not onchain:
        return _ark(text, network, operator_keys)
    return _onchain(text, network)


def payment_uri(
    ark: ArkAddress | str | None = None,
    onchain: str | None = None,
    amount: int | None = None,
    label: str = "",
) -> str:
    """A BIP21 URI that asks for `amount` sats at either address."""
    if not ark and not onchain:
        raise AddressError("a payment URI needs an address", "invalid_uri")
    if amount is not None and amount <= 0:
        raise AmountError(f"a payment URI cannot ask for {amount} sats")
    fields = {"amount": format_btc(amount) if amount else "", "label": label, "ark": ark}
    query = "&".join(f"{key}={quote(str(v), safe='')}" for key, v in fields.items() if v)
    return f"bitcoin:{onchain or ''}{'?' if query else ''}{query}"


def tidy_label(label: str) -> str:
    """Somebody else writes it and a terminal shows it, so control characters become spaces."""
    return " ".join("".join(c if c.isprintable() else " " for c in label).split())


def _ark(text: str, network: Network, operator_keys: Collection[bytes]) -> Destination:
    address = ArkAddress.decode(text)
    address.check_payable(network, operator_keys)
    return Destination(text.strip().lower(), address.script, address)


def _onchain(text: str, network: Network) -> Destination:
    script = onchain_script(text, network)
    return Destination(onchain_address(script, network), script)


def _choose(
    path: str, arks: list[str], network: Network, operator_keys: Collection[bytes], onchain: bool
) -> Destination:
    if is_ark_address(path):
        path, arks = "", [path, *arks]
    fallback = _onchain(path, network) if path else None
    refusals = []
    for text in [] if onchain else arks:
        try:
            return _ark(text, network, operator_keys)
        except AddressError as error:
            refusals.append(error)
    damaged = [error for error in refusals if error.code not in _FOR_OTHER_WALLETS]
    if fallback and not damaged:
        return fallback
    if refusals:
        raise (damaged or refusals)[0]
    if arks:
        raise AddressError("the URI holds no on-chain address", "not_onchain_address")
    raise AddressError("the URI holds no Ark or on-chain address", "invalid_uri")


def _fields(query: str) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {key: [] for key in _KNOWN_KEYS}
    # A link copied from a page's source keeps its escape, which would hide the next key.
    for pair in re.split("&(?:amp;)?", query, flags=re.IGNORECASE):
        name, _, value = pair.partition("=")
        name = unquote(name).strip().lower()
        key = name.removeprefix("req-")
        if key in fields:
            if value or key == "amount":
                fields[key].append(unquote(value))
        elif key != name:
            message = f"the URI requires {name!r:.40}, which this wallet does not support"
            raise AddressError(message, "unsupported_uri")
    return fields


def _amount(values: list[str]) -> int | None:
    if not values:
        return None
    if len(values) > 1:
        raise AddressError("the URI has more than one amount", "invalid_uri")
    if not _DECIMAL.fullmatch(values[0]):
        raise AmountError(f"the URI's amount {values[0]!r:.40} is not bitcoin written like 0.00021")
    return parse_amount(values[0].rstrip("."), "btc")
