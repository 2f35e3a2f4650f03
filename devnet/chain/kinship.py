"""The relay rules that weigh a transaction against its relatives and rivals in the mempool."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from arknode.devnet.chain import standard
from arknode.devnet.chain.errors import Rejected
from arknode.devnet.chain.ledger import Ledger, TxRecord
from arknode.protocol.tx import TRUC_VERSION, Tx

_TRUC_VSIZE = 10_000
_TRUC_CHILD_VSIZE = 1_000
_FAMILY_COUNT = 25
_FAMILY_VSIZE = 101_000
_MAX_REPLACED = 100


def fee_of(records: Iterable[TxRecord]) -> int:
    return sum(record.fee for record in records)


def vsize_of(records: Iterable[TxRecord]) -> int:
    return sum(record.vsize for record in records)


def check(ledger: Ledger, group: Sequence[TxRecord]) -> tuple[str, ...]:
    """Raise `Rejected`, or give the txids that must leave the mempool for `group` to enter."""
    rivals = [txid for record in group for txid in ledger.conflicts(record.tx)]
    siblings: list[str] = []
    for record in group:
        parents = _parents(ledger, group, record.tx)
        _check_truc(ledger, record.tx, parents)
        _check_dust_is_swept(record.tx, parents)
        if record.tx.version == TRUC_VERSION and parents and parents[0].txid in ledger.pool:
            siblings += [txid for txid in ledger.children(parents[0].txid) if txid not in rivals]
    if len(ledger.with_descendants(siblings)) > 1:  # Only a reorg leaves so many.
        raise Rejected("TRUC-violation", "its parent would exceed descendant count limit")
    replaced = ledger.with_descendants(rivals + siblings)
    ancestors = ledger.with_ancestors(txid for each in group for txid in ledger.parents(each.tx))
    leaving = {record.tx.txid for record in replaced}
    if any(record.tx.txid in leaving for record in ancestors):
        raise Rejected("bad-txns-spends-conflicting-tx")
    _check_family_size([*ancestors, *group])
    for ancestor in ancestors:
        family = ledger.with_descendants([ancestor.tx.txid])
        _check_family_size([*(each for each in family if each.tx.txid not in leaving), *group])
    if replaced and len(group) > 1:
        _check_package_replacement(group, ancestors, replaced)
    elif replaced:
        note = " (including sibling eviction)" if siblings else ""
        _check_replacement(ledger, group[0], rivals + siblings, replaced, note)
    return tuple(record.tx.txid for record in replaced)


def _parents(ledger: Ledger, group: Sequence[TxRecord], tx: Tx) -> list[Tx]:
    spent = {txin.outpoint.txid for txin in tx.inputs}
    in_group = [record.tx for record in group if record.tx.txid in spent]
    return [ledger.pool[txid].tx for txid in ledger.parents(tx)] + in_group


def _check_truc(ledger: Ledger, tx: Tx, parents: Sequence[Tx]) -> None:
    """BIP431: version 3 mixes with no other, and has one unconfirmed parent or one child."""

    def name(tx: Tx) -> str:
        return f"{'' if tx.version == TRUC_VERSION else 'non-'}version=3 tx {tx.txid}"

    for parent in parents:
        if (parent.version == TRUC_VERSION) != (tx.version == TRUC_VERSION):
            raise Rejected("TRUC-violation", f"{name(tx)} cannot spend from {name(parent)}")
    if tx.version != TRUC_VERSION:
        return
    if len(parents) > 1 or (parents and ledger.parents(parents[0])):
        raise Rejected("TRUC-violation", f"tx {tx.txid} would have too many ancestors")
    if tx.vsize > (limit := _TRUC_CHILD_VSIZE if parents else _TRUC_VSIZE):
        excess = f"{tx.vsize} > {limit} virtual bytes"
        raise Rejected("TRUC-violation", f"{name(tx)} is too big: {excess}")


def _check_dust_is_swept(tx: Tx, parents: Sequence[Tx]) -> None:
    spent = {txin.outpoint for txin in tx.inputs}
    for parent in parents:
        if any(parent.outpoint(vout) not in spent for vout in standard.dust_outputs(parent)):
            detail = f"tx {tx.txid} did not spend parent's ephemeral dust"
            raise Rejected("missing-ephemeral-spends", detail)


def _check_family_size(family: Sequence[TxRecord]) -> None:
    if len(family) > _FAMILY_COUNT or vsize_of(family) > _FAMILY_VSIZE:
        limit = f"over {_FAMILY_COUNT} related transactions or {_FAMILY_VSIZE} vbytes"
        raise Rejected("too-long-mempool-chain", limit)


def _check_replacement(
    ledger: Ledger, new: TxRecord, direct: Sequence[str], replaced: Sequence[TxRecord], note: str
) -> None:
    rivals = [ledger.pool[txid] for txid in direct]
    if not all(_pays_faster([new], [rival]) for rival in rivals):
        detail = f"rejecting replacement {new.tx.txid}; new feerate <= old feerate"
        raise Rejected(f"insufficient fee{note}", detail)
    if len(replaced) > _MAX_REPLACED:
        raise Rejected(f"too many potential replacements{note}")
    old_parents = {txid for rival in rivals for txid in ledger.parents(rival.tx)}
    if not old_parents.issuperset(ledger.parents(new.tx)):
        raise Rejected("replacement-adds-unconfirmed")
    _check_pays_for_relay([new], replaced, f"insufficient fee{note}")


def _check_package_replacement(
    group: Sequence[TxRecord], ancestors: Sequence[TxRecord], replaced: Sequence[TxRecord]
) -> None:
    failed = "package RBF failed: "
    if len(group) != 2:
        raise Rejected(failed + "package must be 1-parent-1-child")
    if ancestors:
        raise Rejected(failed + "new transaction cannot have mempool ancestors")
    if len(replaced) > _MAX_REPLACED:
        raise Rejected(failed + "too many potential replacements")
    _check_pays_for_relay(group, replaced, failed + "insufficient anti-DoS fees")
    if not _pays_faster(group, group[:1]):
        raise Rejected(failed + "package feerate is less than or equal to parent feerate")
    if not _pays_faster(group, replaced):
        raise Rejected(failed + "insufficient feerate: does not improve feerate diagram")


def _pays_faster(new: Sequence[TxRecord], old: Sequence[TxRecord]) -> bool:
    return fee_of(new) * vsize_of(old) > fee_of(old) * vsize_of(new)


def _check_pays_for_relay(new: Sequence[TxRecord], old: Sequence[TxRecord], reason: str) -> None:
    extra, least = fee_of(new) - fee_of(old), standard.relay_fee(vsize_of(new))
    start = f"rejecting replacement {new[-1].tx.txid}"
    if extra < 0:
        detail = f"less fees than conflicting txs; {fee_of(new)} < {fee_of(old)} sats"
        raise Rejected(reason, f"{start}, {detail}")
    if extra < least:
        detail = f"not enough additional fees to relay; {extra} < {least} sats"
        raise Rejected(reason, f"{start}, {detail}")
