"""Other ways to take a durable turn. Every one of them syncs each commit."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb
import msgpack

from bench.measure import Step

ACTORS = 1024
PAYLOAD: dict[str, Any] = {"txid": b"t" * 32, "vout": 1, "amount": 21_000, "sig": b"s" * 64}
SCRIPT = b"c" * 160


def next_actor(number: int) -> int:
    """A cycle through all actors, in strides that scatter a batch's writes over the tree."""
    return (number + 397) % ACTORS


def first_actors() -> list[int]:
    return [number * 397 % ACTORS for number in range(ACTORS)]


@contextlib.contextmanager
def bare_lmdb(path: Path, turns_per_commit: int) -> Iterator[Step]:
    """Take a message, rewrite a state and queue a message: no types, rollback or threads."""
    pack, unpack = msgpack.packb, msgpack.unpackb
    with lmdb.open(str(path), map_size=1 << 28, max_dbs=2, lib_version=0) as env:
        mail, states = env.open_db(b"mail"), env.open_db(b"states")
        with env.begin(write=True) as txn:
            for position, actor in enumerate(first_actors()):
                txn.put(actor.to_bytes(8), pack({"turns": 0, "script": SCRIPT}), db=states)
                txn.put(position.to_bytes(8), pack((actor, PAYLOAD)), db=mail)
        taken = 0

        def step() -> int:
            nonlocal taken
            with env.begin(write=True) as txn:
                for position in range(taken, taken + turns_per_commit):
                    actor, payload = unpack(txn.pop(position.to_bytes(8), db=mail))
                    key = actor.to_bytes(8)
                    state = unpack(txn.get(key, db=states))
                    state["turns"] += 1
                    txn.put(key, pack(state), db=states)
                    onward = pack((next_actor(actor), payload))
                    txn.put((position + ACTORS).to_bytes(8), onward, db=mail)
            taken += turns_per_commit
            return turns_per_commit

        yield step
        with env.begin() as txn:
            check_count(sum(unpack(state)["turns"] for _, state in txn.cursor(states)), taken)


@contextlib.contextmanager
def persist_queue(path: Path) -> Iterator[Step]:
    """Put, get and acknowledge. It keeps no actor state."""
    from persistqueue import SQLiteAckQueue
    from persistqueue.serializers import msgpack as serializer

    queue = SQLiteAckQueue(str(path), auto_commit=True, serializer=serializer)

    def step(count: int = 50) -> int:
        for _ in range(count):
            queue.put(PAYLOAD)
            queue.ack(id=queue.get(raw=True)["pqid"])
        queue.clear_acked_data(max_delete=0, keep_latest=0)  # Old rows would slow it down.
        return count

    with contextlib.closing(queue):
        yield step


@contextlib.contextmanager
def dbos_steps(path: Path) -> Iterator[Step]:
    """Steps of one workflow, on SQLite with its faster journal."""
    for name in list(os.environ):
        if name.startswith("DBOS_"):  # A developer's own settings could name a remote service.
            del os.environ[name]
    from dbos import DBOS

    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=WAL")
    DBOS(
        config={
            "name": "bench",
            "system_database_url": f"sqlite:///{path}",
            "enable_otlp": False,
            "run_admin_server": False,
            "log_level": "ERROR",
        }
    )

    @DBOS.step()
    def turn(payload: dict[str, Any]) -> dict[str, Any]:
        return payload

    @DBOS.workflow()
    def workflow() -> int:
        return len([turn(PAYLOAD) for _ in range(50)])

    DBOS.launch()
    try:
        yield workflow
    finally:
        DBOS.destroy(destroy_registry=True)


def check_count(stored: int, counted: int) -> None:
    if stored != counted:
        raise RuntimeError(f"{counted} turns were counted but {stored} are on disk")
