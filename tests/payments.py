"""Scenes and probes that the tests of paying, receiving and restoring share."""

from arknode import home
from arknode.actors.policy import Policy
from arknode.config import load
from arknode.engine import Extensions
from arknode.sim.transport import Delivery
from arknode.sim.wallet import Process, SimNode, plug_in


def kinds(node):
    return [event.kind for event in node.events() if event.kind != "warning"]


def warnings(node):
    return [event.code for event in node.events() if event.kind == "warning"]


def requests(node):
    """To the operator since the last start, by path."""
    return node.process.transports[0].requests


def losing(path, fault, times=None):
    """An intercept that spoils requests to a path: all of them, or the first few."""

    def intercept(request):
        if isinstance(request, Delivery) or path not in request.path or intercept.hits == times:
            return None
        intercept.hits += 1
        return fault

    intercept.hits = 0
    return intercept


def twin_of(world, node):
    return world.wallet(f"{node.directory.name}-twin", mnemonic=node.mnemonic())


def restored(world, node, scan=True, batch_size=256):
    """Lose a wallet, and make another from its words. Without `scan` it has yet to take a step."""
    directory, words = world.directory / f"{node.directory.name}-again", node.mnemonic()
    node.process.kill()
    home.create(directory, load(node.directory), plug_in(world)[0], words)
    process = Process(world, directory, Policy(), batch_size, Extensions())
    world.processes.append(process)
    again = SimNode(process)
    if scan:
        again.restore()
    return again
