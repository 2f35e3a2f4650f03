"""Judging an invoice and a solver's quote. All pure."""

from __future__ import annotations

from arknode.messages.errors import FeeTooHigh, InvalidInput, Refused
from arknode.messages.lightning import Ask, Offer, QuotePay, Swap
from arknode.messages.operator import Terms
from arknode.protocol import bolt11, rfq
from arknode.protocol.bolt11 import Bolt11
from arknode.protocol.delay import DAY
from arknode.protocol.network import Network

MINUTE, HOUR = 60, 3600
TIME_TO_FUND = MINUTE
LEAST_REFUND_WAIT = 90 * MINUTE
"""With less, the solver could not be sure of its claim, and would not pay."""
LONGEST_LOCK = 17 * DAY
LONGEST_EXIT = 18 * DAY
TIME_TO_CLAIM = 30 * MINUTE
_FIRST_TIMESTAMP = 500_000_000
"""A lower locktime is a height."""


def payable(text: str, network: Network, now: float) -> Bolt11:
    """Raises `ProtocolError` or `InvalidInput`, unless a swap can pay this invoice."""
    invoice = bolt11.decode(text)
    invoice.check_payable(network, now)
    if len(text) > rfq.MAX_INVOICE_LENGTH:
        message = f"solvers take no invoice of over {rfq.MAX_INVOICE_LENGTH} characters"
        raise InvalidInput(message, "unsupported_invoice")
    if invoice.least_cltv > rfq.MAX_INVOICE_CLTV:
        message = f"the payee could hold the payment for {invoice.least_cltv} blocks, and solvers"
        raise InvalidInput(f"{message} allow {rfq.MAX_INVOICE_CLTV}", "unsupported_invoice")
    return invoice


def request_of(swap: Swap, ask: Ask, payment_hash: bytes) -> rfq.Request:
    """The same for the same stored ask. `payment_hash` is that of a receive."""
    wanted, ours = swap.request, (swap.address, swap.own.owner)
    if isinstance(wanted, QuotePay):
        return rfq.PayRequest(ask.rfq_id, wanted.invoice, *ours)
    side = "to" if wanted.payer_pays_fee else "from"
    return rfq.ReceiveRequest(ask.rfq_id, payment_hash, *ours, wanted.amount, side)


def offer_of(ask: Ask, request: rfq.Request, quote: rfq.Quote, terms: Terms, now: float) -> Offer:
    """Raises `ProtocolError` or `Refused`, unless the quote is sound. Its fee is not judged."""
    contract = rfq.quoted_contract(request, quote, terms.network, terms.signer, terms.exit_delay)
    if isinstance(request, rfq.PayRequest):
        text, invoice = request.invoice, bolt11.decode(request.invoice)
        asked, fixed, invoiced = invoice.sats, quote.to_amount, quote.to_amount
        payment_hash, locked = invoice.payment_hash, quote.from_amount
    else:
        text = bolt11.bare(quote.invoice or "").lower()
        invoice = bolt11.decode(text)
        invoice.check_payable(terms.network, now)
        fixed = quote.to_amount if request.side == "to" else quote.from_amount
        asked, invoiced = request.amount, quote.from_amount
        payment_hash, locked = request.payment_hash, quote.to_amount
    _need({quote.payment_hash, invoice.payment_hash} == {payment_hash}, "is for another hash")
    _need(fixed == asked, f"is for {fixed} sat, and not for the {asked} that were asked")
    _need(invoice.sats == invoiced, f"has an invoice for {invoice.sats} sat, and not {invoiced}")
    _need(quote.fee >= 0, "gives more than it takes")
    fits = terms.least_vtxo <= locked <= (terms.max_vtxo or locked)
    _need(fits, f"locks {locked} sat, which is outside the operator's limits for a coin")
    _need(quote.locktime >= _FIRST_TIMESTAMP, "has a height for its refund time")
    _need(quote.locktime <= now + LONGEST_LOCK, f"locks coins for over {LONGEST_LOCK // DAY} days")
    ends, tree = min(quote.valid_until, invoice.expires_at), contract.tree
    amounts = quote.from_amount, quote.to_amount
    offer = Offer(ask, *amounts, ends, contract, tree.scripts, tree.output_script, text)
    if isinstance(request, rfq.PayRequest):
        check_fundable(offer, now)
    else:
        _need(ends > now, "has expired")
        _need(quote.locktime >= ends + TIME_TO_CLAIM, "leaves too little time to claim the payment")
    return offer


def last_funding(offer: Offer) -> int:
    """The last moment at which its lockup may be sent."""
    return min(offer.expires_at - TIME_TO_FUND, offer.contract.locktime - LEAST_REFUND_WAIT)


def check_fundable(offer: Offer, now: float) -> None:
    contract = offer.contract
    if now > offer.expires_at - TIME_TO_FUND:
        message = "the invoice or its quote ends within a minute, which is too soon to pay it"
        raise Refused(message, "quote_expired")
    _need(now <= last_funding(offer), "has a refund time that is too near")
    ours, theirs = contract.refund_delay.approx_seconds, contract.claim_delay.approx_seconds
    _need(ours >= max(theirs, contract.locktime - now), "lets an exit overtake the solver's claim")
    _need(ours <= LONGEST_EXIT, f"makes an exit wait for over {LONGEST_EXIT // DAY} days")


def check_fee(offer: Offer, cap: int) -> None:
    if offer.fee > cap:
        name = offer.ask.solver.name
        raise FeeTooHigh(f"solver {name} asks a fee of {offer.fee} sat, over the cap of {cap}")


def _need(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Refused(f"the quote {otherwise}", "bad_quote")
