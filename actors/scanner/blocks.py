"""Final blocks, in order: scanning them for the wallet, and checking each in one step.

A look says in which blocks our outputs and transactions lie, so only those are ever stored, and
the cursors cross any run of others at once.
"""

from __future__ import annotations

from arknode.actors.books import watches
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.chain import Unspent
from arknode.messages.frozen import replace
from arknode.messages.rotation import FORWARDER, BlockChecked, Schedule
from arknode.messages.scanner import SCANNER, Advance, Cursors, Looked, Notable, Poll
from arknode.messages.wallet import WALLET
from arknode.storage.rotation import stage_of
from arknode.storage.scanner import CURSORS, NOTABLE
from arknode.storage.txn import Txn, View, ordinal
from arknode.storage.wallet import IDENTITY


def start(txn: Txn, policy: Policy) -> None:
    """At the first block that was not final when the wallet was made."""
    if CURSORS.get(txn) is None:
        height = max(0, IDENTITY.need(txn).created_height - policy.final_confirmations + 2)
        CURSORS.put(txn, "", Cursors(height, height))


def take_in(turn: Turn, looked: Looked) -> None:
    """Note what the look found in final blocks, and go on to check them."""
    txn, before = turn.txn, CURSORS.need(turn.txn)
    assert looked.final
    final, found = looked.final.height, dict[int, Notable]()

    def at(height: int) -> Notable:
        # The wallet has nothing to take in of a block that was scanned before this was known.
        blank = Notable(height, acknowledged=height < before.next_to_scan)
        return found.get(height) or NOTABLE.get(txn, ordinal(height)) or blank

    for height, news in filter(None, map(watches.resolution, looked.findings)):
        if height < min(before.next_to_check, final + 1):  # Filed after its block was checked.
            watches.resolve(turn, news)
        elif height <= final and news not in (block := at(height)).resolved:
            found[height] = replace(block, resolved=(*block.resolved, news))
    for height, outputs in _outputs(txn, looked.unspent, before.next_to_scan, final).items():
        found[height] = replace(at(height), outputs=tuple(outputs))
    for height, block in found.items():
        NOTABLE.put(txn, ordinal(height), block)
    cursors = replace(before, final=looked.final, filings_seen=looked.filings)
    if cursors != before:
        CURSORS.put(txn, "", cursors)
    if cursors.next_to_check <= final:
        turn.tell(SCANNER, Advance(cursors.next_to_check))


def acknowledge(turn: Turn, height: int, policy: Policy) -> None:
    if block := NOTABLE.get(turn.txn, ordinal(height)):
        NOTABLE.put(turn.txn, ordinal(height), replace(block, acknowledged=True))
        _go_on(turn, policy)


def advance(turn: Turn, start: int, policy: Policy) -> None:
    cursors = CURSORS.need(turn.txn)
    if start != cursors.next_to_check:
        return
    if cursors.filings_awaited is None:
        CURSORS.put(turn.txn, "", replace(cursors, filings_awaited=watches.filings(turn.txn)))
    _go_on(turn, policy)


def _go_on(turn: Turn, policy: Policy) -> None:
    txn = turn.txn
    cursors = CURSORS.need(txn)
    assert cursors.final
    if cursors.filings_awaited is None or cursors.next_to_check > cursors.final.height:
        return
    if cursors.filings_awaited > cursors.filings_seen:
        # What one block caused may be in the very next, so it is asked about before going on.
        turn.tell(SCANNER, Poll())
        return
    end = cursors.final.height + 1
    while (cursors := CURSORS.need(txn)).next_to_check < (stop := _next_stop(txn, end)):
        _pass(turn, stop - 1)
    _scan(turn, min(end, cursors.next_to_check + policy.window))
    block = NOTABLE.get(txn, ordinal(cursors.next_to_check))
    if block and block.acknowledged and block.height < end:
        _check(turn, block)


def distrust(txn: Txn) -> None:
    """Forget what was found in the blocks not yet checked, as they may have been replaced."""
    cursors = CURSORS.need(txn)
    for key, block in NOTABLE.items(txn):
        NOTABLE.put(txn, key, Notable(block.height))
    CURSORS.put(txn, "", replace(cursors, next_to_scan=cursors.next_to_check))


def _outputs(
    view: View, unspent: tuple[Unspent, ...], first: int, last: int
) -> dict[int, list[Unspent]]:
    """By height, in canonical order, those under a key that counts at their block."""
    found: dict[int, list[Unspent]] = {}
    for output in sorted(unspent, key=lambda output: output.outpoint):
        if output.block and first <= (height := output.block.height) <= last:
            own = find_own(view, output.script)
            if own and stage_of(view, own.lock.key.epoch, height).counts:
                found.setdefault(height, []).append(output)
    return found


def _next_stop(view: View, end: int) -> int:
    first = NOTABLE.first_key(view)
    return end if first is None else min(end, int(first, 16))


def _scan(turn: Turn, end: int) -> None:
    cursors = CURSORS.need(turn.txn)
    if cursors.next_to_scan < end:
        for _, block in NOTABLE.items(turn.txn, start=ordinal(cursors.next_to_scan)):
            if block.height >= end:
                break
            turn.tell(WALLET, block)
        CURSORS.put(turn.txn, "", replace(cursors, next_to_scan=end))


def _check(turn: Turn, block: Notable) -> None:
    turn.call(FORWARDER, Schedule())
    NOTABLE.delete(turn.txn, ordinal(block.height))
    for news in block.resolved:
        watches.resolve(turn, news)
    _pass(turn, block.height)
    CURSORS.put(turn.txn, "", replace(CURSORS.need(turn.txn), filings_awaited=None))
    turn.tell(SCANNER, Advance(block.height + 1))


def _pass(turn: Turn, height: int) -> None:
    cursors = CURSORS.need(turn.txn)
    scanned = max(cursors.next_to_scan, height + 1)
    CURSORS.put(turn.txn, "", replace(cursors, next_to_scan=scanned, next_to_check=height + 1))
    turn.call(FORWARDER, BlockChecked(height))
