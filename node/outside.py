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
from arknode.adapters.http import HttpTransport
from arknode.config import Config


@dataclass(frozen=True, slots=True)
class Outside:
    operator: Operator
    chain: Chain
    close: Callable[[], None]
    time: Callable[[], float] = time.time
    rng: random.Random = field(default_factory=random.SystemRandom)
    randomness: Callable[[int], bytes] = os.urandom


def connect(config: Config) -> Outside:
    config.check()
    to_operator = HttpTransport(config.operator_url)
    to_chain = HttpTransport(config.esplora_url or config.bitcoind_url)
    chain: Chain = EsploraChain(to_chain)
    if config.bitcoind_url:
        chain = BitcoindChain(
            to_chain,
            cookie=Path(config.bitcoind_cookie) if config.bitcoind_cookie else None,
            user=config.bitcoind_user or None,
            password=config.bitcoind_password or None,
        )

    def close() -> None:
        to_operator.close()
        to_chain.close()

    return Outside(ArkadeClient(to_operator), chain, close)
