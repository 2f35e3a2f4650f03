"""A release's stops: its wallets and their network, killed at each commit of each flow.

To write them, run this as a module with that release installed. Never rewrite an earlier archive.
A stop is kept as the rows that changed since the one before, so hundreds fit in one small file.
"""

import contextlib
import functools
import lzma
import shutil
import sqlite3
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import lmdb
import msgpack

from arknode.sim.world import World
from arknode.storage.checksum import FORMAT_KEY, UNSEALED_FORMATS, seal
from tests.releases.flows import FLOWS, Host

FOLDER = Path(__file__).parent
SUFFIX = ".stops.xz"


def readings(reader):
    """What a release says of a store, which later ones must say too."""
    return {
        "balance": reader.balance().as_json(),
        "history": [movement.as_json() for movement in reader.history()],
        "vtxos": [coin.as_json() for coin in reader.vtxos()],
        "exits": [exit.as_json() for exit in reader.exits()],
    }


class Recorder:
    """Stops after each commit, and again before the next if effects have reached the network."""

    def __init__(self, host, stopped):
        self.host, self.rows, self.stops = host, {}, []
        for name in stopped:
            process = host.nodes[name].process
            process.commit = functools.partial(self._commit, process, process.commit)

    def _commit(self, process, commit):
        commits, before = process.commits, self._snapshot()
        worked = commit()
        if process.commits > commits:
            if self.stops and _network(before[0]) != _network(self.rows):
                self._keep(*before)
            self._keep(*self._snapshot())
        return worked

    def _keep(self, rows, facts):
        changes = [[*at, value] for at, value in rows.items() if self.rows.get(at) != value]
        changes += [[*at, None] for at in self.rows if at not in rows]
        if changes:
            self.stops.append({**facts, "changes": changes})
            self.rows = rows

    def _snapshot(self):
        world, rows = self.host.world, {}
        for name, node in self.host.nodes.items():
            for file in ("arknode.toml", "seed.json"):
                rows[f"{name}/{file}", 0] = (node.directory / file).read_bytes()
            with node.process.store.read() as view:
                rows |= {(f"{name}/store", key): value for key, value in view.scan(b"")}
        for path in sorted(world.directory.glob("devnet/*/*.sqlite")):
            name = path.relative_to(world.directory).as_posix()
            rows |= {(name, number): line for number, line in enumerate(_statements(path))}
        read = {name: readings(node) for name, node in self.host.nodes.items()}
        return rows, {"now": world.now, "answers": dict(self.host.answers), "readings": read}


def _network(rows):
    return {at: value for at, value in rows.items() if at[0].startswith("devnet/")}


def _statements(path):
    """From a copy, since the devnet holds its files locked."""
    with tempfile.TemporaryDirectory() as folder:
        for part in path.parent.glob(f"{path.name}*"):
            shutil.copy(part, folder)
        with contextlib.closing(sqlite3.connect(Path(folder, path.name))) as db:
            (format,) = db.execute("PRAGMA user_version").fetchone()
            return [f"PRAGMA user_version = {format};", *db.iterdump()]


def record(flow):
    with tempfile.TemporaryDirectory() as folder, World(Path(folder), keep_devnet=True) as world:
        host = Host(world, flow.wallets, batch_size=1)
        flow.prepare(host)
        host.sync()
        world.chain.auto_mine = False
        recorder = Recorder(host, flow.stopped)
        flow.run(host)
        host.finish()
        assert not any(node.pending() for node in host.nodes.values())
        return {"stops": recorder.stops, "ending": host.ending()}


@functools.cache
def load(archive):
    return msgpack.unpackb(lzma.decompress(archive.read_bytes()))


def unpack(stops, directory):
    """Write the files as they were at the last of these stops."""
    files = {}
    for stop in stops:
        for name, key, value in stop["changes"]:
            files.setdefault(name, {})[key] = value
    for name, changed in files.items():
        path = directory / name
        rows = sorted((key, value) for key, value in changed.items() if value is not None)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.name == "store":
            with (
                lmdb.open(str(path), lib_version=0, sync=False) as env,
                env.begin(write=True) as txn,
            ):
                is_old = changed[FORMAT_KEY] in UNSEALED_FORMATS
                txn.cursor().putmulti(rows if is_old else [(k, seal(k, v)) for k, v in rows])
        elif path.suffix == ".sqlite":
            with contextlib.closing(sqlite3.connect(path)) as db:
                db.executescript("PRAGMA synchronous = OFF;" + "".join(line for _, line in rows))
        else:
            path.touch(0o600)
            path.write_bytes(rows[0][1])


if __name__ == "__main__":
    archive = Path(sys.argv[1]) if sys.argv[1:] else FOLDER / f"{version('arknode')}{SUFFIX}"
    recorded = {name: record(flow) for name, flow in FLOWS.items()}
    with archive.open("xb") as file:
        file.write(lzma.compress(msgpack.packb(recorded)))
    print({name: len(flow["stops"]) for name, flow in recorded.items()})
