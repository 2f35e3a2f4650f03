"""Whether the host, the chain and the operator agree about the time, as the last look found."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.rules.true_time import clock_problem, operator_doubt, tip_problem
from arknode.api.health.alert import Alert, Level, Subject
from arknode.messages.scanner import SCANNER, Scanning
from arknode.protocol.network import Network
from arknode.storage.runtime import STATES
from arknode.storage.wallet import IDENTITY, tip_height


def alerts(subject: Subject) -> Iterator[Alert]:
    view = subject.view
    state = STATES.get(view, SCANNER)
    if not isinstance(state, Scanning) or state.timing is None:
        return
    if problem := clock_problem(state.timing):
        yield Alert(Level.WARNING, problem.code, problem.message)
    if problem := operator_doubt(state.timing):
        yield Alert(Level.NOTICE, problem.code, problem.message)
    if not state.progress.problem and (problem := tip_problem(state.timing, tip_height(view))):
        on_demand = IDENTITY.need(view).network is Network.REGTEST
        level = Level.WARNING if on_demand else Level.CRITICAL
        yield Alert(level, problem.code, problem.message + ". On regtest, mine one" * on_demand)
