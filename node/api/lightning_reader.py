"""Reading solvers and swaps, which needs no running node."""

from __future__ import annotations

import contextlib
import re
from itertools import islice

from arknode.api import inputs
from arknode.api.guard import guarded
from arknode.api.lightning_views import SolverInfo, SwapInfo
from arknode.api.namespace import Namespace
from arknode.messages.errors import InvalidInput, NotFound, Timeout
from arknode.messages.lightning import Quoting, Swap
from arknode.protocol import bolt11
from arknode.protocol.errors import ProtocolError
from arknode.protocol.text import shown
from arknode.storage.lightning import SOLVERS, SWAP_ORDER, by_hash, by_key, find_swap, named_swap
from arknode.storage.txn import View


class LightningReader(Namespace):
    @guarded
    def solvers(self) -> list[SolverInfo]:
        """Those that are asked for quotes."""
        with self._link.store.read() as view:
            return [SolverInfo.of(solver) for solver in SOLVERS.values(view)]

    @guarded
    def swap(self, name: str | None = None, *, key: str | None = None) -> SwapInfo:
        """By its id, its invoice or its payment hash; or a receive by its key."""
        if (name is None) == (key is None):
            raise InvalidInput("name a swap by its id, its invoice or its hash, or by its key")
        with self._link.store.read() as view:
            swap = _named(view, name) if key is None else named_swap(view, by_key(inputs.key(key)))
            if swap is None or not _is_listed(swap):
                raise NotFound(f"no swap goes by {shown(name or key, 80)}")
            return SwapInfo.of(view, swap)

    @guarded
    def swaps(self, *, limit: int | None = None) -> list[SwapInfo]:
        """Newest first. A quote that was never taken up is left out."""
        if limit is not None and limit < 0:
            raise InvalidInput("limit cannot be negative")
        with self._link.store.read() as view:
            found = (find_swap(view, id) for _, id in SWAP_ORDER.items(view, reverse=True))
            listed = (swap for swap in found if swap and _is_listed(swap))
            return [SwapInfo.of(view, swap) for swap in islice(listed, limit)]

    @guarded
    def wait(self, name: str, timeout: float | None = None) -> SwapInfo:
        """Until it is paid, received or failed. `Timeout` cancels nothing."""
        id = self.swap(name).id

        def has_ended(view: View) -> bool:
            swap = find_swap(view, id)
            return swap is not None and SwapInfo.of(view, swap).has_ended

        if not self._link.wait(has_ended, timeout):
            raise Timeout(f"swap {id} is still {self.swap(id).status}")
        return self.swap(id)


def _is_listed(swap: Swap) -> bool:
    is_taken_up = not swap.is_pay or swap.operation or swap.lockups
    return bool(swap.offer and is_taken_up and not isinstance(swap.phase, Quoting))


def _named(view: View, name: object) -> Swap | None:
    text = name.strip().lower() if isinstance(name, str) else ""
    if re.fullmatch("[0-9a-f]{16}", text):
        return find_swap(view, text)
    with contextlib.suppress(ProtocolError):
        is_hash = re.fullmatch("[0-9a-f]{64}", text)
        payment_hash = bytes.fromhex(text) if is_hash else bolt11.decode(text).payment_hash
        found = (named_swap(view, by_hash(payment_hash, is_pay)) for is_pay in (False, True))
        return next(filter(None, found), None)
    return None
