"""The commands that rotate keys and schedule payouts."""

from __future__ import annotations

from functools import partial

from arknode import inputs
from arknode.core import Core
from arknode.inputs import Amount
from arknode.keys import KeyInfo, read_keys
from arknode.messages.actions import Payment
from arknode.messages.errors import InsufficientFunds, InvalidInput, Unreachable
from arknode.messages.rotation import (
    SCHEDULER,
    Epoch,
    QueuePayout,
    ReturnDeposit,
    Rotate,
    SaveReturnAddress,
    Scheduling,
)
from arknode.messages.scanner import SCANNER, AcceptReorg, LookNow
from arknode.operation import Operation
from arknode.storage.runtime import STATES
from arknode.storage.txn import View


class Rotation(Core):
    def rotate(self) -> KeyInfo:
        """Open a new key epoch. New addresses use it at once, and the old key's coins follow."""
        self._need_keys_scanned()
        self._look_at_chain()
        number = self._ask(SCHEDULER, Rotate(), Epoch).number
        self._link.wait(lambda view: not _scheduling(view).deriving, None)
        with self._link.store.read() as view:
            if problem := _scheduling(view).problem:
                raise problem.error()
            return read_keys(view)[number]

    def queue_payment(
        self,
        address: str,
        amount: Amount | None = None,
        *,
        key: str | None = None,
        label: str | None = None,
    ) -> Operation:
        """Pay from the on-chain wallet, in one transaction with all else that is queued by then."""
        to = self._destination(address, onchain=True)
        sats = to.amount if amount is None else inputs.sats(amount)
        if sats is None:
            raise InvalidInput("say how much to pay", "invalid_amount")
        if to.amount not in (None, sats):
            raise InvalidInput(f"the URI asks for {to.amount} sat, not {sats}", "invalid_amount")
        payout = QueuePayout(Payment(to.text, to.script, sats, to.label))
        submit = partial(self._submit, payout, key, None, False, label or to.label)
        try:
            return submit()
        except InsufficientFunds:  # Only now, as every look also sends off what is queued.
            self._catch_up(SCANNER, LookNow())
            return submit()

    def return_deposit(
        self,
        deposit: str,
        address: str,
        *,
        key: str | None = None,
        max_fee: Amount | None = None,
    ) -> Operation:
        """Send the whole of a deposit, less the fee, to an on-chain address."""
        request = ReturnDeposit(inputs.outpoints(deposit)[0], self._whole_payout(address))
        self._catch_up(SCANNER, LookNow())
        return self._submit(request, key, max_fee, False)

    def save_return_address(self, movement: Operation | str, address: str) -> None:
        """Note where a deposit or a received payment would be refunded. It pays nothing.

        The `forward_final` event of its coins repeats the address.
        """
        saved = SaveReturnAddress(self._id(movement), self._destination(address).text)
        self._link.ask(SCHEDULER, saved)

    def accept_reorg(self, *, force: bool = False) -> None:
        """Spend again after a deep reorg, once all that was final before it is final again.

        With `force`, go on without the transactions that are not.
        """
        self._look_at_chain()
        self._link.wait(self._is_quiet, None)
        self._link.ask(SCANNER, AcceptReorg(force))

    def _look_at_chain(self) -> None:
        if problem := self._catch_up(SCANNER, LookNow()):
            raise problem.error(Unreachable)


def _scheduling(view: View) -> Scheduling:
    state = STATES.get(view, SCHEDULER)
    return state if isinstance(state, Scheduling) else Scheduling()
