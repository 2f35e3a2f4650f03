"""The invariants that are judged at the end: each wallet's word against the truth."""

from __future__ import annotations

from collections import Counter

from arknode.home.layout import STORE
from arknode.messages.actions import Finality, Status
from arknode.messages.coins import Purpose
from arknode.messages.errors import NotFound
from arknode.protocol.outpoint import Outpoint
from arknode.sim import asset_plays, truth
from arknode.sim.run import POLICY, Order, Run, User
from arknode.sim.violation import Violation
from arknode.storage.scanner import CURSORS
from arknode.storage.store import DATA_FILE

WORTH_A_SWEEP = 1_000


def judge_settled(run: Run) -> None:
    """With nothing pending, every book must be exact."""
    for order in run.orders:
        _check_paid_once(run, order)
        if not (order.forgotten or order.by_row):
            _check_outcome(run, order)
    for user in run.users:
        _check_holdings(run, user)
        _check_fees(run, user)
        _check_scanner(run, user)
        _check_receipts(user)
    _check_conservation(run)
    for plays in run.plays:
        plays.judge(run)


def _judge_signers(run: Run) -> None:
    for user in run.users:
        for refusal in user.cold.refusals if user.cold else ():
            raise Violation("signer", f"it refused the honest node of {user.name}: {refusal}")


def judge_always(run: Run) -> None:
    """What holds however the run ended."""
    _judge_signers(run)
    for order in run.orders:
        _check_paid_once(run, order)
    asset_plays.check_units(run)
    for user in run.users:
        run.audit(user)
        run.check_dump(user)
        user.secrets.check((user.node.directory / STORE / DATA_FILE).read_bytes(), "the store")
        run.digest.update(repr((user.node.balance(), user.node.history())).encode())


def _payments(run: Run, order: Order, script: bytes) -> list[int]:
    """A restored wallet may send its own change to an address that its lost disk gave out."""
    paid = truth.payments_to(run, script, onchain=order.onchain)
    reused = any(script in user.earlier_scripts.get(Purpose.VTXO, ()) for user in run.users)
    return [sats for sats in paid if not reused or order.payments[script] in (None, sats)]


def _check_paid_once(run: Run, order: Order) -> None:
    for script, amount in order.payments.items():
        paid = _payments(run, order, script)
        is_repeated = sum(paid) > order.named_sats if order.named_sats else len(paid) > 1
        if is_repeated or (paid and amount not in (None, paid[0])):
            message = f"{order.key} was for {amount or 'whole coins'}, and paid {paid}"
            raise Violation("paid_once", f"{order.user.name}: {message}")


def _check_outcome(run: Run, order: Order) -> None:
    try:
        succeeded = order.user.node.operation(key=order.key).status is Status.SUCCESSFUL
    except NotFound:
        succeeded = False
    for script in order.payments:
        paid = _payments(run, order, script)
        if bool(paid) != succeeded:
            said = "succeeded" if succeeded else "did not succeed"
            raise Violation("paid_once", f"{order.user.name}: {order.key} {said}, and paid {paid}")


def _check_holdings(run: Run, user: User) -> None:
    node, real = user.node, truth.coins(run, user)
    claimed = {coin.outpoint: coin.amount for coin in node.vtxos()}
    claimed |= {coin.outpoint: coin.amount for coin in node.onchain_coins()}
    for outpoint, amount in sorted(real.items() ^ claimed.items()):
        fault = "does not know of" if outpoint in real else "counts a coin that is gone,"
        raise Violation("accounting", f"{user.name} {fault} {outpoint} ({amount} sat)")

    for coin in node.vtxos():
        carried = run.world.operator.records.vtxos[Outpoint(coin.outpoint)].assets
        if coin.assets != carried:
            message = f"shows {coin.assets} on {coin.outpoint}, which carries {carried}"
            raise Violation("assets", f"{user.name} {message}")
        published = run.world.chain.confirmations(Outpoint(coin.outpoint).txid)
        if published and coin.amount > WORTH_A_SWEEP:
            message = f"{coin.outpoint} ({coin.amount} sat) is on chain, and nothing sweeps it"
            raise Violation("liveness", f"{user.name}: {message}")


def _check_receipts(user: User) -> None:
    """None is settled twice, and one that is not settled waits for a block or a coin of ours."""
    node = user.node
    told = Counter(event.operation for event in node.events() if event.kind == "settled")
    waits = any(coin.finality != "settled" or coin.state != "live" for coin in node.vtxos())
    for it in node.history(status=Status.SUCCESSFUL):
        is_open = it.finality in (Finality.UNCONFIRMED, Finality.PRECONFIRMED, Finality.EXPIRED)
        if told[it.id] > 1 or (is_open and not waits):
            message = f"receipt {it.id} is {it.finality}, and was settled {told[it.id]} times"
            raise Violation("receipts", f"{user.name}: {message}")


def _check_scanner(run: Run, user: User) -> None:
    final = run.world.chain.height - POLICY.final_confirmations + 1
    with user.node.process.store.read() as view:
        stands = CURSORS.need(view).next_to_check
    if stands <= final:
        raise Violation("liveness", f"{user.name}: the scanner stands at {stands} of {final}")


def _check_fees(run: Run, user: User) -> None:
    for fee, inputs, scripts in truth.operator_fees(run, user):
        # Several requests can share an intent, each with an input and a cap of its own.
        usual = min(3, len(inputs)) * POLICY.fee_cap(sum(inputs))
        orders = (it for it in run.orders if it.user is user and scripts & it.payments.keys())
        if fee > max([usual, *(order.max_fee or 0 for order in orders)]):
            raise Violation("fees", f"{user.name} paid the operator {fee} sat on {sum(inputs)}")
    booked = sum(movement.fee for movement in user.node.history(status=Status.SUCCESSFUL))
    paid = truth.fees(run, user) + sum(plays.fees(run, user) for plays in run.plays)
    # A restored history only estimates past fees.
    if not (user.restores or paid - truth.windfall_fees(run, user) <= booked <= paid):
        raise Violation("fees", f"{user.name} paid {paid} sat in fees, and shows {booked}")


def _check_conservation(run: Run) -> None:
    """All that came in is held, went to whom it was meant for, or was a fee."""
    came = truth.income(run) + sum(truth.windfall(run, user) for user in run.users)
    came += sum(plays.traded(run) for plays in run.plays)
    held = sum(sum(truth.coins(run, user).values()) for user in run.users)
    held += sum(each.amount for each in truth.stakes(run) if truth.is_unspent(run, each.outpoint))
    outlets = (script for order in run.orders if order.onchain for script in order.payments)
    left = sum(sum(truth.payments_to(run, script, onchain=True)) for script in outlets)
    fees = sum(truth.fees(run, user) for user in run.users)
    if came != held + left + fees:
        message = f"{came} sat came in; {held} is held, {left} was paid out and {fees} in fees"
        raise Violation("accounting", f"{message}, which leaves {came - held - left - fees}")
