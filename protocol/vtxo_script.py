"""The tap trees of VTXOs and deposits, and which of them an operator accepts."""

import re
from collections.abc import Collection
from functools import lru_cache

from .closure import Closure
from .delay import Delay
from .errors import ScriptError
from .schnorr import is_public_key, xonly
from .taproot import TapTree
from .tx import LOCKTIME_THRESHOLD


def tree_of(*leaves: Closure) -> TapTree:
    return TapTree(tuple(closure.script for closure in leaves))


@lru_cache(maxsize=1024)
def default_tree(owner: bytes, signer: bytes, delay: Delay, delegate: bytes = b"") -> TapTree:
    """Owner with operator, or owner alone after `delay`: a VTXO, or a boarding output.

    A VTXO that a delegate may renew has a third leaf, for all three keys together.
    """
    leaves = Closure((xonly(owner), xonly(signer))), Closure((xonly(owner),), delay)
    if delegate:
        return tree_of(*leaves, Closure((xonly(owner), xonly(delegate), xonly(signer))))
    return tree_of(*leaves)


def delegate_in(tree: TapTree) -> bytes:
    """The key that a default tree would have as its delegate, if this is one; or nothing."""
    keys = closures(tree)[2].keys if len(tree.scripts) == 3 else ()
    return keys[1] if len(keys) == 3 else b""


def parse_delegate_key(text: str) -> bytes:
    """X-only. No message quotes the text, which may be a secret key given by mistake."""
    if not re.fullmatch(r"(0[23])?[0-9a-fA-F]{64}", text := text.strip()):
        raise ScriptError("a delegate's key is 64 or 66 hex digits", "invalid_key")
    if not is_public_key(key := bytes.fromhex(text)):
        raise ScriptError("the delegate's key is no public key: a digit is wrong", "invalid_key")
    return xonly(key)


def sweep_script(forfeit_key: bytes, delay: Delay) -> bytes:
    """The leaf by which the operator takes back a tree or checkpoint output after `delay`."""
    return Closure((xonly(forfeit_key),), delay).script


def closures(tree: TapTree) -> tuple[Closure, ...]:
    return tuple(map(Closure.decode, tree.scripts))


def collaborative_closure(tree: TapTree) -> Closure:
    """The first leaf that is spent together with the operator."""
    for closure in closures(tree):
        if not closure.is_exit:
            return closure
    raise ScriptError("the script has no leaf to spend with the operator", "no_collaborative_leaf")


def exit_delay(tree: TapTree) -> Delay:
    """The shortest delay of any exit leaf."""
    delays = [closure.delay for closure in closures(tree) if closure.delay is not None]
    if not delays:
        raise ScriptError("the script has no exit leaf", "no_exit_leaf")
    return min(delays, key=lambda delay: delay.value)  # Operators count a block as a second.


def check_accepted(
    tree: TapTree, signers: Collection[bytes], min_delay: Delay, *, require_exit: bool = True
) -> None:
    """Raise unless an operator would let a coin with this script be spent.

    `signers` are its signer key and any deprecated ones still honoured. Batches require an
    exit leaf; offchain payments do not. Operators check this only on spending, so check it
    before funding.
    """
    leaves = closures(tree)
    together = [set(closure.keys) for closure in leaves if not closure.is_exit]
    if not any(all(xonly(signer) in keys for keys in together) for signer in signers):
        message = "a leaf without a delay can be spent without the operator's key"
        raise ScriptError(message, "signer_missing")
    if min_delay.in_seconds and any(map(_counts_blocks, leaves)):
        message = "a leaf counts blocks, but this operator accepts only timelocks in seconds"
        raise ScriptError(message, "block_timelock")
    if require_exit or any(closure.is_exit for closure in leaves):
        shortest = exit_delay(tree)
        if shortest.value < min_delay.value:
            message = f"the exit delay is {shortest}; the operator requires at least {min_delay}"
            raise ScriptError(message, "exit_delay_too_short")


def _counts_blocks(closure: Closure) -> bool:
    if closure.delay is not None:
        return not closure.delay.in_seconds
    return closure.locktime is not None and closure.locktime < LOCKTIME_THRESHOLD
