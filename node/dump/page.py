"""A dump as one web page. It has no script, and asks for nothing outside itself."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import resources

from arknode.actors.machine import Diagram
from arknode.dump import sequence, text
from arknode.dump.census import VTXO
from arknode.dump.drawing import draw
from arknode.dump.machines import MACHINES
from arknode.dump.markup import Child, Markup, tag
from arknode.dump.model import Dump, Expiry, OperationTrace, Step
from arknode.dump.wording import counted, sats, span, when
from arknode.messages.exit import EXIT

_BARS, _UNFOLDED = 12, 6
_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>arknode dump</title>
"""


def render(
    dump: Dump, traces: Sequence[OperationTrace], diagrams: Sequence[Diagram] = MACHINES
) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    more = "Only the first actors are listed; `--limit` and the filters show others."
    body = tag(
        "body",
        tag("header", tag("h1", "arknode dump"), status(dump)),
        overview(dump),
        workings(dump, diagrams, tag("p.muted", _prose(more))),
        section("traces", "Traces", [traced(t) for t in traces] or tag("p.muted", "None yet.")),
    )
    return f"{_HEAD}<style>{style}</style></head>{body.source}</html>\n"


def status(dump: Dump) -> Markup:
    taken = "" if dump.redacted else time.strftime(" · %Y-%m-%d %H:%M UTC", time.gmtime(dump.at))
    return tag(f"p.status.{'running' * dump.running}", text.headline(dump) + taken)


def overview(dump: Dump) -> Iterator[Markup]:
    yield section("why", text.question(dump), _findings(dump))
    if dump.wallet:
        yield _money(dump)


def workings(
    dump: Dump, diagrams: Sequence[Diagram], more: Markup, narrowed: bool = False
) -> Iterator[Markup]:
    """`more` is shown if there is another page. `narrowed` leaves out kinds with none listed."""
    root = text.tree(dump)
    tree = tag("ul.tree", _branch(_listed_only(root) if narrowed else root, dump))
    yield section("actors", "Actors", tree, more if dump.next else None)
    if diagrams:
        machines = tag("div.machines", (_machine(diagram, dump) for diagram in diagrams))
        yield section("machines", "State machines", machines)


def section(id: str, title: str, *children: Child) -> Markup:
    return tag("section", tag("h2", title), *children, id=id)


def _money(dump: Dump) -> Markup:
    balance = section("balance", "Balance", _balance(dump))
    return tag("div.pair", balance, section("expiries", "Expiries", _timeline(dump)))


def _prose(sentence: str) -> list[Markup | str]:
    parts = re.split("`((?:arknode |--)[a-z -]+)`", sentence)
    return [tag("code", part) if n % 2 else part for n, part in enumerate(parts)]


def _findings(dump: Dump) -> Markup:
    items = [
        tag(f"li.{found.severity}", tag("b", found.severity), tag("span", _prose(found.message)))
        for found in dump.findings
    ]
    return tag("ul.findings", items or tag("li.well", tag("b", "fine"), tag("span", text.ALL_WELL)))


def _balance(dump: Dump) -> Iterator[Markup]:
    buckets = {name: amount for name, amount in dump.balance.items() if name != "total"}
    yield tag("p.total", sats(dump.balance["total"]))
    parts = (tag(f"i.{name}", style=f"flex:{n}") for name, n in buckets.items() if n)
    yield tag("div.stack", parts)
    yield tag(
        "dl",
        (
            tag(f"div.{'muted' * (n == 0)}", tag("dt", tag(f"i.{name}"), name), tag("dd", sats(n)))
            for name, n in buckets.items()
        ),
    )


def _timeline(dump: Dump) -> Iterator[Markup]:
    shown = dump.expiries[:_BARS]
    if not shown:
        yield tag("p.muted", "No coin has a deadline.")
        return
    reach = max(shown[-1].expires_at - dump.at, 60)
    yield from (_bar(entry, dump.at, reach) for entry in shown)
    yield tag("div.axis", (tag("span", span(reach * n / 2) if n else "now") for n in range(3)))
    phases = (("fine", "fine"), ("due", "due for refresh"), ("critical", "critical"))
    yield tag("p.legend", (tag("span", tag(f"i.{name}"), words) for name, words in phases))
    coins = sum(kind.count for kind in dump.kinds if kind.kind == VTXO)
    if (rest := coins - sum(entry.count for entry in shown)) > 0:
        yield tag("p.muted", f"Not shown: {counted(rest, 'more coin')}.")


def _bar(entry: Expiry, now: float, reach: float) -> Markup:
    points = {"fine": entry.refresh_at, "due": entry.critical_at, "critical": entry.expires_at}
    # Longest first, so that each shorter stretch is painted over it.
    stretches = (
        tag(f"i.{name}", style=f"width:{100 * max(0, at - now) / reach:.2f}%")
        for name, at in reversed(points.items())
    )
    if entry.expires_at <= now:
        deadlines = "expired"
    else:
        named = zip(("refresh", "critical", "expires"), points.values(), strict=True)
        deadlines = ", ".join(f"{name} {when(max(at, now), now)}" for name, at in named)
    coins = f" · {counted(entry.count, 'coin')} · {entry.state}"
    label = tag("p", tag("span", tag("b", sats(entry.amount)), coins), tag("span.muted", deadlines))
    return tag("div.expiry", label, tag("div.track", stretches))


def _listed_only(branch: text.Branch) -> text.Branch:
    kept = [each for each in map(_listed_only, branch.children) if each.actor or each.children]
    return replace(branch, children=kept)


def _branch(branch: text.Branch, dump: Dump) -> Markup:
    actor = branch.actor
    line = (tag("code", branch.name), " ", tag("span.summary", branch.summary))
    notes = [
        tag(f"p.queued.{heading}", tag("b", heading), tag("span", words))
        for heading, words in (text.notes(actor, dump) if actor else ())
    ]
    children = [_branch(child, dump) for child in branch.children]
    below = tag("ul", children) if children else None
    if actor and actor.details is not None:
        lines = json.dumps(actor.details, indent=1).splitlines()
        stored = tag("div.source", (tag("div", line) for line in (actor.address, *lines)))
        return tag("li", tag("details", tag("summary", line), stored), notes, below)
    if len(children) > _UNFOLDED and not actor:
        return tag("li", tag("details", tag("summary", line), below))
    return tag("li", tag("div.line", line), notes, below)


def _machine(machine: Diagram, dump: Dump) -> Markup:
    counts = (
        dump.exits
        if machine.kind == EXIT
        else next((kind.states for kind in dump.kinds if kind.kind == machine.kind), {})
    )
    rules = (
        tag("li", tag("code", f"{source} → {target}"), f" {when}")
        for (source, target), when in machine.edges.items()
    )
    legend = tag("details", tag("summary.muted", "Transitions"), tag("ul", rules))
    return tag("figure", tag("figcaption", machine.title), draw(machine, counts), legend)


def traced(trace: OperationTrace, opened: bool = False) -> Markup:
    status = trace.operation.status if trace.operation else ""
    steps = (_step(step, trace) for step in sequence.story(trace))
    return tag(
        f"details.trace.{status}",
        tag("summary", sequence.title(trace)),
        None if trace.complete else tag("p.muted", sequence.SHORTENED),
        tag("ol", steps),
        open="open" * (opened or status == "pending"),
    )


def _step(step: Step | str, trace: OperationTrace) -> Markup:
    if isinstance(step, str):
        return tag("li.remark", step)
    at, sender, to, type, outcome = sequence.cells(step, trace)
    cells = (tag("span.muted", at), tag("code", f"{sender} → {to}"), tag("b", type))
    return tag("li", cells, tag("span", outcome))
