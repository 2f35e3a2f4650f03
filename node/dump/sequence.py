"""A trace as text, and as a Mermaid sequence diagram."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from arknode.actors.runtime.outbox import WORKERS
from arknode.dump.inert import inert
from arknode.dump.model import OperationTrace, Step
from arknode.dump.wording import mermaid_text, sats, short, span

CALLER = "caller"
RESTART = "the node restarted"
SHORTENED = "Its oldest messages have made room for newer ones."
_LONGEST_CYCLE = 8


def title(trace: OperationTrace) -> str:
    op = trace.operation
    if op is None:
        return trace.id
    amount = "" if op.amount == 0 else f", {sats(op.amount)}"
    waits = f", waiting for {op.waiting_for}" if op.waiting_for else ""
    problem = f" ({op.problem.message})" if op.problem else ""
    return f"{op.kind.replace('_', ' ').capitalize()} {op.id}{amount}: {op.status}{waits}{problem}"


def change(step: Step) -> str:
    if step.before == step.after:
        return ""
    before = "new" if step.before == "-" else step.before
    return f"{before} → {'gone' if step.after == '-' else step.after}"


def outcome(step: Step) -> str:
    parts = (
        change(step),
        f"starts {', '.join(step.effects)}" if step.effects else "",
        f"operation: {step.note}" if step.note else "",
    )
    return "; ".join(filter(None, parts))


def story(trace: OperationTrace) -> Iterator[Step | str]:
    """Its steps, with a remark for each restart and in place of a long run of retries."""
    steps, position = trace.messages, 0
    shapes = [replace(step, at=0) for step in steps]
    while position < len(steps):
        if position and steps[position - 1].boot != steps[position].boot:
            yield RESTART
        size, repeats = _repetition(shapes, position)
        yield from steps[position : position + size]
        if repeats:
            them = "the last message" if size == 1 else f"the last {size} messages"
            lasted = span(steps[position + size * (1 + repeats) - 1].at - steps[position].at)
            yield f"{them} came {repeats:,} more times, over {lasted}"
        position += size * (1 + repeats)


def _repetition(shapes: list[Step], start: int) -> tuple[int, int]:
    """The length of the cycle that begins here, and how often it comes again."""
    for size in range(1, _LONGEST_CYCLE + 1):
        cycle, end = shapes[start : start + size], start + size
        while len(cycle) == size and shapes[end : end + size] == cycle:
            end += size
        if (repeats := (end - start) // size - 1) > 1:
            return size, repeats
    return 1, 0


def cells(step: Step, trace: OperationTrace) -> tuple[str, str, str, str, str]:
    time = f"+{step.at - trace.messages[0].at:,.2f} s"
    return time, short(step.sender or CALLER), short(step.address), step.type, outcome(step)


def render(trace: OperationTrace) -> str:
    rows = [step if isinstance(step, str) else cells(step, trace) for step in story(trace)]
    table = [row for row in rows if isinstance(row, tuple)]
    w = [max((len(row[column]) for row in table), default=0) for column in range(4)]
    lines = [title(trace), *[SHORTENED] * (not trace.complete), ""]
    for row in rows:
        if isinstance(row, str):
            lines.append(f"{'':{w[0]}}  ── {row} ──")
        else:
            time, sender, to, type, result = row
            lines.append(f"{time:>{w[0]}}  {sender:{w[1]}} → {to:{w[2]}}  {type:{w[3]}}  {result}")
    return "\n".join(inert(line).rstrip() for line in lines)


def mermaid(trace: OperationTrace) -> str:
    names: dict[str, str] = {}

    def name(address: str) -> str:
        return names.setdefault(address or CALLER, f"p{len(names)}")

    body = []
    for step in story(trace):
        if isinstance(step, str):
            body.append(f"Note over p0: {step}")
            continue
        arrow = "-->>" if step.sender == WORKERS else "->>"
        body.append(f"{name(step.sender)}{arrow}{name(step.address)}: {mermaid_text(step.type)}")
        for note in filter(None, (change(step), step.note and f"operation is {step.note}")):
            body.append(f"Note right of {name(step.address)}: {mermaid_text(note)}")
        body += [f"{name(step.address)}-){name(WORKERS)}: {mermaid_text(e)}" for e in step.effects]
    cast = [f"participant {id} as {mermaid_text(short(at))}" for at, id in names.items()]
    return "\n    ".join(["sequenceDiagram", *cast, *body])
