"""Turns a request to send or burn assets into a transfer, and keeps what is known of each asset."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from arknode.actors.assets.composing import Composer, LacksSats
from arknode.actors.books import addresses, ledger, transfers
from arknode.actors.books.returning import comes_back
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import Policy
from arknode.actors.rules import selection
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, AssetMove, Stage
from arknode.messages.assets import (
    ASSETS,
    AssetDetails,
    AssetsArrived,
    Burn,
    LookUpAsset,
    SendAssets,
)
from arknode.messages.codec import Record
from arknode.messages.coins import Purpose
from arknode.messages.disputes import DisputeCause
from arknode.messages.errors import FundsLocked, InsufficientFunds, InvalidInput
from arknode.messages.plain import Units
from arknode.messages.runtime import EffectFailed
from arknode.messages.transfer import Session, Submitting
from arknode.messages.wallet import WALLET, Begin
from arknode.protocol.assets import MAX_ASSET_AMOUNT
from arknode.storage import assets as tables
from arknode.storage.actions import OPEN
from arknode.storage.assets import DETAILS, UNITS
from arknode.storage.balance import Category, expiry_time
from arknode.storage.coins import VTXOS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

LOOKED_UP_A_COIN = 4
"""A stranger can put a hundred new assets on one coin, and each would cost two requests."""


class Assets(PolicyActor):
    kind = ASSETS
    rank = Rank.PLANNER

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Begin(Action(request=SendAssets() | Burn() as request) as action):
                with ledger.refusing():
                    return _begin(turn, action, request, self._policy)
            case AssetsArrived(assets):
                new = [asset for asset in assets if not DETAILS.has(turn.txn, asset)]
                for asset in new[:LOOKED_UP_A_COIN]:
                    DETAILS.put(turn.txn, asset, AssetDetails(asset))
                    turn.effect(LookUpAsset(asset))
            case AssetDetails():
                _remember(turn, message)
            case EffectFailed(LookUpAsset(asset)):
                if DETAILS.get(turn.txn, asset) == AssetDetails(asset):
                    DETAILS.delete(turn.txn, asset)  # Its next coin tries again.
            case _:
                raise Unexpected(message)
        return None


def _remember(turn: Turn, details: AssetDetails) -> None:
    known = DETAILS.get(turn.txn, details.asset)
    is_held = known or tables.balances(turn.txn, 0, details.asset)
    if is_held and (details.verified or not (known and known.verified)):
        DETAILS.put(turn.txn, details.asset, details)


def _begin(turn: Turn, action: Action, request: SendAssets | Burn, policy: Policy) -> Action:
    txn, rows = turn.txn, request.payments if isinstance(request, SendAssets) else ()
    tables.begin(txn)
    selection.check_payable(txn, turn.now, [row.to for row in rows])
    paid = [(row.to.script, row.asset, row.units or _all_of(txn, row.asset)) for row in rows]
    if any(units > MAX_ASSET_AMOUNT for _, _, units in paid):
        raise InvalidInput("that is more than one coin can carry: name an amount", "invalid_amount")
    burnt = {}
    if isinstance(request, Burn):
        burnt[request.asset] = request.units or _all_of(txn, request.asset)
    moves = [
        *(AssetMove(it[1], Units(-it[2]), r.to.address) for r, it in zip(rows, paid, strict=True)),
        *(AssetMove(asset, Units(-units)) for asset, units in burnt.items()),
    ]
    least = TERMS.need(txn).least_vtxo
    payments = tuple(replace(row.to, amount=least) for row in rows)
    action = replace(action, payments=payments, assets=tuple(moves), amount=-least * len(rows))
    script = addresses.give_out(turn, Purpose.VTXO).lock.script
    composer = Composer(txn, turn.now, policy, paid, burnt, script)
    awaited = [asset for asset, units in composer.wanted.items() if _must_wait(turn, asset, units)]
    if awaited:
        return _queue(turn, action)
    try:
        plan = composer.plan()
    except LacksSats as short:
        if comes_back(turn, short.missing):
            return _queue(turn, action)
        raise InsufficientFunds(short.message) from None
    sats = (output.amount for output in plan.outputs)
    payments = tuple(replace(to, amount=next(sats)) for to in payments)
    session = Session(action.id, plan, Submitting())
    return transfers.open_transfer(turn, replace(action, payments=payments), session)


def _queue(turn: Turn, action: Action) -> Action:
    return ledger.retract(turn, replace(action, owner=WALLET), Stage.QUEUED)


def _all_of(view: View, asset: str) -> int:
    """With none to spend it is one unit, so that the refusal can say where the rest is."""
    return max(1, UNITS.get(view, f"{asset} {Category.SPENDABLE}") + _returning(view, asset))


def _returning(view: View, asset: str) -> int:
    """The units that operations hold, and will give back as change or renewed."""
    busy = sum(UNITS.get(view, f"{asset} {each}") for each in (Category.ASKING, Category.RESERVED))
    running = (ledger.get(view, id) for id in (OPEN.keys(view) if busy else ()))
    moves = (move for action in running if action.inputs for move in action.assets)
    change = busy + sum(min(0, move.amount) for move in moves if move.asset == asset)
    return max(0, change) + _in_delegates_batch(view, asset)


def _in_delegates_batch(view: View, asset: str) -> int:
    if not UNITS.get(view, f"{asset} {Category.HELD}"):
        return 0
    held = (at for at, it in tables.HOLDINGS.items(view) if it.bucket == Category.HELD)
    vtxos = (VTXOS.need(view, at).vtxo for at in held)
    taken = (v for v in vtxos if v.lock.delegate and v.dispute.cause is DisputeCause.CALLED_SPENT)
    return sum(dict(vtxo.assets).get(asset, 0) for vtxo in taken)


def _must_wait(turn: Turn, asset: str, units: int) -> bool:
    """Raises if waiting would not help."""
    held = tables.balances(turn.txn, expiry_time(turn.txn, turn.now), asset).get(asset, Counter())
    missing = units - held[Category.SPENDABLE]
    if missing <= 0 or missing <= _returning(turn.txn, asset):
        return missing > 0
    message = f"cannot spend {units} of asset {asset} out of {held[Category.SPENDABLE]} spendable"
    if missing <= (expired := held[Category.RECOVERABLE]):
        raise FundsLocked(f"{message}; {expired} must be refreshed first, with `arknode refresh`")
    if missing <= expired + held[Category.HELD]:
        raise FundsLocked(f"{message}; {held[Category.HELD]} is pending")
    raise InsufficientFunds(message)
