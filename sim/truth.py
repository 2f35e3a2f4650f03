"""Where the money is, by the chain and the operator's records. No wallet's books are read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from arknode.devnet.chain import TxRecord
from arknode.devnet.operator.records import Vtxo
from arknode.messages.coins import Purpose
from arknode.protocol.outpoint import Outpoint
from arknode.sim.plays import Stake
from arknode.sim.run import Run, User
from arknode.sim.thief import HIDEOUT


def coins_on_chain(run: Run, user: User, *purposes: Purpose) -> dict[str, int]:
    utxos = (coin for script in user.scripts(*purposes) for coin in run.world.chain.utxos(script))
    return {coin.outpoint: coin.output.amount for coin in utxos}


def is_unspent(run: Run, outpoint: Outpoint) -> bool:
    """A payment that was never finalized has made no outputs, so its inputs keep the value."""
    records = run.world.operator.records
    vtxo = records.vtxos.get(outpoint)
    if vtxo is None or not all(map(run.world.chain.transaction, vtxo.commitment_txids)):
        return False  # The operator goes on listing what a double-spent commitment would have made.
    given = vtxo.spent and vtxo.ark_txid not in records.unfinished
    return not (given or run.world.chain.outspend(outpoint))


def coins(run: Run, user: User) -> dict[str, int]:
    records = run.world.operator.records
    vtxos = (vtxo for script in user.scripts(Purpose.VTXO) for vtxo in records.vtxos_of(script))
    held: dict[str, int] = {v.outpoint: v.amount for v in vtxos if is_unspent(run, v.outpoint)}
    return held | coins_on_chain(run, user, Purpose.BOARDING, Purpose.ONCHAIN)


def stakes(run: Run) -> list[Stake]:
    return [stake for plays in run.plays for stake in plays.stakes(run)]


def assets(run: Run, user: User) -> Counter[str]:
    """By the operator's records, which go on listing them on a coin that has exited."""
    records, held = run.world.operator.records, Counter[str]()
    for script in user.scripts(Purpose.VTXO):
        for vtxo in records.vtxos_of(script):
            if not vtxo.spent or vtxo.ark_txid in records.unfinished:
                held.update(vtxo.assets)
    return held


def payments_to(run: Run, script: bytes, *, onchain: bool) -> list[int]:
    if onchain:
        return [coin.output.amount for coin in run.world.chain.utxos(script)]
    records = run.world.operator.records
    # A payment that the operator never finalized has made no VTXO, yet a block can hold it.
    mined = (each.tx for each in run.world.chain.history(script) if each.block)
    unlisted = (out for tx in mined if tx.txid in records.unfinished for out in tx.outputs)
    paid = [vtxo.amount for vtxo in records.vtxos_of(script)]
    return paid + [output.amount for output in unlisted if output.script == script]


def _paid_for_twice(run: Run, user: User) -> Iterator[tuple[Vtxo, TxRecord]]:
    """Coins that the operator paid for in a batch, each with the sweep that it then allowed."""
    chain, records = run.world.chain, run.world.operator.records
    for vtxo in (it for script in user.scripts(Purpose.VTXO) for it in records.vtxos_of(script)):
        is_settled = vtxo.settled_by and chain.transaction(vtxo.settled_by)
        spend = chain.outspend(vtxo.outpoint) if is_settled else None
        if spend and spend.txid != vtxo.spent_by and (sweep := chain.transaction(spend.txid)):
            yield vtxo, sweep


def _offboarded_too(run: Run, user: User) -> Iterator[Vtxo]:
    """Coins that the operator paid for in a batch, and also in an offboard."""
    chain, records = run.world.chain, run.world.operator.records
    own = set(user.scripts(Purpose.VTXO))
    batches = (
        records.batches[id] for at, id in records.commitments.items() if chain.transaction(at)
    )
    renewed = {at for batch in batches for intent in batch.intents for at in intent.vtxos}
    for txid, offboard in records.offboards.items():
        twice = renewed.intersection(offboard.forfeits) if chain.transaction(txid) else ()
        yield from (records.vtxos[at] for at in twice if records.vtxos[at].script in own)


def windfall(run: Run, user: User) -> int:
    swept = (vtxo for vtxo, _ in _paid_for_twice(run, user))
    return sum(vtxo.amount for vtxo in (*swept, *_offboarded_too(run, user)))


def windfall_fees(run: Run, user: User) -> int:
    """Of both ways out. Whichever came second is booked as a receipt, less its fee."""
    records, twice = run.world.operator.records, dict(_paid_for_twice(run, user))
    batches = filter(None, map(records.batch_of, {vtxo.settled_by for vtxo in twice}))
    coins = {vtxo.outpoint for vtxo in twice}
    intents = (it for batch in batches for it in batch.intents if coins.intersection(it.vtxos))
    return sum(intent.fee for intent in intents) + sum(sweep.fee for sweep in twice.values())


def income(run: Run) -> int:
    """All that users were given. A paper key's coin counts once it has been moved."""
    chain, records = run.world.chain, run.world.operator.records
    given = (at for at in run.funding if at in records.vtxos or chain.coin(Outpoint(at)))
    paper = (coin for user in run.users for coin in user.paper_coins.items())
    return sum(run.funding[at] for at in given) + sum(s for at, s in paper if chain.outspend(at))


def own_transactions(run: Run, user: User) -> list[TxRecord]:
    """Those on chain whose fee this user paid."""
    chain, records = run.world.chain, run.world.operator.records
    scripts = user.scripts(*Purpose)
    own = set(scripts)
    found = {
        record.tx.txid: record
        for script in scripts
        for record in chain.history(script)
        if any(spent.script in own for spent in record.prevouts)
        or any(txin.outpoint in user.paper_coins for txin in record.tx.inputs)
    }
    for stake in stakes(run):
        if stake.funder is user and (spend := chain.outspend(stake.outpoint)):
            record = chain.transaction(spend.txid)
            found |= {spend.txid: record} if record and record.fee else {}
    return [
        record
        for txid, record in found.items()
        if txid not in records.commitments and record.tx.outputs[0].script != HIDEOUT
    ]


def operator_fees(run: Run, user: User) -> Iterator[tuple[int, list[int], set[bytes]]]:
    """Each intent and offboard of this user that was carried out: fee, inputs and scripts paid."""
    records, chain = run.world.operator.records, run.world.chain
    own = set(user.scripts(Purpose.VTXO, Purpose.BOARDING))
    staked = {stake.outpoint for stake in stakes(run) if stake.funder is user}
    for txid, batch_id in records.commitments.items():
        for intent in records.batches[batch_id].intents if chain.transaction(txid) else ():
            spent = {at: records.vtxos[at].output for at in intent.vtxos}
            spent |= {deposit.outpoint: deposit.output for deposit in intent.deposits}
            if staked & spent.keys() or any(output.script in own for output in spent.values()):
                paid = {out.script for out in (*intent.offchain_outputs, *intent.onchain_outputs)}
                yield intent.fee, [output.amount for output in spent.values()], paid
    for txid, offboard in records.offboards.items():
        vtxos = [records.vtxos[at] for at in offboard.forfeits]
        if chain.transaction(txid) and vtxos[0].script in own:
            paid = {out.script for out in offboard.tx.outputs}
            yield offboard.fee, [vtxo.amount for vtxo in vtxos], paid


def fees(run: Run, user: User) -> int:
    to_miners = sum(record.fee for record in own_transactions(run, user))
    return to_miners + sum(fee for fee, *_ in operator_fees(run, user))
