"""HTML in which a string is always text: only what `tag` made counts as markup."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import dataclass

from arknode.dump.inert import inert


@dataclass(frozen=True, slots=True)
class Markup:
    source: str


Child = Markup | str | Iterable["Markup | str"] | None


def tag(selector: str, *children: Child, **attributes: object) -> Markup:
    """`tag("p.note", ...)` gives an element with a class. In attributes `_` stands for `-`."""
    name, *classes = selector.split(".")
    pairs = {"class": " ".join(filter(None, classes)), **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{_escaped(str(value))}"'
        for key, value in pairs.items()
        if value not in ("", None)
    )
    return Markup(f"<{name}{written}>{''.join(map(_source, children))}</{name}>")


def _source(child: Child) -> str:
    if isinstance(child, Markup):
        return child.source
    return _escaped(child) if isinstance(child, str) else "".join(map(_source, child or ()))


def _escaped(text: str) -> str:
    return html.escape(inert(text))
