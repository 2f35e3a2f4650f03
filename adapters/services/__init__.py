"""Servers that only one flow talks to: a module for each port, exporting `SERVICE`."""

from __future__ import annotations

import functools
import importlib
import pkgutil
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast
from weakref import WeakSet

from arknode.actors.ports import Port
from arknode.adapters.transport import Transport
from arknode.messages.errors import Refused

Connect = Callable[[str], Transport]
"""A new transport to the server at a base URL."""


@dataclass(frozen=True, slots=True)
class Service:
    port: type
    client: Callable[[Services], object]


@functools.cache
def known() -> dict[object, Service]:
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    services = (importlib.import_module(module.name).SERVICE for module in modules)
    return {service.port: service for service in services}


class Services:
    """Makes each client at its first use, and cuts their connections when the node stops."""

    def __init__(self, connect: Connect, *, simulated: bool = False) -> None:
        self.simulated = simulated
        """If so, a client reaches the world through `transport` alone, and opens no socket."""
        self.connect = connect
        self._clients: dict[object, object] = {}
        self._transports: dict[str, Transport] = {}
        self._open: WeakSet[Transport] = WeakSet()
        self._lock = threading.RLock()
        self.closed = False

    def __call__(self, port: Callable[..., Port]) -> Port:
        with self._lock:
            if port not in self._clients:
                if port not in known():
                    raise Refused(f"no adapter serves the port {port.__name__}")
                self._clients[port] = known()[port].client(self)
            return cast("Port", self._clients[port])

    def transport(self, url: str) -> Transport:
        """One for each base URL, kept until the node stops."""
        with self._lock:
            if url not in self._transports:
                self._transports[url] = self.adopt(self.connect(url))
            return self._transports[url]

    def adopt(self, transport: Transport) -> Transport:
        """Have a client's own transport closed when the node stops."""
        with self._lock:
            self._open.add(transport)
            if self.closed:
                transport.close()
            return transport

    def close(self) -> None:
        with self._lock:
            self.closed = True
            for transport in self._open:
                transport.close()
