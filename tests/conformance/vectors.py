"""Loads the public test vectors, which live outside the repository."""

import csv
import json
import os
from pathlib import Path

import pytest

_BESIDE_CHECKOUT = Path(__file__).resolve().parents[3] / "shared" / "vectors"
FOLDER = Path(os.environ.get("ARKNODE_VECTORS") or _BESIDE_CHECKOUT)


def load(name):
    """The content of a JSON or CSV file. Skips the test, or the module, without the folder."""
    if not FOLDER.is_dir():
        reason = f"no test vectors in {FOLDER}: set ARKNODE_VECTORS to their folder"
        pytest.skip(reason, allow_module_level=True)
    text = (FOLDER / name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines())) if name.endswith(".csv") else json.loads(text)
