"""From format 1, which had a table and timers of its own for coins outside the balance."""

from __future__ import annotations

from arknode.messages.channels import CHANNEL
from arknode.messages.coins import NO_KEY, Coin, CustomScript, Live, Lock, Purpose, Spent, Vtxo
from arknode.messages.recovery import RECOVERY, RECOVERY_ONLY, RecoveryVtxo
from arknode.messages.runtime import Timer
from arknode.messages.vtxo import WAKE, Tick, vtxo_address
from arknode.protocol.ancestry import Role
from arknode.protocol.taproot import TapTree
from arknode.storage import coins, runtime
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.balance import expiry_time
from arknode.storage.channels import channel_at
from arknode.storage.expiry import counts_blocks, expiry_of
from arknode.storage.fraud import CHANGED, GUARDED
from arknode.storage.meta import META
from arknode.storage.txn import Txn, View


def merge_coin_tables(txn: Txn) -> None:
    for row in coins.FORMAT_1_CUSTOM.values(txn):
        outpoint = row.outpoint
        was_timed = runtime.TIMERS.has(txn, f"{RECOVERY} {outpoint}")
        runtime.cancel_timer(txn, RECOVERY, outpoint)
        coins.FORMAT_1_CUSTOM.delete(txn, outpoint)
        if coins.is_known(txn, outpoint):  # Its script turned out to be the wallet's own.
            GUARDED.delete(txn, outpoint)
            CHANGED.put(txn, outpoint)
            continue
        state = Spent(row.spent_by) if row.spent_by else Live()
        # With no timer it had expired or was on chain, and had been given its last warning.
        coin = Coin(_describe(txn, row), state, reminded_left=None if was_timed else 0)
        (coins.ENDED_COINS if row.spent_by else coins.COINS).put(txn, outpoint, coin)
        coins.reindex(txn, None, coin)
        if was_timed and not row.spent_by:  # At once: the coin then sets its own time.
            timer = Timer(META.add(txn, "seq"), 0.0, Tick())
            runtime.set_timer(txn, vtxo_address(outpoint), WAKE, timer)


def _describe(view: View, row: RecoveryVtxo) -> Vtxo:
    txid = row.outpoint.txid
    made_by = ANCESTORS.need(view, txid).ancestor
    template = CHANNEL if channel_at(view, row.outpoint) else RECOVERY_ONLY
    custom = CustomScript(template, row.leaves, in_balance=False)
    script = TapTree(row.leaves).output_script
    return Vtxo(
        row.outpoint,
        row.amount,
        Lock(Purpose.VTXO, script, NO_KEY, b"", b"", row.delay, custom),
        created_at=0,
        expires_at=row.expires_at,
        lifetime=expiry_of(view, txid, expiry_time(view, 0))[1],
        depth=made_by.depth,
        commitments=tuple(made_by.lifetimes),
        preconfirmed=made_by.role is not Role.TREE,
        counts_blocks=counts_blocks(view, txid),
    )
