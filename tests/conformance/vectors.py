"""Loads the public test vectors, which live outside the repository."""

import csv
import json
import os
from pathlib import Path

import pytest

_BESIDE_CHECKOUT = Path(__file__).resolve().parents[3] / "shared" / "vectors"
FOLDER = Path(os.environ.get("ARKNODE_VECTORS") or _BESIDE_CHECKOUT)


def folder():
    """Skips the test, or the module, if there is none."""
    if not FOLDER.is_dir():
        reason = f"no test vectors in {FOLDER}: set ARKNODE_VECTORS to their folder"
        pytest.skip(reason, allow_module_level=True)
    return FOLDER


def load(name):
    """The content of a JSON or CSV file."""
    text = (folder() / name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines())) if name.endswith(".csv") else json.loads(text)


def each(name, *path, where=bool):
    """The cases under these keys of a file. There must be some, so that no loop checks nothing."""
    cases = load(name)
    for key in path:
        cases = cases[key]
    cases = list(filter(where, cases))
    assert cases, f"{name} has no cases under {path}"
    return cases


unhex = bytes.fromhex
