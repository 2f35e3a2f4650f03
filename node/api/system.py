"""A host's durable actors, running by themselves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.api.hosting import Hosting
from arknode.engine import shutdown
from arknode.engine.standalone import StandaloneLink
from arknode.home.layout import Directory
from arknode.messages.runtime import Effect


class System(Hosting):
    """A node's runtime with no wallet, operator or network. Safe to use from any thread."""

    @classmethod
    def open(
        cls,
        directory: Directory,
        *,
        actors: Iterable[DurableActor],
        handlers: Mapping[type[Effect], Handler] | None = None,
    ) -> Self:
        """Run the actors on background threads, and resume their work. Makes a new directory."""
        path = Path(directory).expanduser()
        system = cls(StandaloneLink(path, tuple(actors), dict(handlers or {})))
        shutdown.close_at_exit(system)
        return system
