"""The invariants that are judged at the end, from the chain and the operator's records."""

from __future__ import annotations

from arknode.actors.scripts import scripts_for
from arknode.layout import STORE
from arknode.messages.actions import Status
from arknode.messages.coins import Purpose
from arknode.messages.errors import NotFound
from arknode.sim.run import Order, Run, User
from arknode.sim.violation import Violation
from arknode.storage.store import DATA_FILE


def judge(run: Run) -> None:
    for order in run.orders:
        _check_paid_once(run, order)
    for user in run.users:
        _check_holdings(run, user)
        run.audit(user)
        user.secrets.check((user.node.directory / STORE / DATA_FILE).read_bytes(), "the store")
        run.digest.update(repr((user.node.balance(), user.node.history())).encode())
    _check_conservation(run)


def true_coins(run: Run, user: User) -> dict[str, int]:
    """What the operator and the chain say that this user has."""
    records, chain = run.world.operator.records, run.world.chain
    with user.node.process.store.read() as view:
        offchain = scripts_for(view, Purpose.VTXO)
        onchain = scripts_for(view, Purpose.BOARDING) + scripts_for(view, Purpose.ONCHAIN)
    vtxos = (vtxo for script in offchain for vtxo in records.vtxos_of(script))
    coins: dict[str, int] = {
        vtxo.outpoint: vtxo.amount
        for vtxo in vtxos
        if not vtxo.spent and not chain.outspend(vtxo.outpoint)
    }
    return coins | {c.outpoint: c.output.amount for script in onchain for c in chain.utxos(script)}


def _check_holdings(run: Run, user: User) -> None:
    node, truth = user.node, true_coins(run, user)
    claimed = {coin.outpoint: coin.amount for coin in node.vtxos()}
    claimed |= {coin.outpoint: coin.amount for coin in node.onchain_coins()}
    for outpoint, amount in sorted(truth.items() ^ claimed.items()):
        fault = "does not know of" if outpoint in truth else "counts a coin that is gone,"
        raise Violation("accounting", f"{user.name} {fault} {outpoint} ({amount} sat)")


def _payments(run: Run, order: Order) -> list[int]:
    if not order.onchain:
        return [vtxo.amount for vtxo in run.world.operator.records.vtxos_of(order.script)]
    return [coin.output.amount for coin in run.world.chain.utxos(order.script)]


def _check_paid_once(run: Run, order: Order) -> None:
    try:
        succeeded = order.user.node.operation(key=order.key).status is Status.SUCCESSFUL
    except NotFound:
        succeeded = False
    paid = _payments(run, order)
    if len(paid) != succeeded or (paid and order.amount not in (None, paid[0])):
        said = "succeeded" if succeeded else "did not succeed"
        raise Violation("paid_once", f"{order.user.name}: {order.key} {said}, and paid {paid}")


def _check_conservation(run: Run) -> None:
    """All that came in is held, went to whom it was meant for, or is a fee that history shows."""
    chain, records = run.world.chain, run.world.operator.records
    exists = (at for at in run.funding if at in records.vtxos or chain.transaction(at[:64]))
    came = sum(run.funding[outpoint] for outpoint in exists)
    held = sum(sum(true_coins(run, user).values()) for user in run.users)
    left = sum(sum(_payments(run, order)) for order in run.orders if order.onchain)
    movements = (m for user in run.users for m in user.node.history(status=Status.SUCCESSFUL))
    fees = sum(movement.fee for movement in movements)
    if came != held + left + fees:
        message = f"{came} sat came in; {held} is held, {left} was paid out and {fees} in fees"
        raise Violation("accounting", f"{message}, which leaves {came - held - left - fees}")
