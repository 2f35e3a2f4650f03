"""What the tests of the mirror share."""

import shutil

from arknode import Node
from arknode.storage.mirror import UNMIRRORED
from arknode.storage.mirror_log import LOG, LogReader


def mirrored(world, name="alice", **options):
    return world.wallet(name, mirror=world.directory / "mirror", **options)


def log_of(world):
    return world.directory / "mirror" / LOG


def rows_in(log):
    rows = {}
    with log.open("rb") as file:
        for frame in LogReader(file).frames():
            rows.update(frame.content()[0])
    return {key: value for key, value in rows.items() if value is not None}


def rows_of(node):
    with node._link.store.read() as view:
        return {key: value for key, value in view.scan(b"") if not key.startswith(UNMIRRORED)}


def assert_current(world, node):
    node.mirror.wait(60)
    world.run(1)
    assert rows_in(log_of(world)) == rows_of(node)
    assert node.mirror.status().current and not alerts(node)


def alerts(node):
    """Less the notice that every test earns by having one disk."""
    found = (each for each in node.health().alerts if each.code.startswith("mirror_"))
    return {each.code: each for each in found if each.code != "mirror_same_disk"}


def unmount(world):
    """Leaves the empty mount point. Gives what mounts it again."""
    here, away = world.directory / "mirror", world.directory / "away"
    here.rename(away)
    here.mkdir()

    def mount():
        here.rmdir()
        away.rename(here)

    return mount


def lose_disk(world, node, name="restored", **options):
    node.process.kill()
    node.close()
    shutil.rmtree(node.directory)
    Node.restore_mirror(world.directory / "mirror", world.directory / name, spare_addresses=0)
    return world.wallet(name, **options)
