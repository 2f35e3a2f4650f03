"""The alert about being a delegate."""

from tests.actors.delegate.scenes import Owner
from tests.node.alerts.table import row, says


@row("delegate_not_serving")
def restarted_as_a_plain_node(world):
    delegate = world.delegate()
    Owner(world, delegate).delegates(5_000)
    delegate.process.on_start = lambda: None
    delegate.process.restart()
    world.settle()
    message = yield delegate.node
    says(message, "`arknode delegate serve`")
    delegate.service.start()
