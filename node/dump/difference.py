"""What changed between two dumps. It works on their JSON, so either may come from a file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from arknode.api.views import Json, as_json
from arknode.dump.inert import inert
from arknode.dump.model import VERSION, Dump
from arknode.dump.wording import short
from arknode.messages.errors import InvalidInput

_Facts = dict[str, dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Change:
    """`before` is None for a subject that has appeared, and `after` for one that has gone."""

    subject: str
    field: str
    before: Any
    after: Any

    def as_json(self) -> Json:
        return as_json(self)

    def __str__(self) -> str:
        subject = short(self.subject)
        if self.field:
            old, new = (_shown(value) for value in (self.before, self.after))
            return inert(f"~ {subject}  {self.field}: {old} → {new}")
        sign, state = ("+", self.after) if self.before is None else ("-", self.before)
        return inert(f"{sign} {subject}  {state}")


def between(before: Dump | Json, after: Dump | Json) -> list[Change]:
    """Actors are compared as far as both pages reach; the passing of time is no change."""
    old, new = (dump.as_json() if isinstance(dump, Dump) else dump for dump in (before, after))
    try:
        if not old["version"] == new["version"] == VERSION:
            raise InvalidInput(f"only dumps of version {VERSION} can be compared")
        if old["redacted"] != new["redacted"]:
            raise InvalidInput("one dump is redacted and the other is not")
        return list(_changes(_facts(old, new), _facts(new, old)))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InvalidInput(f"that is not a dump ({type(error).__name__}: {error})") from None


def _changes(old: _Facts, new: _Facts) -> Iterator[Change]:
    for subject in {**old, **new}:
        before, after = old.get(subject), new.get(subject)
        if before is None or after is None:
            yield Change(subject, "", before and before["state"], after and after["state"])
        else:
            for name in {**before, **after}:
                if before.get(name, 0) != after.get(name, 0):
                    yield Change(subject, name, before.get(name, 0), after.get(name, 0))


def _facts(dump: Json, other: Json) -> _Facts:
    facts: _Facts = {
        "node": {name: dump[name] for name in ("running", "starts", "height")},
        "balance": dict(dump["balance"]),
        "counts": {
            f"{kind['kind']} {state}": count
            for kind in dump["kinds"]
            if not kind["singleton"]
            for state, count in kind["states"].items()
        },
    }
    for op in dump["operations"]:
        state = f"{op['kind']}, {op['stage']}"
        facts[f"operation {op['id']}"] = {"state": state, **_standing(op)}
    for actor in dump["actors"]:
        if _reaches(other, actor):
            facts[str(actor["address"])] = {
                "state": actor["state"],
                **_standing(actor),
                **{name: actor[name] for name in ("restarts", "escalations", "mail_count")},
                "timers": sorted(timer["name"] for timer in actor["timers"]),
                "effects": [effect["type"] for effect in actor["effects"]],
                "dead_letters": [letter["seq"] for letter in actor["dead_letters"]],
            }
    return facts


def _standing(entry: Json) -> dict[str, Any]:
    problem = entry["problem"]
    return {"waiting_for": entry["waiting_for"], "problem": problem["code"] if problem else ""}


def _reaches(dump: Json, actor: Json) -> bool:
    """An actor that lies past the end of a page has not gone."""
    if not dump["next"] or any(actor["address"] == shown["address"] for shown in dump["actors"]):
        return True
    order, last = [kind["kind"] for kind in dump["kinds"]], dump["actors"][-1]
    if actor["kind"] == last["kind"]:
        return not dump["redacted"] and bool(actor["address"] < last["address"])
    return actor["kind"] not in order[order.index(last["kind"]) :]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "hidden" if value is None else "none" if value == "" else str(value)
