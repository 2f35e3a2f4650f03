"""A state machine as inline SVG, narrow enough for a phone.

States stand in a column. Edges that skip ahead run down the right, edges that go back run up the
left, and those with one target share a rail.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from arknode.actors.machine import Diagram
from arknode.dump.markup import Markup, tag

_WIDTH, _HALF_BOX, _HALF_HEIGHT, _PITCH = 320, 76, 15, 48
_MIDDLE, _FIRST_RAIL, _RAIL_GAP, _BEND = _WIDTH // 2, 18, 10, 7

_Rail = tuple[int, bool]
"""A target's row, and whether the edges come from above."""


def draw(machine: Diagram, counts: Mapping[str, int]) -> Markup:
    """The states that `counts` names are marked, and so are the ways out of them."""
    row = {state: number for number, state in enumerate(machine.states)}
    lanes = _lanes([(row[source], row[target]) for source, target in machine.edges])
    edges = [
        tag(
            f"g.edge.{'open' * (source in counts)}",
            tag("title", f"{source} → {target}: {when}"),
            _arrow(row[source], row[target], lanes),
        )
        for (source, target), when in sorted(machine.edges.items(), key=lambda e: e[0][0] in counts)
    ]
    boxes = [_box(machine, state, row[state], counts.get(state, 0)) for state in machine.states]
    return tag(
        "svg",
        edges,
        boxes,
        viewBox=f"0 0 {_WIDTH} {len(row) * _PITCH}",
        role="img",
        aria_label=f"{machine.title} states",
        data_kind=machine.kind,
    )


def _y(row: int) -> int:
    return row * _PITCH + _PITCH // 2


def _lanes(edges: list[tuple[int, int]]) -> dict[_Rail, int]:
    """Short rails go innermost, and rails that do not overlap share a lane."""
    spans: dict[_Rail, set[int]] = {}
    for source, target in edges:
        if target != source + 1:
            rows = range(min(source, target), max(source, target) + 1)
            spans.setdefault((target, source < target), set()).update(rows)
    lanes: dict[_Rail, int] = {}
    for rail in sorted(spans, key=lambda rail: len(spans[rail])):
        taken = {
            n for other, n in lanes.items() if other[1] == rail[1] and spans[other] & spans[rail]
        }
        lanes[rail] = min(set(range(len(taken) + 1)) - taken)
    return lanes


def _arrow(source: int, target: int, lanes: Mapping[_Rail, int]) -> Iterator[Markup]:
    if target == source + 1:
        top, bottom = _y(source) + _HALF_HEIGHT, _y(target) - _HALF_HEIGHT
        yield tag("path", d=f"M{_MIDDLE} {top}V{bottom - 5}")
        yield tag("path.head", d=f"M{_MIDDLE} {bottom}l-4 -7h8z")
        return
    way = 1 if source < target else -1
    side = _MIDDLE + way * _HALF_BOX
    rail = side + way * (_FIRST_RAIL + _RAIL_GAP * lanes[target, way > 0])
    start, end, bend = _y(source) + way * 6, _y(target) - way * 6, way * _BEND
    out = f"M{side} {start}H{rail - bend}q{bend} 0 {bend} {bend}"
    yield tag("path", d=f"{out}V{end - bend}q0 {bend} {-bend} {bend}H{side + way * 5}")
    yield tag("path.head", d=f"M{side} {end}l{way * 7} -4v8z")


def _box(machine: Diagram, state: str, row: int, count: int) -> Markup:
    left, top = _MIDDLE - _HALF_BOX, _y(row) - _HALF_HEIGHT
    rounding = _HALF_HEIGHT if state in machine.ends else 5
    return tag(
        f"g.state.{'current' * bool(count)}",
        tag("title", machine.states[state]),
        tag("rect", x=left, y=top, width=2 * _HALF_BOX, height=2 * _HALF_HEIGHT, rx=rounding),
        tag("text", f"{state} · {count:,}" if count else state, x=_MIDDLE, y=_y(row) + 4),
        data_state=state,
    )
