"""What restoring brings to a node."""

from __future__ import annotations

from functools import partial

from arknode.actors.effects.environment import Environment
from arknode.actors.flow import Flow
from arknode.actors.restore.actor import Restorer
from arknode.actors.restore.port import DelegateKeys
from arknode.actors.restore.survey import Surveyor
from arknode.actors.runtime.outbox import Emit
from arknode.messages.restore import AskDelegateKey, DelegateKey, Survey
from arknode.storage.balance import SCAN


def _ask_key(env: Environment, query: AskDelegateKey, _: Emit) -> DelegateKey:
    return DelegateKey(env.service(DelegateKeys).key_at(query.url))


FLOW = Flow(
    actors=lambda policy: [Restorer()],
    handlers=lambda env: {Survey: Surveyor(env), AskDelegateKey: partial(_ask_key, env)},
    is_quiet=lambda view: SCAN.get(view, "") != "",
)
