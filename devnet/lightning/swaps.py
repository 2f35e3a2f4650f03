"""Taking a quoted swap to its end, one step for each look at its lockup."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arknode.devnet.errors import DevnetError
from arknode.devnet.lightning.network import Lightning
from arknode.devnet.lightning.settings import Faults
from arknode.devnet.lightning.wallet import Coin, Declined, Wallet
from arknode.protocol import rfq
from arknode.protocol.offchain import Transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.rfq import PayRequest, Quote, State
from arknode.protocol.tx import TxOut
from arknode.protocol.vhtlc import DEVNET_EMULATOR_SECRET, Contract, Path, covenant_secret

_LONGEST_HOLD = 2_016 * 600


@dataclass(frozen=True, slots=True)
class Sending:
    """A transaction that is stored before it is submitted, and the state that follows it."""

    psbts: tuple[str, ...]
    state: str


@dataclass(frozen=True, slots=True)
class Swap:
    request: rfq.Request
    quote: Quote
    contract: Contract
    state: str
    updated_at: float
    preimage: bytes | None = None
    failure: str = ""
    locked: int = 0
    """Of a receive: the sats that it has sent to the lockup."""
    txid: str = ""
    """Of its last transaction."""
    sending: Sending | None = None

    @property
    def pays(self) -> bool:
        return self.quote.pair == rfq.PAY

    @property
    def invoice(self) -> str:
        request = self.request
        return request.invoice if isinstance(request, PayRequest) else self.quote.invoice or ""

    def is_watched(self, now: float) -> bool:
        """A lockup that comes late is still refunded, until its payer can do that alone."""
        if self.state in (State.REFUSED, State.EXPIRED) and not self.sending:
            return self.pays and now < self.quote.locktime
        return self.state not in (State.SETTLED, State.REFUNDED, State.STUCK)


@dataclass(frozen=True, slots=True)
class Filler:
    wallet: Wallet
    lightning: Lightning
    faults: Faults

    def step(self, swap: Swap) -> Swap:
        """The same swap if nothing is due. Raises if a server fails, and is then tried again."""
        if swap.sending is not None:
            return self._send(swap, swap.sending)
        coins = self.wallet.coins(swap.contract.script)
        if swap.pays:
            return self._pay(swap, [coin for coin in coins if coin.live])
        return self._receive(swap, coins)

    def _pay(self, swap: Swap, coins: Sequence[Coin]) -> Swap:
        now, quote = self.lightning.now(), swap.quote
        locked = sum(coin.amount for coin in coins)
        if swap.state == State.QUOTED:
            if now > quote.valid_until:
                return self._to(swap, State.EXPIRED, failure="not funded in time")
            if locked not in (0, quote.from_amount):
                failure = f"{locked} sats were locked, not {quote.from_amount}"
                return self._to(swap, State.REFUSED, failure=failure)
            return self._to(swap, State.FUNDED) if locked else swap
        if self._waits(swap) or self.faults.lying in ("settled", "refunded"):
            return swap
        if swap.state == State.FUNDED:
            if locked < quote.from_amount or now >= quote.locktime:
                return self._to(swap, State.REFUSED, failure="the lockup is no longer safe")
            if self.faults.unroutable:
                return self._to(swap, State.REFUSED, failure="no route")
            try:
                self.lightning.pay(swap.invoice)
            except DevnetError as error:
                return self._to(swap, State.REFUSED, failure=str(error))
            return self._to(swap, State.FILLING)
        if swap.state == State.FILLING:
            payment = self.lightning.payment(swap.invoice)
            if payment.state == "failed":
                return self._to(swap, State.REFUSED, failure="the payee cancelled the invoice")
            preimage = payment.preimage
            return self._to(swap, State.FILLED, preimage=preimage) if preimage else swap
        if swap.state == State.FILLED:
            if not coins:
                return self._to(swap, State.STUCK, failure="the lockup cannot be claimed")
            return self._spend(swap, Path.CLAIM, coins, State.SETTLED)
        if coins and not self.faults.no_refund:
            return self._spend(swap, Path.PUSHED_REFUND, coins, State.REFUNDED)
        return swap

    def _receive(self, swap: Swap, coins: Sequence[Coin]) -> Swap:
        now, quote, contract = self.lightning.now(), swap.quote, swap.contract
        if swap.state == State.QUOTED:
            if self.lightning.payment(swap.invoice).state == "held":
                return self._to(swap, State.FUNDED)
            if now >= quote.valid_until:
                return self._to(swap, State.EXPIRED, failure="invoice expired")
            return swap
        spenders = (spender for coin in coins for spender in self.wallet.spenders(coin))
        if preimage := next(filter(None, map(contract.preimage_in, spenders)), None):
            self.lightning.settle(swap.invoice, preimage)
            return self._to(swap, State.SETTLED, preimage=preimage)
        if self._waits(swap):
            return swap
        if now < quote.locktime:
            missing = min(self.faults.short or quote.to_amount, quote.to_amount) - swap.locked
            if missing < self.wallet.dust:
                return swap
            return _sending(
                swap, self.wallet.paying(TxOut(missing, contract.script)), State.FILLING
            )
        if live := [coin for coin in coins if coin.live]:
            refund = not self.faults.no_refund
            return self._spend(swap, Path.REFUND, live, State.REFUNDED) if refund else swap
        # The receiver may still claim on chain, so the payment is held for as long as it can be.
        if now < quote.locktime + _LONGEST_HOLD and not all(coin.spent for coin in coins):
            return swap
        return self._to(swap, State.STUCK, failure="no preimage was seen")

    def _spend(self, swap: Swap, path: Path, coins: Sequence[Coin], state: State) -> Swap:
        """An output for each input, which is what the emulator's covenant asks."""
        contract, preimage = swap.contract, swap.preimage if path is Path.CLAIM else None
        script = contract.receiver_script if path is Path.CLAIM else contract.sender_script
        spends = [contract.spend(path, coin.outpoint, coin.amount, preimage) for coin in coins]
        outputs = [TxOut(coin.amount, script) for coin in coins]
        return _sending(swap, self.wallet.spending(spends, outputs), state)

    def _send(self, swap: Swap, sending: Sending) -> Swap:
        ark_tx, *checkpoints = map(Psbt.from_base64, sending.psbts)
        emulator = covenant_secret(DEVNET_EMULATOR_SECRET, swap.contract.sender_script)
        finalize = not self.faults.no_finalize
        try:
            self.wallet.send(Transfer(ark_tx, tuple(checkpoints)), [emulator], finalize)
        except Declined:
            made = self.wallet.coins(ark_tx.tx.outputs[0].script)
            if all(coin.outpoint.txid != ark_tx.txid for coin in made):
                return replace(swap, sending=None)
        funds = sending.state == State.FILLING
        locked = swap.locked + (ark_tx.tx.outputs[0].amount if funds else 0)
        swap = replace(swap, sending=None, txid=ark_tx.txid, locked=locked)
        return self._to(swap, State(sending.state))

    def _waits(self, swap: Swap) -> bool:
        return self.lightning.now() < swap.updated_at + self.faults.slow

    def _to(
        self, swap: Swap, state: State, preimage: bytes | None = None, failure: str = ""
    ) -> Swap:
        if not swap.pays and state in (State.EXPIRED, State.REFUNDED, State.STUCK):
            self.lightning.cancel(swap.invoice)
        known = replace(swap, preimage=preimage or swap.preimage, failure=failure or swap.failure)
        return replace(known, state=state.value, updated_at=self.lightning.now())


def _sending(swap: Swap, transfer: Transfer, state: State) -> Swap:
    psbts = tuple(psbt.to_base64() for psbt in (transfer.ark_tx, *transfer.checkpoints))
    return replace(swap, sending=Sending(psbts, state.value))
