"""The payer: finds the route for a payment, or for the next part of a list. It keeps no state."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.pay import planning, routes
from arknode.actors.rules import custody
from arknode.actors.rules.mirroring import holds_payments
from arknode.actors.rules.routes import Place, Route
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, PayRoute, Stage, Status
from arknode.messages.codec import Record
from arknode.messages.errors import FundsLocked, Refused
from arknode.messages.pay import (
    PAYER,
    PartBlocked,
    PartSplit,
    Pay,
    PayList,
    Planned,
    Quotes,
    StartPart,
    list_address,
)
from arknode.messages.runtime import Problem, Started
from arknode.messages.wallet import WALLET, Submit
from arknode.storage.backup import stale_problem
from arknode.storage.scanner import halt_problem


class Payer(PolicyActor):
    kind = PAYER
    rank = Rank.STARTER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Submit(Pay() as request):
                custody.check_can_sign(message, self._policy)
                return _submit(turn, message, request)
            case StartPart():
                _start_part(turn, message)
            case Started():
                pass
            case _:
                raise Unexpected(message)
        return None


def _submit(turn: Turn, submit: Submit, request: Pay) -> Planned:
    if known := ledger.bound_to(turn.txn, submit.key, request):
        return Planned(known)
    blank = Action(turn.fresh_id(), request.KIND, int(turn.now), WALLET, key=submit.key)
    blank = replace(blank, label=submit.label, max_fee=submit.max_fee, token=submit.token)
    with turn.atomic(keep=not submit.dry_run):
        turn.cause = "" if submit.dry_run else blank.id
        planned = (_open_list if request.is_list else _pay_one)(turn, blank, request)
        ledger.bind(turn, submit.key, request, planned.action)
    if not submit.dry_run:
        return Planned(planned.action)
    parts = tuple(replace(part, id="", part_of="") for part in planned.parts)
    return Planned(replace(planned.action, id="", parts=()), parts)


def _pay_one(turn: Turn, blank: Action, request: Pay) -> Planned:
    ways = planning.ways_of(request.payees[0])

    def attempt(route: Route) -> Action | None:
        return _start(turn, replace(blank, payments=(ways[route.pays],)), request.quotes, route)

    offered = routes.paying(turn, ways)
    if Place.LIGHTNING in ways and len(ways) > 1:  # Either may be the dearer by far.
        offered = routes.cheapest_first(turn, offered, attempt)
    return Planned(routes.first_to_pay(turn, offered, attempt)[1])


def _start(turn: Turn, blank: Action, quotes: Quotes | None, route: Route) -> Action | None:
    if (request := route.request(turn.txn, blank.payments, quotes)) is None:
        return None
    action = turn.call_for(WALLET, Submit(request, under=replace(blank, route=route.name)), Action)
    if action.status is Status.FAILED and action.problem:
        raise action.problem.refusal()
    if action.part_of and action.stage is Stage.QUEUED:  # The queue's patience is too short.
        raise FundsLocked("the coins that it needs are pending")
    return action


def _open_list(turn: Turn, blank: Action, request: Pay) -> Planned:
    owner = list_address(blank.id)
    template = replace(blank, owner=owner, key="", part_of=blank.id, parked="earlier rows")
    parts = planning.plan(turn, template, request, blank.max_fee)
    ids, taken = tuple(part.id for part in parts), {part.route for part in parts}
    route = taken.pop() if len(taken) == 1 else PayRoute.MIXED
    note = next((part.note for part in parts if part.note), "")
    head = replace(blank, kind=Kind.PAY_LIST, owner=owner, parts=ids, route=route)
    head = ledger.record(turn, replace(head, parked="its rows", note=note))
    parts = [ledger.record(turn, part) for part in parts]
    turn.call(owner, PayList(head.id, ids, request.quotes, blank.max_fee, len(request.payees)))
    return Planned(head, tuple(parts))


def _start_part(turn: Turn, message: StartPart) -> None:
    part = ledger.get(turn.txn, message.part)
    if part.status is not Status.PENDING or part.owner != list_address(part.part_of):
        return
    turn.cause = part.id
    txn = turn.txn  # The wallet would refuse for these reasons too, but each of them passes.
    if problem := halt_problem(txn) or stale_problem(txn) or holds_payments(txn, turn.now):
        turn.call(part.owner, PartBlocked(problem))
        return
    try:
        _route_part(turn, part, message)
    except FundsLocked as locked:
        turn.call(part.owner, PartBlocked(Problem.of(locked)))
    except Refused as refusal:
        if planning.may_halve(part, refusal):
            _halve(turn, part)
        else:
            ledger.fail(turn, part, Problem.of(refusal))


def _route_part(turn: Turn, part: Action, message: StartPart) -> None:
    """By the route that it was priced for, or by another if waiting cannot help that one."""
    blank = replace(part, owner=WALLET, amount=0, fee=0, parked="", problem=None)
    attempt = partial(_start, turn, replace(blank, max_fee=message.max_fee), message.quotes)
    offered = routes.paying(turn, [planning.place_of(part)])
    offered.sort(key=lambda route: route.name is not part.route)

    def is_final(refusal: Refused) -> bool:
        return isinstance(refusal, FundsLocked) or planning.is_too_much(part, refusal)

    with turn.atomic():
        routes.first_to_pay(turn, offered, attempt, is_final)


def _halve(turn: Turn, part: Action) -> None:
    first, second = planning.halves(part, turn.fresh_id())
    ledger.record(turn, first)
    ledger.record(turn, replace(second, parked="earlier rows", problem=None))
    head = ledger.get(turn.txn, part.part_of)
    ledger.record(turn, replace(head, parts=(*head.parts, second.id)))
    turn.call(part.owner, PartSplit(second.id))
