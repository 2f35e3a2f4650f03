"""A wallet's health as Prometheus metrics. Needs the `metrics` extra."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Self

from arknode.api.health import Level
from arknode.messages.errors import ArknodeError, InvalidInput, Refused

try:
    from prometheus_client import CollectorRegistry, start_http_server
    from prometheus_client.core import GaugeMetricFamily
    from prometheus_client.registry import Collector
except ImportError:
    raise ArknodeError(
        "metrics need prometheus-client: pip install 'arknode[metrics]'", "missing_extra"
    ) from None

if TYPE_CHECKING:
    from arknode.reader import Reader

__all__ = ["MetricsServer", "NodeCollector"]

HOST = "127.0.0.1"
_HOST = re.compile(r"[A-Za-z0-9._-]{1,253}|([0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f.]{0,15}")


class NodeCollector(Collector):
    """Reads the store at each scrape. `labels` tell several wallets in one registry apart."""

    def __init__(self, wallet: Reader, labels: Mapping[str, str] | None = None) -> None:
        self._wallet, self._labels = wallet, dict(labels or {})

    def describe(self) -> Iterator[GaugeMetricFamily]:
        return iter(())  # Or a registry would refuse a second wallet's, for their names.

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            health, mirror = self._wallet.health(), self._wallet.mirror.status()
        except ArknodeError:
            health, mirror = None, None
        yield self._gauge("up", "Whether its node is running.", bool(health and health.running))
        if health is None:
            return
        level = list(Level).index(health.level)
        yield self._gauge("health", "0 ok, 1 notice, 2 warning, 3 critical.", level)
        alerts = {alert.code: 1 for alert in health.alerts}
        yield self._gauges("alert", "1 for each standing alert.", "code", alerts)
        yield self._gauges("balance_sats", "The balance.", "bucket", health.balance._asdict())
        yield self._gauge("pending_operations", "Unfinished operations.", health.pending)
        yield self._gauge("dead_letters", "Messages that no actor handled.", health.dead_letters)
        yield self._gauge("block_height", "The best block as last seen.", health.height)
        if health.next_expiry is not None:
            left = health.next_expiry - health.at
            yield self._gauge("next_expiry_seconds", "Until the first VTXO expires.", left)
        if mirror:
            yield self._gauge(
                "mirror_up", "Whether its mirror works.", mirror.on and not mirror.problem
            )
            yield self._gauge("mirror_lag_seconds", "How far its mirror is behind.", mirror.lag)
            yield self._gauge("mirror_bytes", "The size of its mirror.", mirror.size)

    def _gauge(self, name: str, help: str, value: float) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"arknode_{name}", help, labels=list(self._labels))
        family.add_metric(list(self._labels.values()), value)
        return family

    def _gauges(
        self, name: str, help: str, label: str, values: Mapping[str, float]
    ) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"arknode_{name}", help, labels=[*self._labels, label])
        for key, value in values.items():
            family.add_metric([*self._labels.values(), key], value)
        return family


class MetricsServer:
    """It asks for no token, so it is on loopback by default. Port 0 takes a free one."""

    def __init__(self, wallet: Reader, port: int, host: str = HOST) -> None:
        if not (isinstance(host, str) and _HOST.fullmatch(host)):
            raise InvalidInput(f"a host is an IP address or a name, with no port, not {host!r:.80}")
        if type(port) is not int or not 0 <= port <= 65_535:
            raise InvalidInput(f"a port is a whole number from 0 to 65535, not {port!r}")
        registry = CollectorRegistry()
        registry.register(NodeCollector(wallet))
        self._thread: threading.Thread
        try:
            self._server, self._thread = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            message = f"cannot serve metrics on port {port} of {host}: {error}"
            raise Refused(message, "port_unavailable") from None
        name = f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self._server.server_port}/metrics"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()
