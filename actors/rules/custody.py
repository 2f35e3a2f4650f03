"""What a node may start, going by where its keys are."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from arknode.actors.policy import Custody, Policy
from arknode.messages.errors import WatchOnly
from arknode.messages.wallet import Submit


@dataclass(frozen=True, slots=True)
class _Watching(Policy):
    custody = Custody.NONE

    was_automatic: bool = True

    @property
    def listens(self) -> bool:
        return self.was_automatic


@dataclass(frozen=True, slots=True)
class _WithSigner(Policy):
    custody = Custody.SIGNER


def under(custody: Custody, policy: Policy) -> Policy:
    """With no key, a node still listens but starts nothing, so no work can loop on a refusal."""
    values: dict[str, Any] = {field.name: getattr(policy, field.name) for field in fields(Policy)}
    match custody:
        case Custody.NONE:
            return _Watching(**{**values, "automatic": False}, was_automatic=policy.listens)
        case Custody.SIGNER:
            return _WithSigner(**values)
    return policy


def check_can_sign(submit: Submit, policy: Policy) -> None:
    if policy.custody is Custody.NONE and submit.request.needs_key and not submit.dry_run:
        raise WatchOnly.lacking(f"this {submit.request.KIND.replace('_', ' ')}")
