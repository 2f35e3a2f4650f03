"""The commands that spend the on-chain wallet."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.onchain import bumping
from arknode.api import inputs, payees
from arknode.api.errands import Errands
from arknode.api.inputs import Amount
from arknode.api.operation import Operation
from arknode.messages.actions import Action, Kind
from arknode.messages.bump import Bump, BumpExit, Weigh, Weighed
from arknode.messages.coins import OwnScript, Purpose
from arknode.messages.errors import InvalidInput, Refused, Unreachable
from arknode.messages.exit import EXIT, Appraise, Exit, Target
from arknode.messages.onchain import (
    BUMP_FAILED,
    FOREIGN,
    ONCHAIN,
    Broadcast,
    CoinsFound,
    EstimateFee,
    FeeEstimated,
    FindCoins,
    ImportCoins,
    Order,
    Phase,
    Reject,
    SignedPsbt,
    SpendOnchain,
    Sweep,
)
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import WALLET, NewAddress
from arknode.protocol.onchain import MAX_FEE_RATE, Coin
from arknode.protocol.private_key import PrivateKey
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut
from arknode.storage.coins import ENDED_UTXOS, UTXOS
from arknode.storage.onchain import SPENDS
from arknode.storage.wallet import SCRIPTS


class Onchain(Errands):
    def spend_onchain(
        self,
        address: str,
        amount: Amount | None = None,
        *,
        all: bool = False,
        coins: Iterable[str] | None = None,
        fee_rate: float | None = None,
        broadcast: Broadcast | str = "now",
        external_signer: bool = False,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
        use_reserve: bool = False,
    ) -> Operation:
        """Pay from the on-chain wallet. It succeeds at the transaction's first confirmation.

        Without `use_reserve` it leaves what an exit of every VTXO would need for its fees.
        """
        payee = self._onchain_payee(address)
        if all and (payee.amount or amount is not None):
            raise InvalidInput("give an amount, here or in the URI, or all", "invalid_amount")
        payment = payee if all else payees.with_amount(payee, amount)
        order = _order(coins, fee_rate, broadcast, external_signer, use_reserve)
        order = replace(order, rest=payment) if all else replace(order, payments=(payment,))
        return self._submit(
            SpendOnchain(order, self._estimate(order)), key, max_fee, dry_run, label
        )

    def sweep(
        self,
        address: str | None = None,
        *,
        coins: Iterable[str] | None = None,
        fee_rate: float | None = None,
        broadcast: Broadcast | str = "now",
        external_signer: bool = False,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
        use_reserve: bool = False,
    ) -> Operation:
        """Take the deposits that are past their timelock into the on-chain wallet.

        With an address, pay them there together with the on-chain wallet. The fee reserve of
        exits stays, unless `use_reserve`.
        """
        order = _order(coins, fee_rate, broadcast, external_signer, use_reserve)
        if address is not None:
            order = replace(order, rest=self._whole_payout(address, "spend-onchain"))
        return self._submit(Sweep(order, self._estimate(order)), key, max_fee, dry_run, label)

    def bump(
        self,
        operation: Operation | str,
        *,
        fee_rate: float | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Raise the fee of an operation's unconfirmed transaction, by a replacement or a child.

        Gives the operation that pays: this one, a later one that spends its change, or a new
        child. Without `fee_rate`, it pays the estimate, and at least 1 sat/vB more than before.
        """
        id, rate = self._id(operation), checked_fee_rate(fee_rate)
        self.operation(id).wait()  # A send that is under way may yet be accepted.
        self._need_fresh(SCANNER, LookNow())
        with self._link.store.read() as view:
            action = ledger.get(view, id)
            txid = "" if action.kind is Kind.EXIT else bumping.subject(view, action)
        if txid:
            estimate = None if rate else self._query(EstimateFee(), FeeEstimated).rate
            (family,) = self._query(Weigh((txid,)), Weighed).families
            bumped = self._submit(Bump(id, family, rate, estimate), None, max_fee, dry_run)
        else:
            self._need_fresh(EXIT, Appraise(Exit(tuple(map(Target, action.inputs)))))
            bumped = self._submit(BumpExit(id, rate), None, max_fee, dry_run)
        if (problem := bumped.wait().problem) and problem.code == BUMP_FAILED:
            raise problem.error()
        return bumped

    def psbt(self, operation: Operation | str) -> str:
        """The PSBT, in base64, that an operation with an external signer waits to have signed."""
        id = self._id(operation)
        self.operation(id).wait()
        with self._link.store.read() as view:
            spend = SPENDS.get(view, id)
        if spend is None or spend.phase is not Phase.STAGED:
            raise Refused(f"operation {id} is not waiting for a signer", "not_staged")
        return Psbt.parse(spend.psbt).to_base64()

    def submit_psbt(self, psbt: str | bytes) -> Operation:
        """Hand back a signed PSBT, in base64 or binary. Its signatures are verified first."""
        if not isinstance(psbt, str | bytes):
            raise InvalidInput(f"a PSBT is text or bytes, not {type(psbt).__name__}")
        with inputs.parsing():
            if isinstance(psbt, bytes) and psbt.startswith(b"psbt"):
                parsed = Psbt.parse(psbt)
            else:
                text = psbt if isinstance(psbt, str) else psbt.decode(errors="replace")
                parsed = Psbt.from_base64("".join(text.split()))
        return Operation(self._link, self._ask(ONCHAIN, SignedPsbt(parsed.serialize()), Action))

    def reject(self, operation: Operation | str) -> Operation:
        """Give up a transaction that is unsent or refused, with all that spend its change.

        A copy that somebody else holds can still confirm, until one of its coins is spent again.
        """
        id = self._id(operation)
        self.operation(id).wait()  # A send that is under way may yet be accepted.
        return Operation(self._link, self._ask(ONCHAIN, Reject(id), Action))

    def import_key(
        self,
        wif: str,
        *,
        fee_rate: float | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
    ) -> Operation:
        """Move the confirmed coins under a private key into the on-chain wallet.

        The key signs here, in the caller's thread, and is neither stored nor sent to the node.
        """
        rate = checked_fee_rate(fee_rate)
        with inputs.parsing():
            private = PrivateKey.from_wif(wif if isinstance(wif, str) else "", self.network)
        with self._link.store.read() as view:
            scripts = tuple(s for s in private.scripts if not SCRIPTS.has(view, s.hex()))
        listed = self._query(FindCoins(scripts), CoinsFound).coins
        with self._link.store.read() as view:
            known = {
                utxo.outpoint
                for table in (UTXOS, ENDED_UTXOS)
                for utxo in table.values(view)
                if utxo.lock.key == FOREIGN and utxo.lock.script in scripts
            }
        new = [coin for coin in listed if coin.outpoint not in known]
        if known and not new:
            raise Refused("the coins under this key are already imported", "already_imported")
        found = tuple(coin for coin in new if coin.block)
        if not found:
            raise Refused("the key has no confirmed coins", "no_coins")
        chosen = rate or self._query(EstimateFee(), FeeEstimated).rate
        ours = self._ask(WALLET, NewAddress(Purpose.ONCHAIN), OwnScript).lock.script
        with inputs.parsing():
            spent = [Coin(coin.outpoint, TxOut(coin.amount, coin.script)) for coin in found]
            tx = private.sweep(spent, ours, chosen)
        return self._submit(ImportCoins(found, tx.serialize(), rate), None, max_fee, False, label)

    def _estimate(self, order: Order) -> float | None:
        """Look at the chain first. If it is down, a repeat under a key must still get through."""
        self._catch_up(SCANNER, LookNow())
        try:
            return None if order.fee_rate else self._query(EstimateFee(), FeeEstimated).rate
        except (Unreachable, Refused):
            return None


def _order(
    coins: Iterable[str] | None,
    fee_rate: float | None,
    broadcast: str,
    external: bool,
    use_reserve: bool,
) -> Order:
    if broadcast not in list(Broadcast):
        raise InvalidInput(f"broadcast is one of {', '.join(Broadcast)}, not {broadcast!r}")
    named, rate = inputs.outpoints(coins), checked_fee_rate(fee_rate)
    return Order((), named, None, rate, Broadcast(broadcast), bool(external), bool(use_reserve))


def checked_fee_rate(rate: float | None) -> float | None:
    if rate is None:
        return None
    if type(rate) not in (int, float) or not 0 < rate <= MAX_FEE_RATE:
        message = f"a fee rate is a number of sat/vB above 0 and up to {MAX_FEE_RATE}, not {rate!r}"
        raise InvalidInput(message, "invalid_fee_rate")
    return float(rate)
