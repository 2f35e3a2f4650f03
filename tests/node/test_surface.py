import inspect
import re
import typing
from pathlib import Path

import arknode
from tests.node import surface


def test_nothing_public_has_been_removed_or_changed(tmp_path):
    recorded = set(surface.RECORDED.read_text().splitlines())
    assert len(recorded) > 1_000
    assert sorted(recorded - surface.lines(tmp_path)) == []


def public_functions():
    for cls in (arknode.Node, arknode.Operation, arknode.EventStream):
        for name, member in inspect.getmembers(cls):
            function = getattr(member, "fget", member)
            if not name.startswith("_") and inspect.isroutine(function):
                yield name, inspect.unwrap(function)


def classes_in(hint):
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(part)
    if isinstance(hint, type) and hint.__module__.startswith("arknode"):
        yield hint


def test_every_type_that_a_method_takes_or_gives_is_exported():
    exported = {name: getattr(arknode, name) for name in arknode.__all__}
    used = {
        cls
        for _, function in public_functions()
        for hint in typing.get_type_hints(function, localns=exported).values()
        for cls in classes_in(hint)
    }
    assert used and used - set(exported.values()) == set()


def test_every_method_is_on_the_api_page():
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    named = set(re.findall(r"[`.](\w+)", page))
    assert {name for name, _ in public_functions()} - named == set()
