"""An owner, its delegate, and the days that pass."""

import json

from arknode.protocol.delegation import Request
from tests.books import DAY, assert_at_rest, assert_audited

HOUR = 3_600


def delegated(world, node, *amounts, fee=500, name="delegate"):
    """Gives the delegate, which has accepted a request for these new coins."""
    delegate = world.delegate(name, fee=fee)
    node.delegation.use(delegate.url)
    node.grant(*amounts)
    assert node.delegation.flush().delegated == node.balance().total
    return delegate


def until(world, moment):
    world.advance(max(0, moment - world.now))


def due_at(node):
    return min(each.valid_at for each in node.delegation.requests() if each.status == "accepted")


def renewed_while_off(world, node):
    """The node is left stopped. Gives the commitment."""
    due, coin = due_at(node), node.vtxos()[0].outpoint
    node.process.kill()
    until(world, due)
    world.run(120)
    commitment = world.operator.records.vtxos[coin].settled_by
    assert commitment
    return commitment


def comes_back(world, node, days=0):
    world.advance(days * DAY)
    node.process.restart()
    world.run(180)


def renewals(node, status="successful"):
    return [each for each in node.history(status=status) if "by the delegate" in each.note]


def kinds(node, after=0):
    return [event.kind for event in node.events() if event.cursor > after]


def last_event(node):
    return max((event.cursor for event in node.events()), default=0)


def alerts(node):
    return {alert.code for alert in node.health().alerts}


def assert_sound(node, total):
    assert node.balance().total == total
    assert not any(coin.dispute for coin in node.vtxos())
    assert_at_rest(node)
    assert_audited(node)


def hiding(node, change):
    """Has the indexer's rows pass through `change`, which gives None to leave one out."""
    operator = node.process.env.operator
    for name in ("vtxos_at", "vtxos_on"):
        call = getattr(operator, name)
        setattr(operator, name, lambda *a, call=call: tuple(filter(None, map(change, call(*a)))))
    return lambda: [delattr(operator, name) for name in ("vtxos_at", "vtxos_on")]


class Tap:
    """The bodies that an owner posts to the delegate. `answer` takes the place of the server."""

    def __init__(self, delegate, answer=None):
        self.bodies, self.answer, self._handle = [], answer, delegate.handle
        delegate.handle = self._hear

    def _hear(self, request):
        if request.method == "POST":
            self.bodies.append(request.body)
        return (self.answer and self.answer(request)) or self._handle(request)

    @property
    def requests(self):
        return [Request.from_json(json.loads(body)) for body in self.bodies]
