"""What every command of a running node stands on: asking, submitting, catching up and closing."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from typing import TypeVar

from arknode.actors.books.addresses import is_unscanned
from arknode.actors.books.passes import progress_of
from arknode.actors.scripts import address_of
from arknode.api import inputs, payees
from arknode.api.address_views import AddressInfo
from arknode.api.inputs import Amount
from arknode.api.operation import Operation
from arknode.messages.actions import Action, Payment, Resume
from arknode.messages.codec import Record
from arknode.messages.coins import OwnScript
from arknode.messages.errors import ArknodeError, InvalidInput, Timeout, Unreachable
from arknode.messages.fraud import FRAUD, Patrol
from arknode.messages.invoices import INVOICES, DeadlinesDue
from arknode.messages.plain import AsJson
from arknode.messages.progress import Ticket
from arknode.messages.receiver import RECEIVER, CatchUp
from arknode.messages.restore import RESTORER, Review
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import (
    WALLET,
    Cancel,
    CheckTerms,
    Closing,
    Issued,
    NewAddress,
    NewAddresses,
    Request,
    Submit,
    TrustSigner,
)
from arknode.reader import Reader
from arknode.storage import runtime as tables
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.backup import is_reconciling, stale_problem
from arknode.storage.balance import SCAN, scan_problem
from arknode.storage.fraud import is_watching
from arknode.storage.invoices import is_expiry_in_doubt
from arknode.storage.receiver import INCOMING
from arknode.storage.rotation import has_work
from arknode.storage.rounds import is_in_batch
from arknode.storage.scanner import halt_problem, unlearnt_problems
from arknode.storage.txn import View

R = TypeVar("R", bound=Record)

CLOSE_SECONDS = 10
"""How long closing waits for work that could also resume later."""
BATCH_SECONDS = 300
"""How long it waits for a batch, which would fail for everybody and earn us a ban."""
_UNVERIFIED_SHOWN = 20
_ADDRESSES_PER_TURN = 200
"""Few enough that a payment does not wait for them."""


@dataclass(frozen=True, slots=True)
class Synced(AsJson):
    pending: int
    """Operations that wait for something slow."""
    problems: tuple[Problem, ...]
    """Why part of the world could not be read, or a payment could not be verified."""


class Core(Reader):
    @property
    def runs_here(self) -> bool:
        """False for a handle on a node that another process runs."""
        return self._link.runs_node

    def address(
        self, *, boarding: bool = False, onchain: bool = False, new: bool = False, label: str = ""
    ) -> str:
        """The Ark address; or the one for deposits to board, or that of the on-chain wallet.

        One with a `label` is always fresh.
        """
        purpose, label = inputs.purpose(boarding, onchain), inputs.text(label, "a label")
        return self._address(NewAddress(purpose, new or bool(label), label))

    def new_addresses(
        self, labels: Iterable[str] | int, *, boarding: bool = False, onchain: bool = False
    ) -> list[AddressInfo]:
        """A fresh address for each label, in their order; or that many with no label."""
        purpose, issued = inputs.purpose(boarding, onchain), list[OwnScript]()
        if type(labels) is int:
            labels = repeat("", labels)
        if isinstance(labels, str | int):
            raise InvalidInput("give a list of labels, or a number of addresses")
        checked = [inputs.text(each, "a label") for each in inputs.listed(labels, "the list")]
        if not checked:
            raise InvalidInput("ask for at least one address")
        self._need_keys_scanned()
        for start in range(0, len(checked), _ADDRESSES_PER_TURN):
            request = NewAddresses(purpose, tuple(checked[start : start + _ADDRESSES_PER_TURN]))
            issued += self._ask(WALLET, request, Issued).scripts
        with self._link.store.read() as view:
            return [AddressInfo.of(view, own) for own in issued]

    def cancel(self, operation: Operation | str) -> Operation:
        """Free the coins of an operation that no other party has heard of yet."""
        return self._operation(Cancel(self._id(operation)))

    def trust_operator_key(self, key: str) -> None:
        """Accept the operator's new key, given in hex, although it did not retire the old one."""
        try:
            raw = bytes.fromhex(key)
        except (TypeError, ValueError):
            raise InvalidInput("an operator's key is 64 or 66 hex digits") from None
        self._catch_up(WALLET, CheckTerms())
        self._link.ask(WALLET, TrustSigner(raw[-32:]))

    def sync(self, timeout: float | None = None, *, full: bool = False) -> Synced:
        """Catch up with the chain and the operator, and drive all work until it must wait.

        With `full`, ask the indexer about every coin and not only for recent changes.
        """
        problems = [
            self._catch_up(SCANNER, LookNow(), timeout),
            self._catch_up(WALLET, CheckTerms(), timeout),
            self._catch_up(RECEIVER, CatchUp(full, retry=True), timeout),
        ]
        # Each of these costs a synced commit, so an actor with nothing to do is not asked.
        if self._link.holds(is_watching):
            problems.append(self._catch_up(FRAUD, Patrol(), timeout))
        if self._link.holds(lambda view: not OPEN.is_empty(view) or has_work(view)):
            self._link.ask(WALLET, Resume(restarted=False), timeout or None)
        if self._link.holds(lambda view: SCAN.has(view, "")):
            self._link.ask(RESTORER, Review(retry=True), timeout or None)
        self._await_quiet(timeout)
        # Only if the servers answer, as each look uses up some of the invoices' patience.
        if not any(problems) and self._link.holds(_can_expire_invoices):
            self._link.ask(INVOICES, DeadlinesDue(), timeout or None)
            self._await_quiet(timeout)
        with self._link.store.read() as view:
            problems += _standing_problems(view)
            distinct = {(p.code if p.is_outage else p): p for p in problems if p}
            return Synced(OPEN.count(view), tuple(distinct.values()))

    def close(self, *, wait: bool = True) -> None:
        """Stop, after any batch that we are in. What is unfinished resumes at the next start."""
        try:
            if wait and not self._closed and (inside := self._link.inside()):
                with contextlib.suppress(ArknodeError):
                    if inside[1].automatic:
                        self._link.ask(WALLET, Closing())
                with contextlib.suppress(ArknodeError):  # Even if the node was too busy for that.
                    self._link.wait(_all_parked, CLOSE_SECONDS)
                    self._wind_up()
                with contextlib.suppress(ArknodeError):
                    self._link.wait(lambda view: not is_in_batch(view), BATCH_SECONDS)
        finally:
            super().close()

    def _wind_up(self) -> None:
        def closers(view: View) -> list[str]:
            return [actor for flow in self._link.flows if (actor := flow.closer(view))]

        with self._link.store.read() as view:
            busy = closers(view)
        for actor in busy:
            self._link.ask(actor, Closing())
        self._link.wait(lambda view: not closers(view), CLOSE_SECONDS)

    def _ask(self, to: str, message: Record, reply: type[R], timeout: float | None = None) -> R:
        value = self._link.ask(to, message, timeout)
        if not isinstance(value, reply):
            raise TypeError(f"{to} answered {type(value).__name__}, not {reply.__name__}")
        return value

    def _submit(
        self,
        request: Request,
        key: str | None,
        max_fee: Amount | None,
        dry_run: bool,
        label: str | None = None,
    ) -> Operation:
        cap = None if max_fee is None else inputs.sats(max_fee, "a fee cap", least=0)
        key, label = inputs.key(key), inputs.text(label, "a label")
        self._await_reconciling()
        return self._operation(Submit(request, key, cap, bool(dry_run), label))

    def _operation(self, message: Record) -> Operation:
        return Operation(self._link, self._ask(WALLET, message, Action))

    def _id(self, operation: Operation | str) -> str:
        return operation.id if isinstance(operation, Operation) else self.operation(operation).id

    def _address(self, request: NewAddress) -> str:
        if request.fresh:
            self._need_keys_scanned()
        return address_of(self._ask(WALLET, request, OwnScript).lock, self.network)

    def _await_reconciling(self) -> None:
        """An event loop is not held up for it: the call is refused, and says why."""
        asyncio = sys.modules.get("asyncio")
        if not (asyncio and asyncio._get_running_loop()):
            self._link.wait(lambda view: not is_reconciling(view), None)

    def _need_keys_scanned(self) -> None:
        """A wallet made from given words cannot tell a fresh address before it has looked."""
        self._await_reconciling()
        with self._link.store.read() as view:
            if problem := stale_problem(view):
                raise problem.error()

        def is_settled(view: View) -> bool:
            return not is_unscanned(view) or bool(SCAN.get(view, ""))

        self._link.wait(is_settled, None)

    def _onchain_payee(self, address: str) -> Payment:
        with self._link.store.read() as view:
            return payees.onchain_payee(view, self._link.now(view), address)

    def _whole_payout(self, address: str, instead: str = "send-onchain") -> Payment:
        if (payee := self._onchain_payee(address)).amount:
            message = f"the URI asks for {payee.amount} sat, but this pays whole coins"
            raise InvalidInput(f"{message}: use {instead}, or give the bare address")
        return payee

    def _need_fresh(self, to: str, message: Record) -> None:
        """Catch up, for a command that cannot go on with old news."""
        if problem := self._catch_up(to, message):
            raise problem.error(Unreachable)

    def _catch_up(self, to: str, message: Record, timeout: float | None = None) -> Problem | None:
        """Have a background reader make a fresh pass, and say what went wrong in it."""
        number = self._ask(to, message, Ticket, timeout or None).number
        if not self._link.wait(lambda view: progress_of(view, to).finished >= number, timeout):
            raise Timeout(f"the {to} is still catching up")
        with self._link.store.read() as view:
            return progress_of(view, to).problem

    def _await_quiet(self, timeout: float | None) -> None:
        if not self._link.wait(self._is_quiet, timeout):
            raise Timeout("the node is still at work")

    def _is_quiet(self, view: View) -> bool:
        timer, now = tables.next_timer(view), self._link.now(view)
        return (
            all(mail.not_before > now for mail in tables.MAIL.values(view))
            and (timer is None or timer[0] > now)
            and all(flow.is_quiet(view) for flow in self._link.flows)
            and _all_parked(view)
        )


def _can_expire_invoices(view: View) -> bool:
    return is_expiry_in_doubt(view) and not unlearnt_problems(view)


def _standing_problems(view: View) -> Iterator[Problem]:
    for incoming in islice(INCOMING.values(view), _UNVERIFIED_SHOWN):
        if problem := incoming.problem:
            message = f"{incoming.vtxo.outpoint} is not verified: {problem.message}"
            yield Problem(problem.code, message)
    yield from unlearnt_problems(view)
    if incomplete := scan_problem(view):
        yield Problem("scan_incomplete", incomplete)
    if halt := halt_problem(view):
        yield halt


def _all_parked(view: View) -> bool:
    return all(ACTIONS.need(view, id).parked for id in OPEN.keys(view))
