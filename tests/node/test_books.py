"""Statements add up, and a period that has ended stays as it was."""

import csv
import io
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import pytest

from arknode import InvalidInput
from arknode.api import periods
from arknode.protocol.uri import payment_uri
from arknode.storage import journal
from tests.books import DAY, assert_audited, outside_address

PERSIAN, FAMILY = "می\u200cگویم", "👩\u200d👩\u200d👧"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
AWKWARD = ('=HYPERLINK("x")', 'a" \\" ; b\\', "\u200d@cmd", PERSIAN, FAMILY, SCOTLAND)


def today(node):
    return datetime.fromtimestamp(node.now(), UTC).date()


def next_day(world):
    world.advance(DAY)
    world.settle()


def figures(statement):
    s = statement
    assert s.opening + s.received - s.sent - s.fees == s.closing
    assert s.opening + sum(line.amount - line.fee for line in s.lines) == s.closing
    return s.opening, s.received, s.sent, s.fees, s.closing


def test_each_day_opens_as_the_last_closed(world, alice, bob):
    alice.grant(100_000)
    first = today(alice)
    next_day(world)
    alice.pay(bob.address(), 21_000).result()
    fee = alice.pay(outside_address(), 9_000).result().fee
    second, held = today(alice), 70_000 - fee
    assert not alice.books.statement(second, second).closed
    next_day(world)

    assert figures(alice.books.statement(until=first)) == (0, 100_000, 0, 0, 100_000)
    day = alice.books.statement(str(second), str(second))
    assert (figures(day), day.closed) == ((100_000, 0, 30_000, fee, held), True)
    assert figures(alice.books.statement(today(alice))) == (held, 0, 0, 0, held)
    moments = (first - timedelta(1), first, second, alice.now())
    assert [alice.books.balance_at(when) for when in moments] == [0, 100_000, held, held]
    assert [m.kind for m in alice.history(until=first)] == ["receive"]
    assert [m.amount for m in alice.history(since=second, until=second)] == [-9_000 - fee, -21_000]
    assert alice.history(since=today(alice)) == []


def test_what_is_pending_at_midnight_belongs_to_the_next_day(world, alice):
    world.chain.auto_mine = False
    alice.deposit(30_000, onchain=True)
    day = today(alice)
    open = alice.books.statement(day)
    assert (open.closing, open.unbooked, alice.balance().total) == (0, 30_000, 30_000)
    world.clock.advance(DAY)
    world.chain.mine()
    alice.sync()
    assert figures(alice.books.statement(day, day)) == (0, 0, 0, 0, 0)
    assert figures(alice.books.statement(today(alice))) == (0, 30_000, 0, 0, 30_000)


def test_a_reorg_is_a_reversal_in_the_period_that_it_happens_in(world, alice):
    world.chain.auto_mine = False
    txid = alice.deposit(30_000, onchain=True).txid
    world.chain.mine()
    alice.sync()
    world.run(5)
    end = alice.now()
    closed = alice.books.statement(until=end)
    world.chain.reorg(1, drop=[txid])
    alice.sync()
    assert alice.books.statement(until=end) == closed
    after = alice.books.statement(end)
    assert figures(after) == (30_000, -30_000, 0, 0, 0)
    assert [line.reversal for line in after.lines] == [True]
    assert_audited(alice)


def test_a_clock_that_is_set_back_books_nothing_before_the_last_entry(world, alice, bob):
    alice.grant(50_000)
    world.run(5)
    alice.pay(bob.address(), 1_000).result()
    closed = alice.books.statement(until=alice.now())
    alice.process.skew = -3_600
    alice.pay(bob.address(), 2_000).result()
    assert alice.books.statement(until=closed.until).lines == closed.lines
    assert alice.books.statement().closing == 47_000


def test_an_exit_and_a_swept_coin_are_in_the_books(world):
    alice = world.wallet("alice", automatic=False)
    exiting, _ = alice.grant(50_000, 20_000)
    alice.deposit(10_000, onchain=True)
    operation = alice.exit([exiting])
    operation.wait()
    for _ in range(9):
        next_day(world)
        world.chain.mine(7)
        alice.sync()
    assert alice.balance().recoverable == 20_000
    fee = operation.result().fee
    assert figures(alice.books.statement()) == (0, 80_000, 0, fee, alice.balance().total)


def test_a_wallet_restored_from_its_words_books_the_past_when_it_was(world, alice, bob):
    alice.grant(100_000)
    first = today(alice)
    next_day(world)
    alice.pay(bob.address(), 21_000).result()
    second, words = today(alice), alice.mnemonic()
    alice.close()
    next_day(world)
    found = world.wallet("found", mnemonic=words)
    found.sync()
    day = found.books.statement(second, second)
    assert figures(day) == (100_000, 0, 21_000, 0, 79_000)
    assert [line.estimated for line in day.lines] == [True]
    assert found.books.balance_at(first) == 100_000
    assert_audited(found)


def test_a_store_without_a_journal_gets_one_from_its_history(world, alice, bob):
    alice.grant(100_000)
    next_day(world)
    alice.pay(bob.address(), 21_000).result()
    world.run(5)
    before = alice.books.statement(until=alice.now())
    with alice.process.store.write() as txn:
        for table in (journal.JOURNAL, journal.TOTALS):
            for key in list(table.keys(txn)):
                table.delete(txn, key)
    assert alice.books.statement(until=before.until) == before
    alice.pay(bob.address(), 1_000).result()
    assert alice.books.statement(until=before.until) == before
    assert figures(alice.books.statement(before.until)) == (79_000, 0, 1_000, 0, 78_000)


def test_labels_stay_text_and_bean_check_accepts_the_ledger(world, alice, bob, tmp_path):
    from beancount import loader

    alice.grant(100_000)
    next_day(world)
    for label in AWKWARD:
        alice.pay(payment_uri(bob.receive(label), None, 1_000, label)).result()
    alice.pay(outside_address(), 9_000).result()
    alice.deposit(5_000, onchain=True)
    statement = alice.books.statement(today(alice))
    bob.sync()
    assert {movement.label for movement in bob.history()} == set(AWKWARD)

    opening, *rows, closing = csv.DictReader(io.StringIO(statement.as_csv()))
    shown = [row["label"] for row in rows[:6]]
    assert shown == [f"'{label}" if "=" in label or "@" in label else label for label in AWKWARD]
    moved = sum(int(row["amount"]) - int(row["fee"]) for row in rows)
    assert int(opening["balance"]) + moved == int(closing["balance"]) == alice.balance().total

    text = statement.as_beancount()
    entries, errors, _ = loader.load_string(text)
    narrations = [entry.narration for entry in entries if hasattr(entry, "narration")]
    assert (narrations[1:7], errors) == (list(AWKWARD), [])
    off_by_one = text.replace(f" {statement.closing} SAT", f" {statement.closing + 1} SAT")
    assert loader.load_string(off_by_one)[1]
    assert not loader.load_string(alice.books.statement(until="2001-01").as_beancount())[1]
    (tmp_path / "books.beancount").write_text(text, "utf-8")
    command = [Path(sys.executable).with_name("bean-check"), tmp_path / "books.beancount"]
    checked = subprocess.run(command, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")


@pytest.mark.parametrize("label", ["a\u202eb", "a\nb", "a\x1b[2J", "a\U000e0041"])
def test_control_characters_are_still_no_label(alice, label):
    with pytest.raises(InvalidInput, match="printable"):
        alice.receive(label)


def test_dates_are_read_in_utc_and_a_day_or_month_is_taken_whole():
    march = 1_772_323_200
    assert periods.period("2026-03", "2026-03") == (march, march + 31 * DAY)
    assert periods.period(date(2026, 3, 1), "2026-03-01") == (march, march + DAY)
    berlin = datetime(2026, 3, 1, 1, tzinfo=timezone(timedelta(hours=1)))
    for moment in (berlin, "2026-03-01T01:00+01:00", "2026-03-01 00:00:00Z", str(march), march):
        assert periods.period(moment, moment) == (march, march)
    wrong = ("01/03/2026", "2026-02-30", "20260301", "", -1, float("nan"), datetime(2026, 3, 1))
    for when in wrong:
        with pytest.raises(InvalidInput):
            periods.period(when, None)
    with pytest.raises(InvalidInput, match="ends before"):
        periods.period("2026-04", "2026-02")
