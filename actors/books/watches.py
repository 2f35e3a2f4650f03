"""The transactions that actors expect: filing them, following them at the tip, and ending them."""

from __future__ import annotations

from arknode.actors.runtime.turn import Turn
from arknode.messages.chain import Block, Sighting
from arknode.messages.frozen import replace
from arknode.messages.scanner import SCANNER, Eventuality, Fate, Finding, Poll, TxNews
from arknode.storage.actions import SEQUENCES, next_number
from arknode.storage.scanner import SETTLED
from arknode.storage.txn import Txn, View, ordinal
from arknode.storage.wallet import EVENTUALITIES

REMEMBERED_BLOCKS = 1008
"""How far back a deep reorg has final transactions checked again."""


def filings(view: View) -> int:
    return SEQUENCES.get(view, "eventuality")


def file(turn: Turn, expected: Eventuality) -> None:
    """Filed again, it keeps what its owner has been told, and gains any further inputs."""
    key = f"{expected.txid} {expected.owner}"
    known = EVENTUALITIES.get(turn.txn, key)
    if known is None:
        filing = next_number(turn.txn, "eventuality")
        EVENTUALITIES.put(turn.txn, key, replace(expected, cause=turn.cause, filing=filing))
    elif (inputs := tuple(dict.fromkeys(known.inputs + expected.inputs))) != known.inputs:
        EVENTUALITIES.put(turn.txn, key, replace(known, inputs=inputs))


def forget(txn: Txn, txid: str, owner: str) -> None:
    EVENTUALITIES.delete(txn, f"{txid} {owner}")


def declared_final(turn: Turn, seen: Sighting | None) -> bool:
    """If it is in a block and not final yet, it is filed, so that the scanner will say when."""
    if seen is None or seen.block is None:
        return False
    if SETTLED.has(turn.txn, f"{ordinal(seen.block.height)} {seen.txid}"):
        return True
    if not EVENTUALITIES.has(turn.txn, f"{seen.txid} {turn.address}"):
        file(turn, Eventuality(seen.txid, turn.address, fate=Fate.CONFIRMED, block=seen.block))
        turn.tell(SCANNER, Poll())
    return False


def is_followed_in(view: View, txid: str, block: Block, owner: str) -> bool:
    """Whether the scanner has it in that block, and asks again at each tip until it is final."""
    filed = EVENTUALITIES.get(view, f"{txid} {owner}")
    return filed.block == block if filed else SETTLED.has(view, f"{ordinal(block.height)} {txid}")


def follow(turn: Turn, finding: Finding, known_filings: int) -> None:
    """Tell owners how it stands at the tip. One who filed after the look began may know better."""
    seen, rival = finding.sighting, finding.rival.txid if finding.rival else ""
    fate = Fate.UNSEEN if seen is None else Fate.CONFIRMED if seen.block else Fate.MEMPOOL
    news = TxNews(finding.txid, fate, seen.block if seen else None, rival)
    for key, filed in EVENTUALITIES.items(turn.txn, f"{finding.txid} "):
        told = replace(filed, fate=news.fate, block=news.block, rival=news.rival)
        if told != filed and filed.filing <= known_filings:
            EVENTUALITIES.put(turn.txn, key, told)
            _tell(turn, filed, news)


def resolution(finding: Finding) -> tuple[int, TxNews] | None:
    """The height that decides it, and the last word once that block is final."""
    seen, rival = finding.sighting, finding.rival
    if seen and seen.block:
        return seen.block.height, TxNews(finding.txid, Fate.FINAL, seen.block)
    if rival and rival.block:
        return rival.block.height, TxNews(finding.txid, Fate.DEAD, rival=rival.txid)
    return None


def resolve(turn: Turn, news: TxNews) -> None:
    txn = turn.txn
    for key, filed in EVENTUALITIES.items(txn, f"{news.txid} "):
        EVENTUALITIES.delete(txn, key)
        _tell(turn, filed, news)
    if news.block:
        SETTLED.put(txn, f"{ordinal(news.block.height)} {news.txid}")
        horizon = ordinal(news.block.height - REMEMBERED_BLOCKS)
        while (oldest := SETTLED.first_key(txn)) and oldest < horizon:
            SETTLED.delete(txn, oldest)


def _tell(turn: Turn, filed: Eventuality, news: TxNews) -> None:
    turn.cause = filed.cause
    turn.tell(filed.owner, news)
    turn.cause = ""
