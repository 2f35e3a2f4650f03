"""Having the node ask its ports or its signer something, from this process or another."""

from __future__ import annotations

from typing import TypeVar

from arknode.api.core import Core
from arknode.messages.codec import Record
from arknode.messages.errands import ERRAND, Discard, Errand, Query, RunErrand
from arknode.messages.errors import NotRunning, Timeout
from arknode.storage.runtime import STATES
from arknode.storage.txn import View

R = TypeVar("R", bound=Record)


class Errands(Core):
    def _query(self, query: Query, reply: type[R]) -> R:
        errand = self._ask(ERRAND, RunErrand(query), Errand)

        def is_back(view: View) -> bool:
            nonlocal errand
            state = STATES.get(view, errand.address)
            errand = state if isinstance(state, Errand) else errand
            return bool(errand.result or errand.problem)

        while not self._link.wait(is_back, self._link.timeout or 1.0):
            if self._link.timeout:
                raise Timeout(f"the node has had no answer in {self._link.timeout:g} s")
            if not self._link.is_running():
                raise NotRunning("the node stopped before it had an answer")
        self._link.ask(errand.address, Discard())
        if errand.problem:
            raise errand.problem.error()
        if not isinstance(errand.result, reply):
            raise TypeError(f"{type(query).__name__} was not answered with {reply.__name__}")
        return errand.result
