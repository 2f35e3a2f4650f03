"""Asking a solver for a swap: the messages of RFQ version 1, and the contract that a quote means.

There is no message to accept a quote. Funding its lockup, or paying its invoice, does that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar

from .address import ArkAddress
from .delay import Delay
from .errors import DecodeError, VerificationError
from .json_fields import Fields, Json
from .network import Network
from .vhtlc import Contract, emulator_keys, receive_refund_delay

PAY = "arkade:BTC->lightning:BTC"
RECEIVE = "lightning:BTC->arkade:BTC"
MAX_INVOICE_LENGTH = 2048
MAX_INVOICE_CLTV = 288
"""Solvers refuse a longer invoice, and one whose payee may hold the payment for more blocks."""

_ENVELOPE = ("v", "type", "rfq_id")
_DETAILS = ("error_code", "field", "actual", "limit")


class State(StrEnum):
    """What a solver says of a swap. None of them says where our coins are."""

    QUOTED = "quoted"
    FUNDED = "funded"
    FILLING = "filling"
    FILLED = "filled"
    SETTLED = "settled"
    REFUNDED = "refunded"
    REFUSED = "refused"
    EXPIRED = "expired"
    STUCK = "stuck"


@dataclass(frozen=True, slots=True)
class PayRequest:
    pair: ClassVar[str] = PAY
    rfq_id: str
    invoice: str
    address: str
    """Where a refund goes."""
    key: bytes

    def to_json(self) -> dict[str, Any]:
        profile = {
            "invoice": self.invoice,
            "refund_address": self.address,
            "client_refund_pubkey": self.key.hex(),
        }
        return _message("rfq_request", self.rfq_id, pair=PAY, amount_side="to", profile=profile)


@dataclass(frozen=True, slots=True)
class ReceiveRequest:
    pair: ClassVar[str] = RECEIVE
    rfq_id: str
    payment_hash: bytes
    address: str
    """Where a pushed claim goes."""
    key: bytes
    amount: int
    side: str = "to"
    """`to` fixes what we get, and `from` what the invoice asks."""

    def to_json(self) -> dict[str, Any]:
        profile = {
            "payment_hash": self.payment_hash.hex(),
            "payout_address": self.address,
            "payout_pubkey": self.key.hex(),
        }
        terms = {"pair": RECEIVE, "amount_side": self.side, "amount": self.amount}
        return _message("rfq_request", self.rfq_id, **terms, profile=profile)


@dataclass(frozen=True, slots=True)
class StatusRequest:
    rfq_id: str

    def to_json(self) -> dict[str, Any]:
        return _message("rfq_status_request", self.rfq_id)


@dataclass(frozen=True, slots=True)
class Quote:
    rfq_id: str
    pair: str
    from_amount: int
    to_amount: int
    solver_key: bytes
    valid_until: int
    locktime: int
    payment_hash: bytes
    lockup_address: str
    solver_script: bytes
    """Where the solver is paid, or refunded."""
    refund_delay: int | None = None
    """Of a pay: the delay of our exit leaf. Early solvers name none, and mean the usual one."""
    invoice: str | None = None
    """Of a receive."""

    @property
    def fee(self) -> int:
        return self.from_amount - self.to_amount

    def to_json(self) -> dict[str, Any]:
        profile = {
            "payment_hash": self.payment_hash.hex(),
            "lockup_address": self.lockup_address,
            _script_field(self.pair): self.solver_script.hex(),
            "refund_without_receiver_delay": self.refund_delay,
            "invoice": self.invoice,
        }
        return _message(
            "rfq_quote",
            self.rfq_id,
            pair=self.pair,
            from_amount=self.from_amount,
            to_amount=self.to_amount,
            solver_pubkey=self.solver_key.hex(),
            valid_until=self.valid_until,
            refund_locktime=self.locktime,
            profile={name: value for name, value in profile.items() if value is not None},
        )


@dataclass(frozen=True, slots=True)
class Refusal:
    rfq_id: str
    reason: str
    details: tuple[tuple[str, str], ...] = ()

    def to_json(self) -> dict[str, Any]:
        return _message("rfq_refusal", self.rfq_id, reason=self.reason, **dict(self.details))

    def __str__(self) -> str:
        details = ", ".join(f"{name} {value}" for name, value in self.details)
        return f"{self.reason} ({details})" if details else self.reason


@dataclass(frozen=True, slots=True)
class Status:
    rfq_id: str
    state: str
    """One of `State`, or a newer one."""
    updated_at: int
    preimage: bytes | None = None
    failure_reason: str = ""
    refund_txid: str = ""
    claim_txid: str = ""

    def to_json(self) -> dict[str, Any]:
        profile = {
            "failure_reason": self.failure_reason or None,
            "refund_txid": self.refund_txid or None,
            "claim_txid": self.claim_txid or None,
        }
        if self.preimage is not None:
            profile["preimage"] = self.preimage.hex()
        return _message(
            "rfq_status", self.rfq_id, state=self.state, updated_at=self.updated_at, profile=profile
        )


Request = PayRequest | ReceiveRequest
Reply = Quote | Refusal | Status


def read_request(message: Json) -> Request | StatusRequest:
    """As a solver reads it: an unknown field is an error."""
    fields = _versioned(message, "the request")
    rfq_id, kind = fields.hex("rfq_id").hex(), fields.text("type")
    if kind == "rfq_status_request":
        fields.only(*_ENVELOPE)
        return StatusRequest(rfq_id)
    fields.only(*_ENVELOPE, "pair", "amount_side", "amount", "profile")
    pair, side, profile = fields.text("pair"), fields.text("amount_side"), fields.part("profile")
    if pair not in (PAY, RECEIVE):
        raise DecodeError("the request is not for a Lightning swap", "unsupported_pair")
    if kind != "rfq_request" or side not in (("to",) if pair == PAY else ("to", "from")):
        raise DecodeError("the request's type or amount_side is not one that its pair allows")
    if pair == PAY:
        profile.only("invoice", "refund_address", "client_refund_pubkey")
        invoice, key = profile.text("invoice"), profile.key("client_refund_pubkey")
        return PayRequest(rfq_id, invoice, profile.text("refund_address"), key)
    profile.only("payment_hash", "payout_address", "payout_pubkey", "claim_packet")
    address, key = profile.text("payout_address"), profile.key("payout_pubkey")
    amount = fields.number("amount")
    return ReceiveRequest(rfq_id, profile.hex("payment_hash"), address, key, amount, side)


def read_reply(message: Json) -> Reply:
    """As a client reads it: an unknown field is ignored."""
    fields = _versioned(message, "the solver's reply")
    kind = fields.text("type")
    if kind == "rfq_refusal":
        details = tuple((name, said) for name in _DETAILS if (said := fields.remark(name)))
        return Refusal(fields.remark("rfq_id"), fields.remark("reason") or "declined", details)
    rfq_id, profile = fields.hex("rfq_id").hex(), fields.part("profile")
    if kind == "rfq_status":
        return Status(
            rfq_id,
            fields.text("state", 40),
            fields.number("updated_at", 0),
            profile.hex("preimage") if profile.has("preimage") else None,
            *map(profile.remark, ("failure_reason", "refund_txid", "claim_txid")),
        )
    if kind != "rfq_quote":
        raise DecodeError("the solver's reply is not a quote, a status or a refusal")
    pair, delay = fields.text("pair", 200), "refund_without_receiver_delay"
    return Quote(
        rfq_id,
        pair,
        fields.number("from_amount"),
        fields.number("to_amount"),
        fields.key("solver_pubkey"),
        fields.number("valid_until"),
        fields.number("refund_locktime"),
        profile.hex("payment_hash"),
        profile.text("lockup_address"),
        profile.hex(_script_field(pair), 34),
        profile.number(delay) if pair == PAY and profile.has(delay) else None,
        profile.text("invoice") if pair == RECEIVE else None,
    )


def contract_of(
    request: Request,
    quote: Quote,
    operator: bytes,
    exit_delay: Delay,
    emulator: bytes,
    leaves: int = 9,
) -> Contract:
    """The contract that these terms mean, whatever address the quote names."""
    ours = request.key, ArkAddress.decode(request.address).script
    theirs = quote.solver_key, quote.solver_script
    sender, receiver = (ours, theirs) if request.pair == PAY else (theirs, ours)
    named = quote.refund_delay
    return Contract(
        sender[0],
        receiver[0],
        operator,
        emulator,
        quote.payment_hash,
        quote.locktime,
        exit_delay,
        receive_refund_delay(exit_delay) if named is None else Delay.from_api(named),
        sender[1],
        receiver[1],
        leaves,
    )


def quoted_contract(
    request: Request,
    quote: Quote,
    network: Network,
    operator: bytes,
    exit_delay: Delay,
    emulators: Sequence[bytes] = (),
) -> Contract:
    """The contract at the quote's address. Raises unless we derive that address ourselves.

    The caller still judges the quote's hash, amounts and times.
    """
    if (quote.rfq_id, quote.pair) != (request.rfq_id, request.pair):
        raise VerificationError("the solver's quote answers another request", "wrong_quote")
    if not (emulators := emulators or emulator_keys(network)):
        raise VerificationError(f"no emulator is known for swaps on {network}", "no_emulator")
    for emulator in emulators:
        for leaves in (9, 8):
            contract = contract_of(request, quote, operator, exit_delay, emulator, leaves)
            if contract.address(network) == quote.lockup_address:
                return contract
    message = "the solver's lockup address is not the one that its terms give with this operator"
    raise VerificationError(message, "wrong_lockup")


def _message(kind: str, rfq_id: str, /, **fields: Any) -> dict[str, Any]:
    return {"v": 1, "type": kind, "rfq_id": rfq_id, **fields}


def _versioned(message: Json, what: str) -> Fields:
    fields = Fields.of(message, what)
    if fields.number("v") != 1:
        raise DecodeError(f"{what} is not of version 1 of the swap protocol")
    return fields


def _script_field(pair: str) -> str:
    return "receiver_pk_script" if pair == PAY else "solver_refund_pk_script"
