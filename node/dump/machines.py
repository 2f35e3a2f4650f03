"""The diagrams of the node's own state machines."""

from __future__ import annotations

from arknode.actors.machine import Diagram
from arknode.dump.wording import mermaid_text
from arknode.engine.wiring import own_flows

MACHINES = own_flows().diagrams


def mermaid(diagram: Diagram) -> str:
    lines = [f"[*] --> {state}" for state in diagram.starts]
    lines += [f"{a} --> {b}: {mermaid_text(when)}" for (a, b), when in diagram.edges.items()]
    lines += [f"{state} --> [*]" for state in diagram.ends]
    return "\n    ".join(["stateDiagram-v2", *lines])
