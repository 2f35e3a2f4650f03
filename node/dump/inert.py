"""Showing text that came from other people."""

from __future__ import annotations


def inert(text: str) -> str:
    """Control and direction characters are spelt out, so that a terminal or a page obeys none."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
