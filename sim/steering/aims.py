"""Scripts that lead to the rare edges of the state diagrams."""

from __future__ import annotations

_RETRIED = "coin withhold refresh @round:waiting heal"
_OVERTAKEN = "deaf 0 slow_blocks publish mine look"
_HELD = "coin slow_blocks withhold refresh @round:waiting outage"
_STORED = "slow_blocks exit follow no_broadcast delay look"
_SWEPT = "slow_blocks exit follow delay look"
_DENIED = "slow_blocks withhold offboard @offboard:prepared @offboard:ready"
_LEFT_FREE = f"{_DENIED} rate_moves as_first_release @offboard:failed heal restart"
_PAID = "slow_blocks invoice pay_invoice mine look"
_GIVE_UP = "outage exit finish_exit 70"
_DUE = "delegate 40 fall_due"
_D = "@ark.delegate"
_UNSIGNED = ("registering", "registered", "acked", "nonces_sent", "tree_signed")


def _hold(phase: str) -> str:
    """Or a batch would call on it before the script could act."""
    return "no_batch" if phase in ("registered", "queued") else ""


SCRIPTS = {
    "restart_in_queue": (
        "coin no_batch refresh @round:registered restart lose:Intent 1 batch_of:1 2"
    ),
    "cancel_retry": "coin outage refresh @round:failed @round:assembling cancel",
    "cancel_offer": "coin deaf refresh @round:registering cancel",
    "crash_at_start": "coin crash_start refresh @round:withdrawing heal retry_letters",
    "leave": "coin leave @round:signatures_sent",
    "lost_ack": "coin lose:/ack refresh @round:acked @round:registering",
    **{
        f"cut_{name}_{phase}": f"{opening} {_hold(phase)} @round:{phase} cut 1"
        for name, opening in (("first", "coin refresh"), ("second", _RETRIED))
        for phase in _UNSIGNED
    },
    "outage_on_retry": f"{_RETRIED} @round:registering outage 1",
    **{
        f"overtaken_{phase}": f"{_RETRIED} {_hold(phase)} @round:{phase} {_OVERTAKEN}"
        for phase in _UNSIGNED
    },
    "end_unheard": "coin slow_blocks refresh @round:signatures_sent deaf 1 mine look",
    "refresh_reorged": "coin slow_blocks refresh @round:waiting mine look unmine look",
    "recovery_reorged": (
        "brief_coin kill expire heal slow_blocks @round:waiting 1 mine look unmine look"
    ),
    "backup_in_queue": "coin leave @round:registered back_up outage restore 150",
    "backup_withdrawing": (
        "coin no_batch leave @round:registered cut @round:withdrawing back_up heal restore"
    ),
    "exit_overtaken_then_reorg": f"{_HELD} no_broadcast exit 0 publish mine look unmine look",
    "exit_of_reserved_cancelled": "coin deaf refresh @round:registering exit cancel",
    "exit_of_signed_cancelled": f"{_HELD} exit cancel",
    "exit_of_spending_cancelled": "coin lose:/submit pay exit cancel",
    "exit_cancelled_too_late": (
        "brief_coin slow_blocks no_broadcast exit kill expire bury heal look bury look"
    ),
    "slept_through_expiry": "brief_coin outage kill expire restart 7500",
    "prepared_too_long": "brief_coin prepare kill expire heal 1",
    "forfeit_outlived": f"brief_coin {_DENIED} kill expire heal 150",
    "spent_behind_backup": "coin back_up pay 1 restore 5",
    "spent_behind_expiry": "brief_coin back_up pay 1 kill expire restore 5",
    "spent_behind_forfeit": (
        "coin lose:/finish offboard @offboard:prepared back_up rate_moves 150 pay 1 restore 150"
    ),
    "payment_taken_up_late": (
        "brief_coin lose:/finalize pay @transfer:finalizing kill expire restore 5"
    ),
    "void_live": "shaky_coin double_spend look",
    "void_expired": "overcharge shaky_coin expire_unmined sync 1 double_spend look",
    "void_reserved": "shaky_coin deaf refresh 0 double_spend look",
    "void_forfeiting": "shaky_coin withhold refresh @round:waiting double_spend look",
    "void_spending": "shaky_coin prepare double_spend look",
    "void_offboard": "shaky_coin lose:/finish offboard @offboard:prepared double_spend look 5",
    "expiry_undone": "overcharge shaky_coin expire_unmined sync 1 remine look 1",
    "terms_fit": "coin prepare rotate_signer commit 5",
    "terms_outgrown": "coin prepare new_checkpoints commit 5",
    "payment_refused": "coin prepare unroll commit 5",
    "finalize_overtaken": (
        "tiny_coin lose:/finalize pay @transfer:finalizing unroll heal bury look 70"
    ),
    "close": "channel close 5",
    "close_overtaken": (
        "channel lose:/finalize as_peer lose:/finalize close force_close finish_exit 130"
    ),
    "close_unsigned": (
        "channel as_peer stall:SignCheckpoints close as_peer force_close finish_exit 130"
    ),
    "close_behind_backup": (
        "channel as_peer close back_up 5 unroll_close no_signer restore look 130"
    ),
    "split": "split @offboard:confirming bury look",
    "split_refused": "split new_checkpoints 5",
    "split_exited": f"slow_blocks split @offboard:registering {_GIVE_UP}",
    "offboard_seen_late": f"coin {_DENIED} publish look",
    "offboard_reply_lost": "coin unheard:/finish offboard @offboard:prepared 0 look",
    "offboard_revived": f"coin {_DENIED} rate_moves @offboard:failed publish_anyway look",
    "old_offboard_revived": f"coin {_LEFT_FREE} publish look",
    "old_offboard_revived_late": (
        f"brief_coin {_LEFT_FREE} overcharge expire sync 1 publish_anyway look"
    ),
    "offboard_paid_while_voiding": f"coin {_DENIED} rate_moves @offboard:voiding publish look",
    "offboard_not_voided": (
        f"brief_coin {_DENIED} rate_moves overcharge @offboard:voiding @offboard:ready expire"
        " sync 1 publish_anyway look"
    ),
    "offboard_exited_then_paid": f"coin {_DENIED} {_GIVE_UP} publish_anyway look",
    "offboard_reorged": (
        "coin slow_blocks offboard @offboard:confirming mine look its_tx censor look"
        f" double_spend look {_GIVE_UP}"
    ),
    "offboard_lost": (
        f"coin slow_blocks offboard @offboard:confirming its_tx censor look {_GIVE_UP}"
    ),
    "offboard_unsent": f"coin slow_blocks offboard @offboard:signed its_tx censor {_GIVE_UP}",
    "offboard_dead": (
        f"coin slow_blocks offboard @offboard:signed its_tx censor double_spend look {_GIVE_UP}"
    ),
    "invoice_reorged": f"{_PAID} unmine look",
    "invoice_dropped": f"{_PAID} 130 drop look bury look resend look",
    "invoice_paid_late": (
        "slow_blocks invoice @ark.invoice:expired pay_invoice mine look unmine look"
    ),
    "invoice_cancelled": "invoice cancel_invoice",
    "invoice_withdrawn": "invoice @ark.invoice:expired cancel_invoice",
    "sweep_unheard": (
        f"coin {_SWEPT} mine look stall:scanner unmine no_broadcast empty_mempool sync"
        " stall:exit redo_sweep bury look 70 heal sync"
    ),
    "sweep_evicted": f"coin {_SWEPT} no_broadcast empty_mempool mine look",
    "delay_reorged": "coin slow_blocks exit follow undo_exit look",
    "delay_overtaken": f"{_HELD} exit follow publish_anyway mine look",
    "stored_sweep_reorged": f"coin {_STORED} undo_exit look",
    "stored_sweep_relocked": f"coin {_STORED} undo_exit redo_path look",
    "sweep_reorged": f"coin {_SWEPT} undo_exit look kill redo_path delay redo_sweep heal look",
    "sweep_reorged_and_buried": (
        f"coin {_SWEPT} mine look stall:exit bury look undo_exit look stall:none sync"
        " stall:exit redo_path delay redo_sweep bury look heal sync"
    ),
    "sweep_relocked": f"coin {_SWEPT} undo_exit redo_path look kill delay redo_sweep heal look",
    "sweep_relocked_and_buried": (
        f"coin {_SWEPT} mine look stall:exit bury look undo_exit redo_path look stall:none"
        " sync stall:exit delay redo_sweep bury look heal sync"
    ),
    "stored_sweep_overtaken": f"{_HELD} {_STORED} publish_anyway mine look",
    "sweep_overtaken": f"{_HELD} {_SWEPT} no_broadcast empty_mempool publish_anyway mine look",
    "lightning_paid": "solver pay_lightning 5 lightning_invoice be_paid 5",
    "lightning_unquoted": "solver:silent pay_lightning lightning_invoice",
    "lightning_unroutable": "solver:unroutable pay_lightning 5",
    "lightning_unfunded": "solver lose:/submit pay_lightning heal new_checkpoints 100 delay 5",
    "lightning_unpaid": "solver lightning_invoice delay 5",
    "lightning_unclaimed": (
        "solver lose:/submit lightning_invoice be_paid @ark.lightning_receive:claiming kill"
        " delay 70 heal 70"
    ),
    "renewal": f"{_DUE} {_D}:resting {_D}:idle come_back 5",
    **{
        f"delegate_cut_{phase}": f"{_DUE} {_hold(phase)} {_D}:{phase} outage 1"
        for phase in ("opening", "registering", "queued", "acked", "nonces_sent", "tree_signed")
    },
    "delegate_lost_ack": f"{_DUE} lose:/ack {_D}:acked {_D}:queued",
    "delegate_two_batches": f"{_DUE} batch_of:1 {_D}:resting",
    "delegate_end_unheard": f"{_DUE} batch_of:1 miss:batchFinalized {_D}:resting",
    "spent_while_expired": (
        "overcharge brief_coin kill expire restart sync 1 back_up heal sync refresh 5 bury"
        " restore 5"
    ),
    "delegate_called_early": f"{_DUE} batch_of:1 hasty {_D}:resting",
    "delegated_coin_spent": "delegate coin 330 pay 5",
    "request_unsent": "delegate coin lose:/v1/delegate 330 pay 5",
    "request_withdrawn": "delegate coin lose:/v1/delegate 330 stop_delegating 5",
    "request_unsigned": "delegate coin no_signer 330 stop_delegating 5",
    "renewal_reorged": (
        f"{_DUE} slow_blocks {_D}:resting mine come_back sync 1 unmine look mine look"
    ),
    "renewal_void": (
        f"{_DUE} slow_blocks {_D}:resting mine come_back sync 1 unmine look last_commitment"
        " double_spend look exit_all finish_exit"
    ),
    "exit_overtaken_in_vain": (
        f"{_HELD} no_broadcast exit 0 publish mine look last_commitment double_spend look heal"
        " finish_exit"
    ),
    "void_once_final": "shaky_coin bury look double_spend look",
    "expired_unswept": "brief_coin overcharge no_sweep kill expire restart 9000",
}
