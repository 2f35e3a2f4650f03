"""Whatever a call hands back can be stored or sent on as JSON."""

import dataclasses
import importlib
import inspect
import json
import re

import arknode
from tests.books import outside_address

NOT_RESULTS = {"Flow", "Policy", "Presigned", "Sweepable"}
"""Callers make these."""


def public_classes():
    found = {name: getattr(arknode, name) for name in arknode.__all__}
    return {name: cls for name, cls in found.items() if inspect.isclass(cls)}


def returned_classes():
    """Also those that a public method or property returns, and `arknode` does not export."""
    for cls in public_classes().values():
        for name, member in inspect.getmembers(cls):
            function = inspect.unwrap(getattr(member, "fget", member)) if name[0] != "_" else None
            if inspect.isfunction(function) and function.__module__.startswith("arknode"):
                names = vars(importlib.import_module(function.__module__))
                for word in re.findall(r"\w+", str(function.__annotations__.get("return"))):
                    yield word, names.get(word)


def test_every_public_result_has_as_json():
    classes = {**dict(returned_classes()), **public_classes()}
    results = {name for name, cls in classes.items() if dataclasses.is_dataclass(cls)}
    results = (results | {"Operation", "Balance"}) - NOT_RESULTS
    assert {"Event", "Synced", "ExitQuote", "Statement"} < results
    assert [name for name in sorted(results) if not hasattr(classes[name], "as_json")] == []


def test_results_and_events_survive_json(alice, bob):
    alice.grant(50_000, 20_000)
    operation = alice.pay([(bob.address(), 1_000, "a"), (outside_address(), 1_000, "b")])
    results = [operation, operation.result(), *operation.rows, *operation.movement.payments]
    results += [alice.sync(), alice.exit_quote(all=True), alice.books.statement(), *alice.events()]
    for result in results:
        assert json.loads(json.dumps(result.as_json())) == result.as_json() != {}


def test_state_calls_a_dry_run_a_preview_and_a_receipt_successful(world, alice, bob):
    alice.grant(50_000)
    preview, (receipt,) = alice.send(bob.address(), 1_000, dry_run=True), alice.history()
    assert (preview.status, preview.as_json()["state"]) == ("pending", "preview")
    assert "pending" not in repr(preview)
    assert (receipt.stage, receipt.state) == ("submitted", "successful")
    assert alice.prepare(bob.address(), 1_000).state == "prepared"
    assert alice.now() == int(world.now)
