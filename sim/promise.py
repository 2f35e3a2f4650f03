"""The promise about expiry, judged from the chain each time that the run looks at its wallets.

A coin is owed to its user from a look that finds every condition met with time to spare, and for
as long as each later look does too. No node is asked when a coin expires, or whether it is safe.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from arknode.actors.policy import BLOCK
from arknode.api.health import Health, Level
from arknode.devnet.operator.records import Vtxo
from arknode.messages.coins import Purpose
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.sim import truth
from arknode.sim.run import HOUR, POLICY, Run, User, Watch
from arknode.sim.violation import Violation
from arknode.storage.coins import VTXOS

LEAST_NOTICE = 2 * HOUR
"""With a block for each batch that it hangs from, all the time that a node gets to save a coin."""
ALARM = 4 * HOUR
"""This near its deadline, or in the last fifth of a short life, `health` must say so of a coin."""
_FEES_MATTER = 12 * HOUR
"""An earlier lack of fees decides nothing: each look until the least notice judges afresh."""
_ALARMS = ("near_expiry", "expired", "not_running")
_CHILD_VBYTES, _SWEEP_VBYTES, _DUST = 170, 150, 330
"""Upper bounds."""


class Exposure(NamedTuple):
    deadline: float
    """When the operator can first sweep an output that the coin's exit must spend."""
    expiry: float
    """The same, or its batches' if that is sooner: publishing the top of a tree buys more time."""
    lifetime: float
    path: dict[str, Tx]
    """The transactions of that exit which are in no block."""


def look(run: Run) -> None:
    """Over a longer gap than two blocks, every node has been asleep."""
    awake, run.looked_at = run.world.now - run.looked_at <= 2 * BLOCK, run.world.now
    for user in run.users:
        _judge(run, user, awake)


def deadlines(run: Run, user: User) -> list[Exposure]:
    """Of the coins that are worth their exit, and unexpired or still owed. Nearest first."""
    open = (
        each
        for vtxo, each in _exposed(run, user).items()
        if _is_worth(run, vtxo, each)
        if each.expiry > run.world.now or user.watches[vtxo.outpoint].owed
    )
    return sorted(open, key=lambda each: each.expiry)


def forsaken(run: Run, user: User) -> list[Vtxo]:
    """Past their deadline and not exiting, though nobody has swept them and the means are there."""
    chain, records = run.world.chain, run.world.operator.records
    idle = (Outpoint(it.outpoint) for it in user.node.vtxos() if it.state != "unilateral_exit")
    held = (records.vtxos[at] for at in idle if truth.is_unspent(run, at))
    found = {vtxo: _exposure(run, vtxo) for vtxo in held if not vtxo.swept}
    means = _Means(run, user, {t: tx for each in found.values() for t, tx in each.path.items()})
    return [
        vtxo
        for vtxo, each in found.items()
        if each.deadline <= run.world.now and _is_worth(run, vtxo, each)
        if not any(chain.outspend(txin.outpoint) for tx in each.path.values() for txin in tx.inputs)
        if not means.excuse(0)
    ]


def _judge(run: Run, user: User, awake: bool) -> None:
    exposed = _exposed(run, user)
    means = _Means(run, user, {t: tx for each in exposed.values() for t, tx in each.path.items()})
    for vtxo, exposure in exposed.items():
        watch, left = user.watches[vtxo.outpoint], exposure.expiry - run.world.now
        is_worth = _is_worth(run, vtxo, exposure)
        watch.excuse = watch.excuse if awake else "asleep"
        if exposure.deadline <= run.world.now:
            _lapse(user, vtxo)
            run.tally.deadlines[f"expired_{watch.excuse if is_worth else 'too_small'}"] += 1
        elif excuse := means.excuse(left) if is_worth else "too_small":
            watch.excuse = excuse
        elif left >= LEAST_NOTICE + len(vtxo.commitment_txids) * BLOCK:
            watch.excuse = ""
        if is_worth and 0 < left <= min(ALARM, exposure.lifetime / 5):
            watch.alarmed = watch.alarmed or _is_alarmed(means.health)
        if watch.owed and left <= POLICY.critical_blocks * BLOCK and not watch.critical:
            watch.critical = True
            run.tally.deadlines["owed_and_held" if _is_held(user, vtxo) else "owed"] += 1


def _lapse(user: User, vtxo: Vtxo) -> None:
    watch = user.watches[vtxo.outpoint]
    watch.ended = True
    coin = f"{user.name}: {vtxo.outpoint} ({vtxo.amount} sat) passed its deadline"
    if watch.owed:
        raise Violation("expiry", f"{coin} while its node ran, reached the chain and had the fees")
    if watch.alarmed is False:
        raise Violation("warning", f"{coin}, with no critical alert of it")


def _is_held(user: User, vtxo: Vtxo) -> bool:
    return any(vtxo.outpoint in each.inputs for each in user.node.pending() if each.kind != "exit")


def _exposed(run: Run, user: User) -> dict[Vtxo, Exposure]:
    """A coin that the wallet has shown stays watched, whatever it says of it later."""
    vtxos, watches = run.world.operator.records.vtxos, user.watches
    for at in list(watches):
        if vtxos[at].ark_txid and not watches[at].ended:
            _pass_on(run, user, vtxos[at].ark_txid)
    with user.node.process.store.read() as view:
        shown = [at for at in map(Outpoint, VTXOS.keys(view)) if at in vtxos]
    watches.update({at: Watch() for at in shown if at not in watches})
    held = (at for at, watch in watches.items() if not watch.ended and _is_at_stake(run, at))
    found = ((vtxos[at], _exposure(run, vtxos[at])) for at in held)
    return {vtxo: exposure for vtxo, exposure in found if exposure.deadline < math.inf}


def _is_at_stake(run: Run, at: Outpoint) -> bool:
    """Until a block holds the batch that took a coin, the operator can still replace that batch."""
    chain, batch = run.world.chain, run.world.operator.records.vtxos[at].settled_by
    if batch and chain.transaction(batch) and not chain.confirmations(batch):
        return not chain.outspend(at)
    return truth.is_unspent(run, at)


def _pass_on(run: Run, user: User, txid: str) -> None:
    """Change is owed as its inputs were, unless those that were not could have made it."""
    records = run.world.operator.records
    payment, unowed = records.offchain_txs[txid], 0
    if not payment.is_final:
        return
    for at in payment.checkpoints:
        watch = user.watches.setdefault(at, Watch())
        watch.ended, unowed = True, unowed + (0 if watch.owed else records.vtxos[at].amount)
    own = set(user.scripts(Purpose.VTXO))
    for vtxo in (records.vtxos[at] for at in payment.vtxos):
        if vtxo.script in own and vtxo.amount > unowed:
            user.watches.setdefault(vtxo.outpoint, Watch()).excuse = ""


def _exposure(run: Run, vtxo: Vtxo) -> Exposure:
    """A block that takes one transaction of a tree starts the operator's delay afresh."""
    chain, first, path = run.world.chain, math.inf, dict[str, Tx]()
    txids = [vtxo.outpoint.txid] if all(map(chain.confirmations, vtxo.commitment_txids)) else []
    while txids:
        if (txid := txids.pop()) in path or chain.confirmations(txid):
            continue
        path[txid], delay = _step(run, txid)
        txids += (parents := [txin.outpoint.txid for txin in path[txid].inputs])
        for parent in map(chain.transaction, parents):
            if parent and parent.block:
                first = min(first, parent.block.time + delay)
    batches = filter(None, map(run.world.operator.records.batch_of, vtxo.commitment_txids))
    ends = [(first, math.inf)]
    for batch in batches:
        mined = chain.transaction(batch.commitment.txid) if batch.commitment else None
        if mined and mined.block:
            ends.append((mined.block.time + batch.expiry, batch.expiry))
    expiry, lifetime = min(ends)
    return Exposure(first, expiry, lifetime, path)


def _step(run: Run, txid: str) -> tuple[Tx, float]:
    """With the delay after which the operator can take its inputs."""
    operator = run.world.operator
    tx, expiry = _parsed(operator.records.txs[txid])
    is_payment = txid in operator.records.offchain_txs
    return tx, expiry or (operator.settings.checkpoint_delay if is_payment else math.inf)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[Tx, int]:
    psbt = Psbt.from_base64(text)
    expiry = psbt.inputs[0].expiry
    return psbt.finalize(), expiry.approx_seconds if expiry else 0


def _is_worth(run: Run, vtxo: Vtxo, exposure: Exposure) -> bool:
    cost = (_vbytes(exposure.path) + _SWEEP_VBYTES) * run.world.chain.fee_rate
    return vtxo.amount > cost + _DUST and not (vtxo.assets and vtxo.amount < POLICY.small_coin)


@dataclass
class _Means:
    """Whether a user can pay to publish all of these."""

    run: Run
    user: User
    txs: dict[str, Tx]

    @cached_property
    def health(self) -> Health:
        return self.user.node.health()

    def excuse(self, left: float) -> str:
        """The condition that is not met, for a coin with that long to live."""
        run, user = self.run, self.user
        if not user.node.process.alive or user.weather.disk_full:
            return "stopped"
        # A bad network or a flaky explorer passes within minutes, and excuses nothing.
        if run.world.devnet.explorer_traffic.limit != run.profile.explorer_limit:
            return "cut_off"
        return "" if left > _FEES_MATTER or self.suffice else "no_fees"

    @cached_property
    def suffice(self) -> bool:
        """A node that does not say that it is short is taken at its word."""
        return not (self._seem_short() and asks_for_fees(self.health))

    def _seem_short(self) -> bool:
        """Unconfirmed coins count. Those whose spend is in the user's own hands do not."""
        pending = (each for each in self.user.node.pending() if each.kind == "spend_onchain")
        taken = {at for spend in pending for at in spend.inputs}
        coins = truth.coins_on_chain(self.run, self.user, Purpose.ONCHAIN)
        held = sum(sats for at, sats in coins.items() if at not in taken)
        return held < _vbytes(self.txs) * self.run.world.chain.fee_rate + _DUST


def _is_alarmed(health: Health) -> bool:
    return any(each.level is Level.CRITICAL and each.code in _ALARMS for each in health.alerts)


def asks_for_fees(health: Health) -> bool:
    return any(alert.code == "no_fee_coin" for alert in health.alerts)


def _vbytes(txs: dict[str, Tx]) -> int:
    return sum(tx.vsize + _CHILD_VBYTES for tx in txs.values())
