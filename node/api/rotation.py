"""The commands that rotate keys and schedule payouts."""

from __future__ import annotations

from functools import partial

from arknode.api import inputs, payees
from arknode.api.core import Core
from arknode.api.inputs import Amount
from arknode.api.key_views import KeyInfo, read_keys
from arknode.api.operation import Operation
from arknode.messages.errors import InsufficientFunds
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
from arknode.storage.runtime import STATES
from arknode.storage.txn import View


class Rotation(Core):
    def rotate(self) -> KeyInfo:
        """Open a new key epoch. New addresses use it at once, and the old key's coins follow."""
        self._need_keys_scanned()
        self._need_fresh(SCANNER, LookNow())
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
        payment = payees.with_amount(self._onchain_payee(address), amount)
        submit = partial(
            self._submit, QueuePayout(payment), key, None, False, label or payment.label
        )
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
        id = self._id(movement)
        with self._link.store.read() as view:
            destination = payees.destination_of(view, self._link.now(view), address)
        self._link.ask(SCHEDULER, SaveReturnAddress(id, destination.text))

    def accept_reorg(self, *, force: bool = False) -> None:
        """Spend again after a deep reorg, once all that was final before it is final again.

        With `force`, go on without the transactions that are not.
        """
        self._need_fresh(SCANNER, LookNow())
        self._link.wait(self._is_quiet, None)
        self._link.ask(SCANNER, AcceptReorg(force))


def _scheduling(view: View) -> Scheduling:
    state = STATES.get(view, SCHEDULER)
    return state if isinstance(state, Scheduling) else Scheduling()
