"""The dump for a browser that asks for it again and again: a frame, and what goes inside."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib import resources

from arknode.actors.machine import Diagram
from arknode.api.views import Movement
from arknode.dump import page
from arknode.dump.markup import Markup, tag
from arknode.dump.model import Dump, OperationTrace
from arknode.dump.wording import sats, when
from arknode.messages.actions import Kind, Status

POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def frame() -> str:
    """It says nothing of the wallet, so it needs no token. Its links suit any path prefix."""
    parts = {
        "style": asset("page.css") + asset("live.css"),
        "kinds": _options(Kind),
        "statuses": _options(Status),
    }
    return asset("live.html").format(**parts)


def view(
    dump: Dump,
    operations: Sequence[Movement],
    older: int | None,
    trace: OperationTrace | str | None,
    diagrams: Sequence[Diagram],
    narrowed: bool,
) -> str:
    """`trace` is the one that was asked for, or why there is none."""
    listed = [_operation(each, dump) for each in operations]
    return tag(
        "main",
        page.status(dump),
        None if trace is None else _trace(trace),
        page.overview(dump),
        page.section(
            "operations",
            "Operations",
            tag("ul.operations", listed) if listed else tag("p.muted", "None."),
            None if older is None else _link("Older operations", "before", older),
        ),
        page.workings(dump, diagrams, _link("More actors", "after", dump.next or ""), narrowed),
    ).source


def _options(names: Iterable[str]) -> str:
    return "".join(tag("option", str(name)).source for name in names)


def _link(words: str, name: str, value: object) -> Markup:
    return tag("a.more", words, href="#", data_set=name, data_to=value)


def _operation(movement: Movement, dump: Dump) -> Markup:
    return tag(
        "li",
        tag(
            f"a.{movement.status}",
            tag("b", movement.kind.replace("_", " ")),
            tag("span.amount", "-" * (movement.amount < 0) + sats(abs(movement.amount))),
            tag("span.outcome", movement.status.value),
            tag("span.muted", when(movement.created_at, dump.at)),
            tag("span.label", movement.label),
            href="#",
            data_set="trace",
            data_to=movement.id,
        ),
    )


def _trace(trace: OperationTrace | str) -> Markup:
    shown = tag("p.muted", trace) if isinstance(trace, str) else page.traced(trace, opened=True)
    return page.section("trace", "Trace", shown, _link("Close", "trace", ""))
