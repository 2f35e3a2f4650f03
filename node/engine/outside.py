"""What a node is plugged into. The simulator supplies its own."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from arknode.actors.ports import Chain, Operator
from arknode.adapters.arkade import ArkadeClient
from arknode.adapters.bitcoind import BitcoindChain
from arknode.adapters.esplora import EsploraChain
from arknode.adapters.failover import FailoverChain
from arknode.adapters.http import HttpTransport, Transport
from arknode.adapters.services import Services
from arknode.adapters.url import BaseUrl
from arknode.home.config import Config
from arknode.protocol.block import GENESIS
from arknode.protocol.network import Network
from arknode.storage.steady import steady


@dataclass(frozen=True, slots=True)
class Outside:
    operator: Operator
    chain: Chain
    close: Callable[[], None]
    time: Callable[[], float] = time.time
    rng: random.Random = field(default_factory=random.SystemRandom)
    randomness: Callable[[int], bytes] = os.urandom
    steady: Callable[[], float] = steady
    services: Services = field(default_factory=lambda: Services(HttpTransport))
    signer: tuple[Transport, str] | None = None
    """The way to a signer in another process, and its token."""


def connect(config: Config, network: Network | None = None) -> Outside:
    """Given the wallet's `network`, no source that is on another is ever failed over to."""
    config.check()
    urls = (config.esplora_url or config.bitcoind_url, *config.fallback_esplora_urls)
    to_operator, to_chains = HttpTransport(config.operator_url), [*map(HttpTransport, urls)]
    sources: list[Chain] = [*map(EsploraChain, to_chains)]
    if config.bitcoind_url:
        sources[0] = BitcoindChain(
            to_chains[0],
            cookie=Path(config.bitcoind_cookie) if config.bitcoind_cookie else None,
            user=config.bitcoind_user or None,
            password=config.bitcoind_password or None,
        )
    chain = sources[0]
    if len(sources) > 1:
        names = (f"source {n} ({BaseUrl.parse(url).origin})" for n, url in enumerate(urls, 1))
        genesis = GENESIS[network] if network else None
        chain = FailoverChain(dict(zip(names, sources, strict=True)), time.monotonic, genesis)

    services = Services(HttpTransport)

    signer = None
    if config.signer_url:
        ca_file = os.path.expanduser(config.signer_ca)
        signer = HttpTransport(config.signer_url, timeout=10, ca_file=ca_file), config.signer_token

    def close() -> None:
        if signer:
            signer[0].close()
        services.close()
        for transport in (to_operator, *to_chains):
            transport.close()

    return Outside(ArkadeClient(to_operator), chain, close, services=services, signer=signer)
