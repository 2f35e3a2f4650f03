"""The wallet: takes every request that moves money, and composes what others carry out."""

from __future__ import annotations

from arknode.actors.books import addresses, ledger
from arknode.actors.books.passes import PassActor
from arknode.actors.flow import Rank
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import ChildCrashed, Turn
from arknode.actors.wallet import (
    deposits,
    funding,
    operations,
    outage,
    packaging,
    paying,
    recovering,
    renewing,
    retrying,
    terms,
)
from arknode.messages.actions import Action, Kind, OperationEnded, Resume
from arknode.messages.codec import Record
from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.frozen import replace
from arknode.messages.onchain import SpendOnchain
from arknode.messages.operator import Terms
from arknode.messages.progress import Progress
from arknode.messages.rotation import FORWARDER, Schedule, StartAction
from arknode.messages.round import FeeRaised
from arknode.messages.runtime import ChildFailed, EffectFailed, Problem, Started
from arknode.messages.scanner import Notable, OutputsSeen
from arknode.messages.vtxo import RefreshWanted
from arknode.messages.wallet import (
    WALLET,
    Cancel,
    CheckTerms,
    Closing,
    Commit,
    FetchTerms,
    FundsMoved,
    Gathered,
    Issued,
    NewAddress,
    NewAddresses,
    OperatorIsBack,
    PingOperator,
    QueueStalled,
    Request,
    Returned,
    SessionOpens,
    Submit,
    TermsFetched,
    TrustSigner,
    WaitOver,
    WalletState,
)
from arknode.storage.actions import OPEN, QUEUE
from arknode.storage.backup import is_reconciling, stale_copy, stale_problem
from arknode.storage.balance import BY_CATEGORY, Category
from arknode.storage.rotation import epoch_count, has_work
from arknode.storage.scanner import halt_problem
from arknode.storage.txn import View
from arknode.storage.wallet import CLOSING, TERMS

_SAFE_IN_HALT = (Kind.EXIT, Kind.REFRESH, Kind.IMPORT, Kind.RECEIVE)
"""They pay nobody else, and coins could expire for want of them."""


class Wallet(PassActor[WalletState]):
    kind = WALLET
    rank = Rank.WALLET
    blank = WalletState(Progress())

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Distrustful" if isinstance(state, WalletState) and state.offered else "Ready"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        policy = self._policy
        match message:
            case Submit(request, key):
                problem = _hold(turn, request, key)
                if problem and not ledger.bound_to(turn.txn, key, request):
                    raise problem.error()
                return operations.submit(turn, message, policy)
            case StartAction(Action(request=Request() as request) as action):
                return operations.start(turn, action, request, policy)
            case Commit(id):
                if problem := halt_problem(turn.txn):
                    raise problem.error()
                return operations.commit(turn, id)
            case Cancel(id):
                return operations.cancel(turn, id)
            case NewAddress(purpose, True, label, amount):
                return addresses.issue_all(turn, purpose, [label], amount)[0]
            case NewAddress(purpose):
                return addresses.give_out(turn, purpose, epoch=epoch_count(turn.txn) - 1)
            case NewAddresses(purpose, labels):
                return Issued(addresses.issue_all(turn, purpose, labels))
            case OperationEnded():
                funding.go_on(turn, message)
                recovering.go_on(turn, message)
                operations.conclude(turn, message)
            case Returned(terms=offered):
                if offered and (problem := _consider(turn, offered)):
                    message = replace(message, problem=problem, retry=False)
                retrying.take_back(turn, message, policy)
            case FeeRaised():
                packaging.pay_more(turn, message)
            case WaitOver(id):
                self._wake(turn, ledger.get(turn.txn, id))
            case SessionOpens():
                renewing.use_session(turn, policy)
            case FundsMoved() | QueueStalled() if halted := halt_problem(turn.txn):
                for _, id in QUEUE.items(turn.txn):
                    ledger.fail(turn, ledger.get(turn.txn, id), halted)
            case FundsMoved():
                retrying.serve_queue(turn, policy)
            case QueueStalled():
                retrying.give_up_queue(turn, policy)
            case RefreshWanted():
                if not turn.has_timer("gather"):
                    turn.set_timer("gather", policy.gather_seconds, Gathered())
            case Closing():
                CLOSING.put(turn.txn, "")
            case Gathered() if CLOSING.has(turn.txn, "") or is_reconciling(turn.txn):
                pass  # The next start, or the restorer, sends it again.
            case Gathered():
                renewing.refresh_asking(turn, policy)
                ledger.funds_moved(turn)
            case EffectFailed(PingOperator(), problem) if outage.is_away(problem):
                renewing.fail_asking(turn, problem)
            case OperatorIsBack() | EffectFailed(PingOperator()):
                outage.end(turn)
            case OutputsSeen():
                deposits.take_in(turn, message, policy)
            case Notable():
                deposits.acknowledge(turn, message, policy)
            case CheckTerms():
                return self.want_pass(turn)
            case TermsFetched(offered):
                self.end_pass(turn, _consider(turn, offered))
                renewing.await_session(turn, policy)
            case EffectFailed(FetchTerms(), problem):
                self.end_pass(turn, problem)
            case Terms():
                _consider(turn, message)
            case TrustSigner(key):
                _trust(turn, key)
            case Resume():
                _resume_owners(turn, Resume(restarted=False))
                if has_work(turn.txn):
                    turn.tell(FORWARDER, Schedule(asked=True))
            case Started():
                self._resume(turn)
            case ChildFailed(address, reason):
                ledger.warn_of_crashes(turn, address, reason)
            case _:
                raise Unexpected(message)
        return None

    def begin_pass(self, turn: Turn) -> None:
        turn.effect(FetchTerms())

    def _wake(self, turn: Turn, action: Action) -> None:
        if OPEN.get(turn.txn, action.id) != WALLET or not isinstance(action.request, Request):
            return
        halt = None if action.request.KIND in _SAFE_IN_HALT else halt_problem(turn.txn)
        retrying.take_back(turn, Returned(action.id, halt), self._policy)

    def _resume(self, turn: Turn) -> None:
        CLOSING.delete(turn.txn, "")
        terms.adopt(turn, TERMS.need(turn.txn))
        addresses.put_in_order(turn.txn)
        self.restart_pass(turn)
        _resume_owners(turn, Resume())
        turn.cancel_timer(paying.QUEUE_TIMER)  # Time spent stopped is not time spent waiting.
        ledger.funds_moved(turn)
        if self._policy.automatic and not BY_CATEGORY.is_empty(turn.txn, f"{Category.ASKING} "):
            turn.set_timer("gather", self._policy.gather_seconds, Gathered())


def _hold(turn: Turn, request: Request, key: str) -> Problem | None:
    """A backup that cannot catch up may have lost its operator, so it can still exit."""
    txn, is_safe = turn.txn, request.KIND in _SAFE_IN_HALT
    if not is_safe and (halted := halt_problem(txn)):
        return halted
    may_go = (is_safe or _cannot_pay_twice(txn, request, key)) and not is_reconciling(txn)
    return None if may_go else stale_problem(txn)


def _cannot_pay_twice(view: View, request: Request, key: str) -> bool:
    """An on-chain spend that stays in the wallet, or has no key that this copy could have lost."""
    if not (isinstance(request, SpendOnchain) and (copy := stale_copy(view))):
        return False
    return not key or copy.has_every_key or not (request.order.rest or request.order.payments)


def _resume_owners(turn: Turn, resume: Resume) -> None:
    for owner, id in {owner: id for id, owner in OPEN.items(turn.txn)}.items():
        turn.cause = id
        if owner != WALLET:
            try:
                turn.call(owner, resume)  # Before any mail that the last process left it.
            except (ChildCrashed, NotFound):  # Or a host's actor that this start lacks.
                turn.tell(owner, resume)
    turn.cause = ""


def _consider(turn: Turn, offered: Terms) -> Problem | None:
    problem = terms.objection(TERMS.need(turn.txn), offered)
    if problem:
        ledger.warn(turn, problem)
    else:
        terms.adopt(turn, offered)
    turn.become(replace(Wallet.state(turn), offered=offered if problem else None))
    return problem


def _trust(turn: Turn, key: bytes) -> None:
    known, offered = TERMS.need(turn.txn), Wallet.state(turn).offered
    if key == known.signer:
        return
    if offered and terms.is_another_operator(known, offered):
        raise terms.ANOTHER_OPERATOR.error()
    if offered is None or offered.signer != key or offered.network is not known.network:
        raise InvalidInput(f"the operator has not announced {key.hex()} as its new key")
    terms.adopt(turn, offered)
    turn.become(replace(Wallet.state(turn), offered=None))
