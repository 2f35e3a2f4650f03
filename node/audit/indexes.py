"""Every index and counter, worked out again from the records that it stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.messages.actions import Stage, Status
from arknode.messages.codec import CodecError, Record, UnknownTag, decode
from arknode.storage import actions, coins, runtime
from arknode.storage.ancestry import ANCESTORS, SPENDERS
from arknode.storage.balance import BALANCE, BUCKETS, BY_CATEGORY, Category
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import SCRIPTS, SCRIPTS_FOR


def check_records(view: View) -> Iterator[Finding]:
    for table in (runtime.STATES, runtime.MAIL, runtime.OUTBOX, runtime.TIMERS, actions.ACTIONS):
        for key, data in table.raw(view):
            try:
                decode(data, Record)
            except UnknownTag:
                pass  # A host program's own record.
            except CodecError as error:
                yield Finding("unreadable", f"{table.name} {key}", error.message)
    for key, letter in runtime.DEAD.items(view):
        message = f"mail to {letter.mail.to} was never handled: {letter.reason}"
        yield Finding("dead_letter", f"dead letter {int(key, 16)}", message)


def check_coins(view: View) -> Iterator[Finding]:
    categories, sizes, unconfirmed, buckets = {}, {}, {}, Counter[str]()
    for key, coin in coins.VTXOS.items(view):
        category = coins.category_of(coin)
        if category is None or key != coin.vtxo.outpoint or coins.ENDED_VTXOS.has(view, key):
            yield Finding("index_mismatch", f"vtxo {key}", "it is both held and ended, or misfiled")
            continue
        categories[coins.category_key(coin, category)] = str(coin.vtxo.amount)
        buckets[category.bucket] += coin.vtxo.amount
        if category is Category.SPENDABLE:
            sizes[coins.size_key(coin)] = ""
        if coin.vtxo.unconfirmed:
            unconfirmed[key] = ""
    by_height = {key: "" for key, coin in coins.COINS.items(view) if coin.vtxo.counts_blocks}
    for utxo in coins.UTXOS.values(view):
        buckets[coins.utxo_bucket(utxo)] += utxo.amount
    yield from compare(view, BY_CATEGORY, categories)
    yield from compare(view, coins.BY_SIZE, sizes)
    yield from compare(view, coins.UNCONFIRMED, unconfirmed)
    yield from compare(view, coins.BY_HEIGHT, by_height)
    for bucket in BUCKETS:
        if (stored := BALANCE.get(view, bucket)) != buckets[bucket]:
            message = f"it says {stored} sat, and its coins hold {buckets[bucket]}"
            yield Finding("balance_mismatch", f"balance {bucket}", message)


def check_actions(view: View) -> Iterator[Finding]:
    history, open_, queue = {}, {}, {}
    for id, action in actions.ACTIONS.items(view):
        history[ordinal(action.seq)] = id
        if action.status is Status.PENDING:
            open_[id] = action.owner
            if action.stage is Stage.QUEUED:
                queue[ordinal(action.seq)] = id
    yield from compare(view, actions.HISTORY, history)
    yield from compare(view, actions.OPEN, open_)
    yield from compare(view, actions.QUEUE, queue)
    for key, binding in actions.KEYS.items(view):
        if not actions.ACTIONS.has(view, binding.action):
            yield Finding("index_mismatch", f"key {key!r}", "its operation is missing")


def check_scripts(view: View) -> Iterator[Finding]:
    expected = {}
    for key, own in SCRIPTS.items(view):
        expected[f"{own.lock.purpose} {key}"] = ""
        if own.lock.script.hex() != key:  # Damage from before the store had checksums.
            yield Finding("store_damaged", f"script {key}", "its record holds another script")
    yield from compare(view, SCRIPTS_FOR, expected)


def check_ancestors(view: View) -> Iterable[Finding]:
    expected = {
        str(txin.outpoint): txid
        for txid, row in ANCESTORS.items(view)
        for txin in row.ancestor.tx.inputs
    }
    return compare(view, SPENDERS, expected)


def check_timers(view: View) -> Iterator[Finding]:
    """A timer is either yet to fire, or its firing is in the mail."""
    keys = (*runtime.DUE.keys(view), *runtime.DUE_ASIDE.keys(view))
    letters = (*runtime.MAIL.values(view), *runtime.MAIL_ASIDE.values(view))
    due = {key.split(" ", 1)[1] for key in keys}
    fired = {f"{mail.to} {mail.timer}" for mail in letters if mail.timer}
    timers = set(runtime.TIMERS.keys(view))
    for key in sorted(timers - due - fired):
        yield Finding("index_mismatch", f"timer {key}", "it will never fire")
    for key in sorted(due - timers):
        yield Finding("index_mismatch", f"timer {key}", "it is due, but does not exist")


CHECKS = (check_records, check_coins, check_actions, check_scripts, check_ancestors, check_timers)
