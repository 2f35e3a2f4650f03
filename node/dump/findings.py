"""Why is my money stuck? Drawn from the dump alone, so a redacted one yields redacted answers."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.dump.model import Dump, Finding, OperationInfo, Severity
from arknode.dump.wording import counted, sats, short, span, when
from arknode.messages.actions import Stage
from arknode.messages.coins import Live, UnilateralExit
from arknode.messages.runtime import Problem

TROUBLE, WAITING, NOTE = Severity.TROUBLE, Severity.WAITING, Severity.NOTE
_EACH = 10

_STAKES = {
    Stage.QUEUED: "It holds no coins yet, and can be cancelled.",
    Stage.LOCKED: "Nobody else has heard of it, so it can be cancelled.",
    Stage.PREPARED: "Nothing is signed, so it can be cancelled.",
    Stage.SUBMITTED: "Another party may have heard of it, so its coins stay locked until it ends.",
    Stage.COMMITTED: "It is past the point of no return, and cannot be cancelled.",
}


def explain(dump: Dump) -> tuple[Finding, ...]:
    parts = (_process, _servers, _operations, _claims, _coins, _actors, _setbacks)
    found = [finding for part in parts for finding in part(dump)]
    return tuple(sorted(found, key=lambda finding: list(Severity).index(finding.severity)))


def _process(dump: Dump) -> Iterator[Finding]:
    if dump.running:
        return
    totals = dump.totals
    if not dump.wallet:
        text = "Its program is not running, so mail, timers and effects wait."
        yield Finding(TROUBLE if totals.mail or totals.commands else NOTE, "not_running", "", text)
    elif totals.operations or totals.incoming or totals.mail or totals.commands:
        text = "No node is running, so nothing moves. `arknode sync` or `arknode run` resumes it."
        yield Finding(TROUBLE, "not_running", "", text)
    else:
        text = "No node is running, so new payments go unnoticed and coins are not refreshed."
        yield Finding(NOTE, "not_running", "", text)
    if totals.commands:
        text = f"{counted(totals.commands, 'command')} from other processes will run at its start."
        yield Finding(WAITING, "commands", "", text)


def _servers(dump: Dump) -> Iterator[Finding]:
    """One line for each server, however many actors have missed it."""
    met = [(trouble.address, trouble.problem) for trouble in dump.troubles]
    met += [(op.owner, op.problem) for op in dump.operations if op.problem and op.problem.is_outage]
    said: set[object] = set()
    for address, problem in met:
        topic = problem.code if problem.is_outage else problem
        if topic in said or len(said) >= _EACH:
            continue
        said.add(topic)
        if problem.is_outage:
            server = problem.code.removesuffix("unreachable").replace("_", " ").strip() or "server"
            text = f"The {server} was unreachable when last tried: {_said(problem)}"
            yield Finding(TROUBLE, "unreachable", server, text)
        else:
            text = f"{short(address)} last met a problem: {_said(problem)}"
            yield Finding(TROUBLE, "problem", address, text)


def _operations(dump: Dump) -> Iterator[Finding]:
    for op in dump.operations[:_EACH]:
        yield Finding(TROUBLE if op.problem else WAITING, "operation", op.id, _story(op, dump.at))
    if (rest := dump.totals.operations - _EACH) > 0:
        text = f"{counted(rest, 'more open operation')}: see `arknode history --status pending`."
        yield Finding(WAITING, "operations", "", text)


def _story(op: OperationInfo, now: float) -> str:
    name = op.kind.replace("_", " ").capitalize()
    amount = "" if op.amount == 0 else f" of {sats(op.amount)}"
    # Each new try starts the wait afresh, which would hide how old the operation is.
    age = f", begun {when(op.created_at, now)}," if op.since - op.created_at > 60 else ""
    doing = f"has waited {span(now - op.since)} for {op.waiting_for}"
    doing = doing if op.waiting_for else f"is under way, and last moved {when(op.since, now)}"
    owner = f" (owner: {short(op.owner)})" if op.owner else ""
    problem = f" Last problem: {_said(op.problem)}" if op.problem else ""
    return f"{name} {op.id}{amount}{age} {doing}{owner}.{problem} {_STAKES[Stage(op.stage)]}"


def _claims(dump: Dump) -> Iterator[Finding]:
    for claim in dump.incoming[:_EACH]:
        text = f"The indexer reports news of {claim.outpoint} ({sats(claim.amount)})"
        text += ", which counts only once it is verified."
        if claim.problem:
            text += f" {counted(claim.attempts, 'check')} failed: {_said(claim.problem)}"
        if claim.retry_at is None:
            text += " The node has given up; `arknode sync` checks again."
        elif claim.retry_at > dump.at:
            text += f" The next check is {when(claim.retry_at, dump.at)}."
        yield Finding(TROUBLE if claim.problem else WAITING, "unverified", claim.outpoint, text)
    if (rest := dump.totals.incoming - _EACH) > 0:
        yield Finding(WAITING, "unverified", "", f"{counted(rest, 'more report')} to verify.")


def _coins(dump: Dump) -> Iterator[Finding]:
    for coin in dump.held[:_EACH]:
        name = f"Coin {coin.outpoint} ({sats(coin.amount)})"
        if coin.dispute:
            text = f"{name} is kept out of payments: {coin.dispute}."
            yield Finding(TROUBLE, "disputed", coin.outpoint, f"{text} It can still be exited.")
        else:
            text = f"{name} cannot be spent until its commitment confirms."
            yield Finding(WAITING, "unconfirmed", coin.outpoint, text)
    at_risk = (e for e in dump.expiries if e.state != UnilateralExit.__name__)
    if lapsed := sum(entry.count for entry in at_risk if 0 < entry.expires_at <= dump.at):
        text = f"The operator can take {counted(lapsed, 'expired coin')}. See `arknode health`."
        yield Finding(TROUBLE, "expired", "", text)
    live = [e for e in dump.expiries if e.state == Live.__name__ and e.expires_at > dump.at]
    if due := [entry for entry in live if entry.refresh_at <= dump.at]:
        critical = any(entry.critical_at <= dump.at for entry in due)
        text = f"{counted(sum(entry.count for entry in due), 'coin')} should be refreshed now"
        text += f": the first expires {when(due[0].expires_at, dump.at)}. Use `arknode refresh`."
        yield Finding(TROUBLE if critical else WAITING, "refresh_due", "", text)
    for bucket, severity, advice in (
        ("recoverable", WAITING, "expired, swept or below dust. `arknode refresh` recovers them"),
        ("boarding", NOTE, "deposited but not in the Ark yet. `arknode board` brings them in"),
    ):
        if (amount := dump.balance[bucket]) != 0:
            yield Finding(severity, bucket, "", f"{sats(amount).capitalize()} are {advice}.")


def _actors(dump: Dump) -> Iterator[Finding]:
    if dump.dead_letters:
        first = dump.dead_letters[0]
        text = f"{counted(dump.totals.dead_letters, 'message')} could not be handled, such as"
        text += f" {first.type} to {short(first.address)}: {first.error}."
        yield Finding(TROUBLE, "dead_letters", "", f"{text} See `arknode dead-letters`.")
    for kind in dump.kinds:
        if kind.restarts:
            text = f"Actors of kind {kind.kind} have crashed {counted(kind.restarts, 'time')}"
            text += f", with {counted(kind.escalations, 'escalation')}."
            yield Finding(NOTE, "crashes", kind.kind, text)
    if dump.unreadable:
        row = dump.unreadable[0]
        text = f"{counted(dump.totals.unreadable, 'record')} cannot be read, such as"
        yield Finding(TROUBLE, "unreadable", "", f"{text} {row.table}/{row.key}: {row.error}.")


def _setbacks(dump: Dump) -> Iterator[Finding]:
    """An outage is told while it lasts, and a standing problem once."""
    standing = {trouble.problem.code for trouble in dump.troubles}
    for past in dump.setbacks[:_EACH]:
        if not past.problem.is_outage and past.problem.code not in standing:
            what = f"Operation {past.operation} failed" if past.operation else "A warning came"
            text = f"{what} {span(dump.at - past.at)} ago: {_said(past.problem)}"
            yield Finding(NOTE, "setback", past.operation, text)


def _said(problem: Problem) -> str:
    return f"{problem.message[:300].rstrip('.')} [{problem.code}]."
