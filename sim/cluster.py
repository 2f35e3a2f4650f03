"""Playing schedules on the workers of a Dask cluster, each of which has this same code."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import Any

from arknode.messages.errors import ArknodeError, InvalidInput, Unreachable
from arknode.sim import players

CONNECT_SECONDS = 10

Answers = Generator[tuple[int, Callable[[], str]], None, None]
"""For each run as it ends: its number, and what gives its line or raises `Lost`."""


def answers(address: str, schedules: Mapping[int, str], timeout: float) -> Answers:
    try:
        import distributed
    except ModuleNotFoundError:
        message = "--cluster needs the cluster extra: pip install 'arknode[cluster]'"
        raise ArknodeError(message, "cluster_missing") from None

    def line(future: Any) -> str:
        try:
            return str(future.result())
        except distributed.KilledWorker:
            raise players.Lost(players.DIED, "it ended each worker that took it") from None
        except (players.Lost, players.CannotPlay):
            raise
        except Exception as error:
            raise Unreachable(f"the cluster at {address} gave no result: {error!r}") from None

    try:
        distributed.comm.get_address_host_port(address)  # A client that finds this out hangs.
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InvalidInput(f"{address!r} is not a Dask scheduler's address: {error}") from None
    except OSError as error:
        raise Unreachable(f"no Dask scheduler answers at {address}: {error}") from None
    name = uuid.uuid4().hex
    with client:
        try:
            texts = list(schedules.values())
            futures = client.map(
                players.play_for, texts, timeout=timeout, campaign=name, pure=False
            )
            numbers = dict(zip(futures, schedules, strict=True))
            for future in distributed.as_completed(futures, loop=client.loop):
                yield numbers[future], partial(line, future)
                future.release()
        finally:
            with contextlib.suppress(Exception):  # A cluster that is gone has no processes left.
                client.run(players.dismiss, name, on_error="ignore")
