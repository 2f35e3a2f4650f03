"""What an audit reports."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Owned:
    subject: str
    state: str
    owner: str


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    subject: str
    message: str
