"""Showing text that came from other people."""

from __future__ import annotations

from arknode.protocol.text import replace_controls


def inert(text: str) -> str:
    """Control and direction characters are spelt out, so that a terminal or a page obeys none."""
    return replace_controls(text, lambda control: ascii(control)[1:-1])
