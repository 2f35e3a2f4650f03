"""Checking, from one snapshot, that every state has an owner and that the books add up."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from arknode.actors.books.findings import Finding, Owned
from arknode.actors.flow import Flows
from arknode.api.views import Json, as_json
from arknode.audit import books, files, indexes, owners, paths
from arknode.engine.link import Link
from arknode.engine.wiring import own_flows
from arknode.messages.codec import CodecError
from arknode.messages.errors import StoreError
from arknode.storage.txn import View

__all__ = ["Audit", "Finding", "Owned", "audit"]


@dataclass(frozen=True, slots=True)
class Audit:
    owners: tuple[Owned, ...]
    """Each unfinished operation, lock and reservation, with the actor that will see to it."""
    unowned: tuple[Finding, ...]
    problems: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return not (self.unowned or self.problems)

    def as_json(self) -> Json:
        return {"ok": self.ok, **as_json(self)}


def audit_wallet(link: Link) -> Audit:
    """Its files, and then what its store says."""
    damage = list(files.check_seed_and_settings(link.directory))
    try:
        damage += files.check_store(link.store)
        with link.store.read() as view:
            report = audit(view, flows=link.flows)
    except StoreError as error:
        report = of_damaged_store(error)
    return replace(report, problems=(*damage, *report.problems))


def of_damaged_store(error: StoreError) -> Audit:
    """Any other error is raised again."""
    if error.code != files.DAMAGED:
        raise error
    return Audit((), (), (Finding(error.code, files.STORE_FILE, error.message),))


def audit(view: View, verified: set[bytes] | None = None, flows: Flows | None = None) -> Audit:
    """`verified` carries checked signatures from one audit to the next."""
    flows = flows or own_flows()
    checks: list[Callable[[View], Iterable[Owned | Finding]]] = [
        lambda view: owners.check_owners(view, flows),
        *indexes.CHECKS,
        *(check for flow in flows for check in flow.checks),
        books.check_history,
        lambda view: paths.check_exit_paths(view, set() if verified is None else verified),
    ]
    found: list[Owned | Finding] = []
    for check in checks:
        try:
            for item in check(view):
                found.append(item)
        except (CodecError, LookupError, ValueError) as error:
            found.append(Finding("unreadable", "store", f"a check could not finish: {error}"))
    findings = list(dict.fromkeys(item for item in found if isinstance(item, Finding)))
    return Audit(
        tuple(item for item in found if isinstance(item, Owned)),
        tuple(finding for finding in findings if finding.code == "unowned"),
        tuple(finding for finding in findings if finding.code != "unowned"),
    )
