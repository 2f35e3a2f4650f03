"""How a run ends: the faults heal, and everything must settle."""

from __future__ import annotations

import math

from arknode.actors.scripts import find_own
from arknode.devnet.chain import Chain
from arknode.messages.actions import Kind
from arknode.messages.exit import WaitingForDelay
from arknode.protocol.tx import TxOut
from arknode.sim.chain_plays import see_through
from arknode.sim.passing import live_through
from arknode.sim.plays import fund, wake
from arknode.sim.promise import asks_for_fees
from arknode.sim.run import HOUR, Run, User
from arknode.sim.violation import Violation
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.backup import COPY
from arknode.storage.exits import JOBS

SHORT_PAUSES = (70, 400, HOUR, 3 * HOUR)
FEE_COIN = 150_000
SMALL_COIN = 4_000
_MOST_PASSES = 300


def heal(run: Run) -> None:
    world = run.world
    for user in run.users:
        user.heal()
    world.keep_appointments(math.inf)
    world.at_once(heal_servers, run)
    for user in run.users:
        wake(user)


def heal_servers(run: Run) -> None:
    run.world.operator.faults.clear()
    run.world.chain.auto_mine = True
    _unpin(run.world.chain)


def _unpin(chain: Chain) -> None:
    """Drop what a reorg put back beyond the reach of any fee child, as a real mempool comes to."""
    if all(each.fee for each in chain.mempool()):
        return
    chain.mine()
    for txid in [each.tx.txid for each in chain.mempool() if not each.fee]:
        family = {txid}
        for each in chain.mempool():
            if any(txin.outpoint.txid in family for txin in each.tx.inputs):
                family.add(each.tx.txid)
        if len(family) > 2:
            chain.evict(txid)


def settle(run: Run) -> None:
    """Within two lifetimes of a batch."""
    short, long = list(SHORT_PAUSES), [run.profile.settings.batch_expiry / 8] * 16
    while long:
        for user in run.users:
            do_own_part(run, user)
        for plays in run.plays:
            plays.finish(run)
        drive(run)
        for user in run.users:
            _rescan(run, user)
        if not (restless := [user for user in run.users if not is_at_rest(user)]):
            return
        if short and all(_only_waits(user, run.world.now + sum(short)) for user in restless):
            short.clear()
        live_through(run, (short or long).pop(0))
    raise unsettled(run)


def unsettled(run: Run) -> Violation:
    for user in run.users:
        for stuck in user.node.pending():
            message = f"{user.name}: {stuck.kind} {stuck.id} waits for {stuck.waiting_for!r}"
            return Violation("liveness", f"{message} ({stuck.problem})")
    return Violation("liveness", "funds are pending or the chain is unread, with no operation open")


def is_at_rest(user: User) -> bool:
    """An explorer's rate limit outlasts its fault, and hides the chain meanwhile."""
    if user.node.pending():
        return False
    health = user.node.health()
    is_blind = any(alert.code == "chain_unreachable" for alert in health.alerts)
    return not (health.pending or health.balance.pending or is_blind)


def _only_waits(user: User, until: float) -> bool:
    """It has operations open, and each is put off past that time or sits out an exit's delay."""
    with user.node.process.store.read() as view:
        actions = [ACTIONS.need(view, id) for id in OPEN.keys(view)]
        timelocked = all(isinstance(job.state, WaitingForDelay) for job in JOBS.values(view))
    waits = [timelocked if it.kind is Kind.EXIT else it.not_before > until for it in actions]
    return bool(waits) and all(waits)


def _rescan(run: Run, user: User) -> None:
    """The words alone show no unpaid address, so one that is paid later needs another scan."""
    with user.node.process.store.read() as view:
        if COPY.has(view, ""):
            return
        scripts = (script for given in user.earlier_scripts.values() for script in given)
        unwatched = [script for script in scripts if find_own(view, script) is None]
    records, chain = run.world.operator.records, run.world.chain
    if any(records.vtxos_of(script) or chain.utxos(script) for script in unwatched):
        run.attempt(user.node.restore)
        drive(run)


def do_own_part(run: Run, user: User) -> None:
    """Only what a node cannot: decide, sign elsewhere, and bring money. No user saves a VTXO."""
    lacks_coins, stranded = False, set[str]()
    for movement in user.node.pending():
        if movement.kind == "spend_onchain":
            run.attempt(see_through, run, user, movement)
        elif movement.stage == "prepared":
            run.attempt(user.node.commit, movement.id)
            run.attempt(user.node.cancel, movement.id)
        elif movement.problem and movement.problem.code == "inputs_gone":
            stranded.update(movement.inputs)
        lacks_coins |= movement.kind == "payout" and bool(movement.problem)
    if any(coin.outpoint in stranded for coin in user.node.onchain_coins()):
        run.attempt(user.node.sweep)  # A deposit has no deadline, so where it goes is up to them.
    assets_wait = any(coin.assets and coin.outpoint in stranded for coin in user.node.vtxos())
    if assets_wait and not user.node.balance().spendable:  # They cannot pay for their own refresh.
        (made,) = run.world.operator.grant([TxOut(SMALL_COIN, user.node.script())])
        run.funding[made.outpoint] = SMALL_COIN
    if lacks_coins or asks_for_fees(user.node.health()):
        fund(run, user, FEE_COIN, onchain=True)


def drive(run: Run) -> None:
    """Sync every wallet until that makes nothing new: what one finishes, another must hear of."""
    for _ in range(_MOST_PASSES):
        before = news(run)
        for user in run.users:
            run.attempt(user.node.sync, timeout=600)
        run.world.settle()
        if news(run) == before:
            return
        follow_chain(run)
    raise Violation("liveness", "the wallets never stop making transactions")


def follow_chain(run: Run) -> None:
    """What polling would do, without its waits: look at each new tip, until none comes."""
    for _ in range(_MOST_PASSES):
        before = run.world.chain.height
        look_at_chain(run)
        if run.world.chain.height == before:
            return
    raise Violation("liveness", "the wallets never stop making transactions")


def look_at_chain(run: Run) -> None:
    for user in run.users:
        user.node.process.poll_chain()
    run.world.settle()


def news(run: Run) -> tuple[int, ...]:
    records = run.world.operator.records
    return run.world.chain.height, len(records.vtxos), len(records.unfinished)
