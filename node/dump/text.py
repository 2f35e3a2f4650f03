"""A dump as plain text."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from arknode.actors.runtime.outbox import WORKERS
from arknode.dump.inert import inert
from arknode.dump.model import ActorInfo, DeadLetterInfo, Dump, EffectInfo, KindInfo, Severity
from arknode.dump.wording import counted, sats, short, span, when
from arknode.messages.runtime import ROOT

ALL_WELL = "Nothing is stuck: no operation is open, and no problem is on record."
_MARKS = {Severity.TROUBLE: "!", Severity.WAITING: "~", Severity.NOTE: "-"}


@dataclass(slots=True)
class Branch:
    """A line of the supervision tree: an actor, a kind of many actors, or the workers."""

    name: str
    summary: str
    actor: ActorInfo | None = None
    children: list[Branch] = field(default_factory=list)


def render(dump: Dump) -> str:
    lines = [headline(dump), *[balance_line(dump)] * dump.wallet, "", question(dump)]
    lines += [f"  {_MARKS[finding.severity]} {finding.message}" for finding in dump.findings]
    lines += [f"  {ALL_WELL}"] * (not dump.findings)
    lines += ["", *_drawn(tree(dump), dump, "", "")]
    if len(dump.actors) == 1 and (actor := dump.actors[0]).details is not None:
        lines += ["", actor.address, *json.dumps(actor.details, indent=2).splitlines()]
    if dump.traces:
        lines += ["", "Latest traces, for `arknode trace`:", *(f"  {id}" for id in dump.traces)]
    if dump.next:
        lines += ["", f"More actors follow: add --after {dump.next}"]
    return "\n".join(map(inert, lines))


def question(dump: Dump) -> str:
    return "What is the money waiting for?" if dump.wallet else "What needs attention?"


def dead_letter(letter: DeadLetterInfo) -> str:
    lines = [f"#{letter.seq} {letter.type} to {letter.address}: {letter.error}"]
    lines += [f"  {heading:<8}{text}" for heading, text in _contents(letter)]
    return "\n".join(map(inert, lines))


def _contents(letter: DeadLetterInfo) -> Iterator[tuple[str, str]]:
    if letter.message is not None:
        yield "message", json.dumps(letter.message, ensure_ascii=False)
    yield from (("at" if " in " in line else "raised", line) for line in letter.traceback)


def headline(dump: Dump) -> str:
    parts = [
        "Running" if dump.running else "Not running",
        dump.network,
        f"block {dump.height:,}" if dump.height is not None else "",
        counted(dump.starts, "start"),
        counted(dump.totals.actors, "actor"),
        "redacted" if dump.redacted else "",
    ]
    return " · ".join(filter(None, parts))


def balance_line(dump: Dump) -> str:
    parts = [f"{sats(n)} {name}" for name, n in dump.balance.items() if name != "total" and n != 0]
    return f"Balance: {', '.join(parts) or sats(0)}"


def tree(dump: Dump) -> Branch:
    """Kinds that have no actors are left out, unless they supervise one that has."""
    branches = {kind.kind: _branch(kind, dump) for kind in dump.kinds}
    supervisors = {kind.kind: kind.supervisor.partition("/")[0] for kind in dump.kinds}
    placed = {ROOT}
    for kind in (kind.kind for kind in dump.kinds if kind.count):
        climbed: list[str] = []
        while kind not in placed:
            climbed.append(kind)
            above = supervisors[kind]
            above = above if above in branches and above not in climbed else ROOT
            branches[above].children.append(branches[kind])
            placed.add(kind)
            kind = above
    lanes = Counter(effect.lane for actor in dump.actors for effect in actor.effects)
    busy = counted(dump.totals.effects, "effect") if dump.totals.effects else "idle"
    busy += f" ({', '.join(f'{n} {lane}' for lane, n in lanes.items())})" if lanes else ""
    branches[ROOT].children.append(Branch(WORKERS, busy))
    return branches[ROOT]


def notes(actor: ActorInfo, dump: Dump) -> Iterator[tuple[str, str]]:
    """Each thing that is queued for an actor, or wrong with it, under a one-word heading."""
    now = dump.at
    if actor.problem:
        yield "problem", f"{actor.problem.message} [{actor.problem.code}]"
    if actor.error:
        yield "error", actor.error
    for mail in actor.mailbox:
        retry = f", {_retry(mail.attempts, mail.retry_at, now)}" if mail.attempts else ""
        yield "mail", f"{mail.type} from {short(mail.sender) or 'outside'}{retry}"
    if rest := actor.mail_count - len(actor.mailbox):
        yield "mail", f"and {rest:,} more"
    for effect in actor.effects:
        yield "effect", _effect(effect, dump)
    for timer in actor.timers:
        due = "" if timer.due is None else f" {when(timer.due, now)}"
        yield "timer", f"{timer.name}: {timer.type}{due}"
    for letter in actor.dead_letters:
        yield "dead", f"#{letter.seq} {letter.type}: {letter.error}"
        yield from _contents(letter)


def _branch(kind: KindInfo, dump: Dump) -> Branch:
    members = [
        Branch(short(actor.address), _summary(actor, dump.at), actor)
        for actor in dump.actors
        if actor.kind == kind.kind
    ]
    crashes = _crashes(kind.restarts, kind.escalations)
    if members and members[0].name == kind.kind:
        members[0].children += members[1:]
        return members[0]
    if kind.singleton:
        return Branch(kind.kind, ", ".join(kind.states) + crashes, None, members)
    states = ", ".join(f"{count:,} {state}" for state, count in kind.states.items())
    return Branch(f"{kind.kind}/*", states + crashes, None, members)


def _summary(actor: ActorInfo, now: float) -> str:
    since = "" if actor.since is None else f" ({span(now - actor.since)} so far)"
    waits = f", waits for {actor.waiting_for}{since}" if actor.waiting_for else ""
    return f"{actor.state}{waits}{_crashes(actor.restarts, actor.escalations)}"


def _crashes(restarts: int, escalations: int) -> str:
    if not restarts:
        return ""
    return f" [{counted(restarts, 'restart')}, {counted(escalations, 'escalation')}]"


def _effect(effect: EffectInfo, dump: Dump) -> str:
    text = f"{effect.type} on the {effect.lane} lane"
    if effect.since is not None:
        text += f", begun {when(effect.since, dump.at)}"
    if effect.live and not dump.running:
        return f"{text}, cut off when the node stopped"
    return text + (f", {_retry(effect.attempts, effect.retry_at, dump.at)}" * bool(effect.attempts))


def _retry(attempts: int, at: float | None, now: float) -> str:
    return f"failed {counted(attempts, 'time')}, next try {when(max(at or now, now), now)}"


def _drawn(branch: Branch, dump: Dump, lead: str, indent: str) -> Iterator[str]:
    yield f"{lead}{branch.name}  {branch.summary}"
    rail = indent + ("│  " if branch.children else "   ")
    for heading, text in notes(branch.actor, dump) if branch.actor else ():
        yield f"{rail}{heading:<8}{text}"
    for child in branch.children:
        last = child is branch.children[-1]
        below = indent + ("   " if last else "│  ")
        yield from _drawn(child, dump, indent + ("└─ " if last else "├─ "), below)
