"""The unit in the manual is one that systemd accepts."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parent.parent / "docs" / "operations.md"
pytestmark = pytest.mark.skipif(
    not shutil.which("systemd-analyze"), reason="needs systemd-analyze, from the systemd package"
)


def complaints(tmp_path, change=lambda unit: unit):
    """An unknown or malformed setting is only a warning, so any word about the unit counts."""
    unit = re.search(r"```ini\n(\[Unit\]\n.*?)```", PAGE.read_text(), re.DOTALL)[1]
    file = tmp_path / "arknode.service"
    file.write_text(change(unit.replace("/opt/arknode/bin/arknode", sys.executable)))
    done = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
    said = (done.stdout + done.stderr).splitlines()
    return said if done.returncode else [line for line in said if file.name in line]


def test_systemd_accepts_the_unit(tmp_path):
    assert complaints(tmp_path) == []


def test_a_mistake_in_it_would_be_caught(tmp_path):
    assert complaints(tmp_path, lambda unit: unit.replace("Restart=always", "Restart=often"))
