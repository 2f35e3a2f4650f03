"""Pricing a request, and choosing its times as the public solver does."""

from __future__ import annotations

from dataclasses import dataclass, replace

from arknode.devnet.lightning.network import Lightning
from arknode.devnet.lightning.settings import Faults, Terms
from arknode.devnet.lightning.wallet import Wallet
from arknode.protocol import bolt11, rfq, schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.delay import SECONDS_PER_BLOCK, Delay
from arknode.protocol.encoding import sha256
from arknode.protocol.errors import ProtocolError
from arknode.protocol.rfq import PayRequest, Quote, ReceiveRequest
from arknode.protocol.vhtlc import DEVNET_EMULATOR_SECRET, Contract, receive_refund_delay

_MINUTE, _HOUR, _YEAR = 60, 3_600, 365 * 86_400
_ROUTE_BLOCKS = 432
_GREED = 100


class Unquotable(ProtocolError):
    """Its code is the reason of the refusal."""


@dataclass(frozen=True, slots=True)
class Quoter:
    wallet: Wallet
    lightning: Lightning
    secret: bytes
    terms: Terms
    faults: Faults

    def quote(self, request: rfq.Request) -> tuple[Quote, Contract]:
        wallet, now = self.wallet, int(self.lightning.now())
        wallet.read_terms()
        ArkAddress.parse(request.address, wallet.network, wallet.operator)
        if isinstance(request, PayRequest):
            quote = self._pay(request, now)
        else:
            quote = self._receive(request, now)
        emulator, leaves = schnorr.xonly_key(DEVNET_EMULATOR_SECRET), 8 if self.terms.early else 9
        contract = rfq.contract_of(
            request, quote, wallet.operator, wallet.exit_delay, emulator, leaves
        )
        lies = self.faults.lying == "address"
        address = wallet.address if lies else contract.address(wallet.network)
        return replace(quote, lockup_address=address), contract

    def _pay(self, request: PayRequest, now: int) -> Quote:
        invoice, exit_delay = bolt11.decode(request.invoice), self.wallet.exit_delay
        valid_until = min(now + 15 * _MINUTE, invoice.expires_at - 2 * _MINUTE)
        if valid_until <= now:
            raise Unquotable("the invoice expires too soon", "invoice_expired")
        invoice.check_payable(self.wallet.network, now)
        if invoice.least_cltv > rfq.MAX_INVOICE_CLTV:
            raise Unquotable("the payee may hold the payment for too long", "cltv_too_large")
        _check_range(invoice.sats, self.terms.min_pay, self.terms.max_pay)
        held = SECONDS_PER_BLOCK * (invoice.least_cltv + _ROUTE_BLOCKS)
        wait = 2 * _HOUR + max(exit_delay.approx_seconds, held)
        delay = receive_refund_delay(Delay.at_least(wait) if exit_delay.in_seconds else exit_delay)
        locktime = now + (10 * _YEAR if self.faults.lying == "locktime" else wait)
        amounts = self._cost(invoice.sats), invoice.sats
        quote = self._quote(request, amounts, valid_until, locktime, invoice.payment_hash)
        return quote if self.terms.early else replace(quote, refund_delay=delay.value)

    def _receive(self, request: ReceiveRequest, now: int) -> Quote:
        given = delivered = request.amount
        if request.side == "to":
            given = self._cost(delivered)
        else:
            delivered -= self.terms.market.fee_on(given)
            delivered = given // _GREED if self.faults.greedy else delivered
        least = max(self.terms.min_receive, self.wallet.dust)
        _check_range(delivered, least, self.terms.max_receive)
        lie, payment_hash, expiry = self.faults.lying, request.payment_hash, 30 * _MINUTE
        invoice = self.lightning.hold_invoice(
            sha256(payment_hash) if lie == "hash" else payment_hash,
            2 * given if lie == "amount" else given,
            self.secret,
            expiry=expiry,
            min_final_cltv=144,
        )
        locktime = now + (5 * _MINUTE if lie == "locktime" else 2 * _HOUR)
        quote = self._quote(request, (given, delivered), now + expiry, locktime, payment_hash)
        return replace(quote, invoice=invoice)

    def _cost(self, delivered: int) -> int:
        return delivered * _GREED if self.faults.greedy else self.terms.market.cost_of(delivered)

    def _quote(
        self,
        request: rfq.Request,
        amounts: tuple[int, int],
        valid_until: int,
        locktime: int,
        payment_hash: bytes,
    ) -> Quote:
        key, script = self.wallet.key, self.wallet.tree.output_script
        named = request.rfq_id, request.pair
        return Quote(*named, *amounts, key, valid_until, locktime, payment_hash, "", script)


def payment_hash_of(request: rfq.Request) -> bytes:
    if isinstance(request, PayRequest):
        return bolt11.decode(request.invoice).payment_hash
    return request.payment_hash


def _check_range(amount: int, least: int, most: int) -> None:
    if not most:
        raise Unquotable("this direction is turned off", "unsupported_pair")
    if not least <= amount <= most:
        raise Unquotable(f"{amount} is not from {least} to {most}", "amount_out_of_range")
