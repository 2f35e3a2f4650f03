"""Showing text that came from other people."""

from __future__ import annotations


def inert(text: str) -> str:
    """Control and direction characters are spelt out, so that a terminal or a page obeys none."""
    if text.isprintable():
        return text
    from arknode.protocol.text import replace_controls  # Most commands start without it.

    return replace_controls(text, lambda control: ascii(control)[1:-1])
