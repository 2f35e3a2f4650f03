"""Script templates: what a flow declares about the coins under a script of its own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from arknode.actors.scripts import tree_of
from arknode.messages.codec import Record, decode, encode
from arknode.messages.coins import NO_KEY, CustomScript, Lock, Purpose
from arknode.messages.errors import InvalidInput, Refused
from arknode.messages.recovery import RECOVERY_ONLY
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import Entry
from arknode.protocol.taproot import TapTree
from arknode.protocol.vtxo_script import closures
from arknode.storage.ancestry import ark_spender
from arknode.storage.coins import find_coin_anywhere, find_custom
from arknode.storage.txn import View

if TYPE_CHECKING:
    from arknode.actors.runtime.turn import Turn


class Template:
    """A kind of script. Only `kind` is required, and no method may wait or do I/O."""

    kind: ClassVar[str]
    in_balance: ClassVar[bool] = False
    """The wallet lists, spends, refreshes and exits its coins, and uses `lock` alone."""
    terms: ClassVar[type[Record] | None] = None
    """The type of what `export` gives, by which an import finds this template."""

    def lock(self, tree: TapTree, own: Lock | None = None) -> Lock:
        """For a coin in the balance, the tree must begin with the first two leaves of `own`."""
        custom = CustomScript(self.kind, tree.scripts, self.in_balance)
        if not self.in_balance:
            delays = (closure.delay for closure in closures(tree) if closure.delay)
            delay = min(delays, key=lambda each: each.approx_seconds, default=None)
            return Lock(Purpose.VTXO, tree.output_script, NO_KEY, b"", b"", delay, custom)
        if own is None or tree.scripts[:2] != tree_of(own).scripts[:2]:
            message = f"a {self.kind} coin is in the balance, so the wallet's leaves come first"
            raise Refused(message, "wrong_template")
        return replace(own, script=tree.output_script, custom=custom, delegate=b"")

    def claims(self, view: View, outpoint: Outpoint) -> bool:
        """Whether the flow expects this coin, so that whoever keeps it need not name the kind."""
        return False

    def spender(self, view: View, outpoint: Outpoint) -> str:
        """What has spent a coin that nobody has marked spent, as stored ancestry shows it."""
        return ark_spender(view, outpoint)

    def at_risk(self, turn: Turn, outpoint: Outpoint) -> None:
        """Its expiry is critical or an ancestor is on chain, so it must exit. This can repeat."""

    def cut_off(self, turn: Turn, outpoint: Outpoint) -> None:
        """A rival has spent an ancestor's input for good, so it can never exit."""

    def spent(self, turn: Turn, outpoint: Outpoint) -> None:
        """It has been marked spent, and is watched no more."""

    def export(self, view: View, outpoint: Outpoint) -> Record | None:
        """What the flow needs besides the coin to exit it from another store. No secrets."""
        return None

    def reinstate(self, turn: Turn, entry: Entry, terms: Record) -> None:
        """Take back what `export` gave. The coin is kept next, in the same commit."""

    def check_save(self, view: View, outpoint: Outpoint) -> None:
        """Raise unless the host may keep a coin that the flow claims and has yet to keep."""
        raise Refused(f"{outpoint} is kept by its flow, {self.kind}", "vtxo_conflict")

    def check_mark_spent(self, view: View, outpoint: Outpoint) -> None:
        """Raise unless the host may end the watch on the coin."""
        raise Refused(f"{outpoint} ends with its flow, {self.kind}")


class RecoveryOnly(Template):
    """Any script that no flow claims. The node warns, and the host acts."""

    kind = RECOVERY_ONLY

    def check_save(self, view: View, outpoint: Outpoint) -> None:
        pass

    def check_mark_spent(self, view: View, outpoint: Outpoint) -> None:
        pass


class Templates:
    """The templates of one node, by kind."""

    def __init__(self, templates: Iterable[Template]) -> None:
        self._by_kind: dict[str, Template] = {}
        for template in (RecoveryOnly(), *templates):
            if template.kind in self._by_kind:
                raise InvalidInput(f"the script template kind {template.kind!r} is taken")
            if template.terms and any(template.terms is t.terms for t in self._by_kind.values()):
                raise InvalidInput(f"the terms of the script template {template.kind!r} are taken")
            self._by_kind[template.kind] = template

    def named(self, kind: str) -> Template:
        if kind not in self._by_kind:
            message = f"no flow of this process has the script template {kind!r}"
            raise Refused(message, "unknown_template")
        return self._by_kind[kind]

    def find(self, view: View, outpoint: Outpoint) -> Template | None:
        """That of a coin outside the balance, kept or not. None if this process lacks its flow."""
        return self._by_kind.get(self._kind_at(view, outpoint))

    def of(self, view: View, outpoint: Outpoint) -> Template:
        return self.named(self._kind_at(view, outpoint))

    def taking(self, terms: Record) -> Template:
        for template in self._by_kind.values():
            if template.terms is type(terms):
                return template
        raise Refused(f"no flow of this process imports {terms.TAG}", "unknown_template")

    def spender_of(self, view: View, outpoint: Outpoint) -> str:
        """What has spent a coin outside the balance, marked or not."""
        coin = find_custom(view, outpoint)
        if coin is None or coin.spent_by:
            return coin.spent_by if coin else ""
        template = self.find(view, outpoint)
        return template.spender(view, outpoint) if template else ""

    def _kind_at(self, view: View, outpoint: Outpoint) -> str:
        coin = find_coin_anywhere(view, outpoint)
        if coin and coin.vtxo.lock.custom and not coin.vtxo.lock.in_balance:
            return coin.vtxo.lock.custom.template
        claiming = (kind for kind, each in self._by_kind.items() if each.claims(view, outpoint))
        return next(claiming, RECOVERY_ONLY)


def with_terms(entry: Entry, terms: Record | None) -> Entry:
    """The package format has one place for the terms of any template, named after the first."""
    return replace(entry, channel=encode(terms)) if terms else entry


def terms_of(entry: Entry) -> Record | None:
    return decode(entry.channel, Record) if entry.channel else None
