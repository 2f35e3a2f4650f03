"""Oversized input gets our own error, and costs little."""

import inspect
import itertools
import time

import pytest

from arknode import ArknodeError, InvalidInput, Node, Policy, Refused
from arknode.api.inputs import MAX_ITEMS
from arknode.home import config
from arknode.protocol.amounts import AmountError, format_btc
from arknode.protocol.recipients import MAX_FILE_SIZE, RecipientsError
from arknode.protocol.uri import payment_uri
from tests.protocol.test_recipients import A, read

HUGE = 10**5000
GOOD = f"{A},1000\n"
FILES = {
    "one-letter rows": ("", "a\n"),
    "one-letter rows after a good one": (GOOD, "a\n"),
    "empty rows": (GOOD, " \n"),
    "good rows": ("", GOOD),
    "one wide row": (GOOD, "a,"),
    "wide rows": (GOOD, "a," * 999 + "\n"),
    "headings": ("", "sat,to " * 999 + "\n"),
    "headings, then an address": (("sat," * 999 + "\n") * 9 + GOOD, "a" * 99 + "\n"),
    "accents": (GOOD, "a" + "\u0301\u0316" * 4000 + "\n"),
    "quotes": (GOOD, '" '),
}


@pytest.mark.parametrize("name", FILES)
def test_largest_file_is_refused_in_little_cpu_time(name):
    head, row = (part.encode() for part in FILES[name])
    data = head + row * ((MAX_FILE_SIZE - len(head)) // len(row))
    read(GOOD)  # Imports are not counted.
    start = time.process_time()
    with pytest.raises(RecipientsError):
        read(data)
    assert time.process_time() - start < 1


def test_million_empty_rows_of_a_spreadsheet_are_skipped():
    assert read(GOOD + ",,\n" * 2**20) == [(A, 1000, "")]


def test_too_many_recipients_are_refused_before_any_is_read(alice):
    with pytest.raises(Refused, match="20000 recipients are too many") as refusal:
        alice.send([("no address", 1_000)] * 20_000)
    assert refusal.value.code == "too_large"


def calls(node, kind):
    """Each public method with each parameter whose annotation has that word, and the rest valid."""
    usual = {"to": node.address(), "address": node.address(onchain=True), "amount": 1_000}
    for name, method in inspect.getmembers(Node, inspect.isfunction):
        if name.startswith("_") or name in ("close", "of"):
            continue
        parameters = list(inspect.signature(method).parameters.values())[1:]
        needed = {
            p.name: usual.get(p.name, 1 if p.annotation in ("int", "Amount") else "x")
            for p in parameters
            if (p.default is p.empty and p.kind is not p.VAR_KEYWORD) or p.name == "amount"
        }
        for p in parameters:
            if p.kind is not p.VAR_KEYWORD and any(word in p.annotation for word in kind):
                yield getattr(node, name), needed, p.name


def test_no_call_raises_a_raw_error_for_a_huge_number(alice):
    refused = 0
    for method, needed, name in calls(alice, [""]):
        for value in (HUGE, -HUGE, [HUGE], [(alice.address(), HUGE)], {"x": HUGE}):
            try:
                method(**{**needed, name: value})
            except ArknodeError:
                refused += 1
    assert refused > 500


def test_huge_number_is_named_without_its_digits(alice):
    with pytest.raises(InvalidInput, match="more than 38 digits") as refusal:
        alice.send(alice.address(), HUGE)
    assert refusal.value.code == "invalid_amount"
    with pytest.raises(InvalidInput, match="max_inputs must be"):
        config.checked(Policy(max_inputs=HUGE))
    with pytest.raises(InvalidInput):
        alice.dump_html(limit=-HUGE)
    for show in (lambda: format_btc(HUGE), lambda: payment_uri(A, amount=-HUGE)):
        with pytest.raises(AmountError):
            show()


def test_no_call_reads_an_endless_iterable_far(alice):
    tried = 0
    for method, needed, name in calls(alice, ["Iterable", "Sequence", "Recipients"]):
        endless = itertools.count()
        with pytest.raises(InvalidInput) as refusal:
            method(**{**needed, name: endless})
        assert (refusal.value.code, next(endless)) == ("too_large", MAX_ITEMS + 1)
        tried += 1
    assert tried > 10
