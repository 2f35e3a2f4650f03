"""The diagrams of the node's own state machines, for documentation."""

from __future__ import annotations

from dataclasses import astuple

from arknode.actors.machine import Diagram
from arknode.dump.wording import mermaid_text
from arknode.engine.wiring import own_flows


class Machine(Diagram):
    def mermaid(self) -> str:
        lines = [f"[*] --> {state}" for state in self.starts]
        lines += [f"{a} --> {b}: {mermaid_text(when)}" for (a, b), when in self.edges.items()]
        lines += [f"{state} --> [*]" for state in self.ends]
        return "\n    ".join(["stateDiagram-v2", *lines])


MACHINES = tuple(Machine(*astuple(diagram)) for diagram in own_flows().diagrams)
