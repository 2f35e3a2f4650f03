"""A release's wallets, stopped at any commit of any flow, can be read as they are, and finish."""

import shutil
import time

import pytest

from arknode import Reader
from arknode.messages.codec import RECORDS
from arknode.sim.world import World
from tests.books import SPREAD, assert_at_rest, assert_audited
from tests.releases.flows import FLOWS, Host
from tests.releases.stops import FOLDER, SUFFIX, load, readings, unpack

ARCHIVES = sorted(FOLDER.glob(f"*{SUFFIX}"))
CASES = [
    pytest.param(archive, name, id=f"{archive.name.removesuffix(SUFFIX)}-{name}")
    for archive in ARCHIVES
    for name in load(archive)
]


def test_every_flow_has_stops():
    assert {name for archive in ARCHIVES for name in load(archive)} == set(FLOWS)


@pytest.mark.parametrize(("archive", "name"), CASES)
def test_every_stop_is_read_as_it_is_and_then_finishes(archive, name, tmp_path):
    flow, stops, ending = FLOWS[name], load(archive)[name]["stops"], load(archive)[name]["ending"]
    assert len(stops) > 20
    for number, stop in enumerate(stops):
        directory = tmp_path / str(number)
        unpack(stops[: number + 1], directory)
        try:
            for wallet in flow.stopped:
                assert_readable(directory / wallet, stop["now"], stop["readings"][wallet])
            if number % SPREAD == 0:
                assert_finishes(directory, flow, stop, ending)
        except Exception as error:
            error.add_note(
                f"at stop {number} of {name}, which `unpack(stops[:{number + 1}])` gives"
            )
            raise
        shutil.rmtree(directory)


def assert_readable(wallet, now, then):
    before = (wallet / "store/data.mdb").read_bytes()
    with pytest.MonkeyPatch.context() as patch, Reader.of(wallet) as reader:
        patch.setattr(time, "time", lambda: now)
        assert as_known(readings(reader), then) == then
        dump = reader.dump()
        assert dump.actors and not dump.unreadable
        assert [actor.error for actor in dump.actors if actor.error] == []
        # A dump takes an unknown tag for a host's, and a flow may well finish without that row.
        queued = {row.type for actor in dump.actors for row in (*actor.mailbox, *actor.timers)}
        queued |= {row.type for actor in dump.actors for row in actor.effects if not row.live}
        assert queued <= {kind.__name__ for kind in RECORDS.values()}
        for movement in reader.pending():
            assert reader.trace(movement.id)
        assert_audited(reader)
    assert (wallet / "store/data.mdb").read_bytes() == before


def assert_finishes(directory, flow, stop, ending):
    with World(directory, seed=1, auto_mine=False, start=stop["now"], keep_devnet=True) as world:
        host = Host(world, flow.wallets, stop["answers"])
        flow.run(host)
        host.finish()

        assert as_known(host.ending(), ending) == ending
        for name, node in host.nodes.items():
            for movement in stop["readings"][name]["history"]:
                assert node.operation(movement["id"]).status == "successful"
            assert node.dead_letters() == []
            assert_at_rest(node)
            assert_audited(node)


def as_known(now, then):
    """Without the keys that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_known(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list | tuple) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_known, now, then))
    return now
