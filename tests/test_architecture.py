"""ARCHITECTURE.md against the code. Run as a module, this rewrites its diagrams."""

import re
from pathlib import Path

from arknode.actors.policy import Policy
from arknode.dump.machines import MACHINES
from arknode.engine.wiring import own_actors

PAGE = Path(__file__).parents[1] / "ARCHITECTURE.md"


def with_current_diagrams(text):
    diagrams = (f"### {m.title}\n\n```mermaid\n{m.mermaid().strip()}\n```\n" for m in MACHINES)
    return text.partition("### ")[0] + "\n".join(diagrams)


def test_the_state_diagrams_are_current():
    text = PAGE.read_text()
    assert text == with_current_diagrams(text)


def test_the_table_of_owners_names_every_kind_of_actor():
    table = PAGE.read_text().partition("## Ownership")[2].partition("\n\nEvery")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    named = {kind for cell in cells for kind in re.findall(r"`(\w+)[^`]*`", cell)}
    assert named == {actor.kind for actor in own_actors(Policy())}


if __name__ == "__main__":
    PAGE.write_text(with_current_diagrams(PAGE.read_text()))
