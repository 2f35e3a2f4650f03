"""ARCHITECTURE.md against the code. Run as a module, this rewrites its diagrams."""

import re
from pathlib import Path

import pytest

from arknode.actors.policy import Policy
from arknode.dump.machines import MACHINES
from arknode.engine.wiring import own_actors
from tests.messages import schema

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
    named = {kind for cell in cells for kind in re.findall(r"`([\w.]+)[^`]*`", cell)}
    assert named == {actor.kind for actor in own_actors(Policy())}


@pytest.mark.parametrize("flow", ["channel", "offboard"])
def test_at_most_six_files_outside_a_flow_name_it(flow):
    """The devnet, its command and the simulator play the other side, so they do not count."""
    folders = ("protocol", "messages", "storage", "actors", "adapters", "node")
    files = (path for folder in folders for path in (PAGE.parent / folder).rglob("*.py"))
    texts = {str(path.relative_to(PAGE.parent)): path.read_text().lower() for path in files}
    others = [name for name in texts if flow not in name and "devnet" not in name]
    naming = [name for name in others if flow in texts[name]]
    assert 0 < len(naming) <= 6, naming


def test_no_new_kind_of_actor_can_take_a_name_from_a_host():
    released = (
        "channel channels errand exit fraud manager offboard offboards onchain packages pruner "
        "reaper receiver recovery restorer root round rounds scanner scheduler transfer vtxo wallet"
    )
    kinds = {actor.kind for actor in own_actors(Policy())}
    assert {kind for kind in kinds if not kind.startswith("ark.")} == set(released.split())


def test_no_new_tag_can_take_one_from_a_host():
    released = (
        "action ancestry backup channel channels errand event exit fraud manager offboard onchain "
        "operator packages problem pruner reaper receiver recovery restore rotation round rounds "
        "runtime scanner sync transfer vtxo wallet"
    )
    tags = (name for name, shape in schema.current().items() if shape.get("version"))
    assert {tag.partition(".")[0] for tag in tags} == {"ark", *released.split()}


if __name__ == "__main__":
    PAGE.write_text(with_current_diagrams(PAGE.read_text()))
