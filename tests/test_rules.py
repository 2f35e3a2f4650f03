"""Every numbered rule and field fault is claimed by a test, and every claim names one.

Claims are read from the tests' source, so the result does not depend on which tests were selected.
"""

import ast
import re
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
SHARED = TESTS.parents[1] / "shared"
LISTS = {
    "behaviour.md": r"^- ([A-Z]\d+) ",
    "field-faults.md": r"^\*\*(FF\d+) ",
    "lightning.md": r"^(?:- )?\*\*(LF?\d+)\b",
    "delegation.md": r"^(?:- )?\*\*(DF?\d+)\b",
}


def claims(source):
    """The ids in `rule` markers: on a test, in `pytestmark`, or on one of a test's parameters."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("mark.rule"):
            yield from (
                each.value if isinstance(each, ast.Constant) else f"<{ast.unparse(each)}>"
                for each in node.args
            )


@pytest.fixture(scope="module")
def required():
    ids = []
    for name, pattern in LISTS.items():
        if not (SHARED / name).is_file():
            pytest.skip(f"the list of rules is not beside the checkout: no {SHARED / name}")
        found = re.findall(pattern, (SHARED / name).read_text(encoding="utf-8"), re.MULTILINE)
        assert found, f"{name} lists no ids in the form that is expected"
        ids += found
    return ids


@pytest.fixture(scope="module")
def claimed():
    """Each id, with a file that claims it."""
    sources = {path: path.read_text(encoding="utf-8") for path in TESTS.rglob("test_*.py")}
    return {
        id: str(path.relative_to(TESTS))
        for path, source in sources.items()
        if "mark.rule" in source
        for id in claims(source)
    }


def test_every_rule_is_claimed(required, claimed):
    unclaimed = [id for id in required if id not in claimed]
    assert not unclaimed, f"no test claims {', '.join(unclaimed)}"


def test_every_claim_names_a_rule(required, claimed):
    unknown = [f"{id} in {path}" for id, path in claimed.items() if id not in required]
    assert not unknown, f"no such rule: {', '.join(unknown)}"


def test_only_a_marker_is_a_claim_and_a_computed_one_matches_no_rule():
    source = """
pytestmark = pytest.mark.rule("A1")
# pytest.mark.rule("A2")
@pytest.mark.rule("A3", name)
def test_it():
    'pytest.mark.rule("A4")'
"""
    assert sorted(claims(source)) == ["<name>", "A1", "A3"]
