"""What restoring brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.restore.actor import Restorer
from arknode.actors.restore.survey import Surveyor
from arknode.messages.restore import Survey
from arknode.storage.balance import SCAN

FLOW = Flow(
    actors=lambda policy: [Restorer()],
    handlers=lambda env: {Survey: Surveyor(env)},
    is_quiet=lambda view: SCAN.get(view, "") != "",
)
