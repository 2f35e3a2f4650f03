"""Looking into a simulated node, and spoiling its connection."""

from arknode.sim.transport import Delivery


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


def stored(node, read):
    with node.process.store.read() as view:
        return read(view)


def events(node, *kinds):
    return [event for event in node.events() if event.kind in kinds]


def spy(node, kind, before):
    """Call `before(turn, message)` at each turn of that actor, which is skipped on True."""
    actor = node.process.dispatcher.actors[kind]
    receive = actor.receive
    actor.receive = lambda turn, message: None if before(turn, message) else receive(turn, message)


def rows(node, table):
    return stored(node, lambda view: dict(table.items(view)))


def warned(node, code):
    return [event for event in node.events() if (event.kind, event.code) == ("warning", code)]
