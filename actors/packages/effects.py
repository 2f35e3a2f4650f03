"""Sealing a package, and judging one by the chain alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import Tracer, trusted_signers
from arknode.actors.rules.templates import terms_of
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import tree_of
from arknode.messages.chain import Sighting
from arknode.messages.codec import decode
from arknode.messages.coins import Commitment, KeyRef, Lock, OwnScript, Provenance, Purpose
from arknode.messages.operator import Terms
from arknode.messages.packages import SEAL_KEY, ImportVtxos, Inspect, Seal, Sealed
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.ancestry import Ancestor, Role
from arknode.protocol.errors import VerificationError
from arknode.protocol.keys import derive_key
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import Entry, lineage, parse_package
from arknode.protocol.taproot import TapTree
from arknode.protocol.vtxo_script import collaborative_closure, delegate_in, exit_delay
from arknode.storage.wallet import TERMS


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {Seal: partial(_seal, env), Inspect: partial(_inspect, env)}


def _seal(env: Environment, effect: Seal, _: Emit) -> Sealed:
    return Sealed(env.signer.seal(effect))


def _inspect(env: Environment, effect: Inspect, _: Emit) -> ImportVtxos:
    package = parse_package(effect.data)
    with env.store.read() as view:
        terms, signers = TERMS.need(view), trusted_signers(view)
    package.check_owner(terms.network, _public(env, SEAL_KEY))
    theirs = decode(package.terms, Terms)
    if theirs.signer not in signers and theirs.forfeit_key != terms.forfeit_key:
        raise VerificationError("the package's coins are with another operator", "wrong_operator")
    ancestors = package.verify()
    commitment, spender = cache(Tracer(env).commitment), cache(env.chain.spender)
    usable, skipped = [], {}
    for entry in package.vtxos:
        own = _own_script(env, entry)
        try:
            _check_chain(entry, ancestors, commitment, spender, env.clock())
            usable.append((entry, own))
        except VerificationError as error:
            skipped[entry.outpoint] = Problem.of(error)
    needed = lineage((entry.outpoint.txid for entry, _ in usable), ancestors)
    commitments = {id: commitment(id) for ancestor in needed.values() for id in ancestor.lifetimes}
    return ImportVtxos(tuple(usable), Provenance(needed, commitments), skipped, package.delegates)


def _public(env: Environment, key: KeyRef) -> bytes:
    return derive_key(env.signer.xpub(key.epoch), key.index, key.branch)


def _own_script(env: Environment, entry: Entry) -> OwnScript | None:
    if entry.key is None:
        return None
    key, tree = KeyRef(*entry.key), TapTree(entry.leaves)
    owner, signer, delay = _public(env, key), collaborative_closure(tree).keys[-1], exit_delay(tree)
    lock = Lock(Purpose.VTXO, tree.output_script, key, owner, signer, delay)
    if isinstance(terms := terms_of(entry), OwnScript):  # A custom template that is in the balance.
        lock = replace(lock, delay=terms.lock.delay or delay, custom=terms.lock.custom)
    else:
        lock = replace(lock, delegate=delegate_in(tree))
    default = tree_of(replace(lock, custom=None)).scripts[:2]
    if tree != tree_of(lock) or tree.scripts[:2] != default or not lock.in_balance:
        raise VerificationError(f"{entry.outpoint} does not pay this wallet", "foreign_package")
    return OwnScript(lock, entry.label)


def _check_chain(
    entry: Entry,
    ancestors: Mapping[str, Ancestor],
    commitment: Callable[[str], Commitment],
    spender: Callable[[Outpoint], Sighting | None],
    now: float,
) -> None:
    """Follow the coin's path as far as the chain has it, and refuse one that has turned off."""
    name, lifetimes = f"VTXO {entry.outpoint}", ancestors[entry.outpoint.txid].lifetimes
    for txid in lifetimes:
        if commitment(txid).block is None:
            message = f"commitment {txid} of {name} is not in a block"
            raise VerificationError(message, "commitment_unconfirmed")
    expired = any(commitment(id).started_at + life <= now for id, life in lifetimes.items())
    published = set(lifetimes)
    for txid, ancestor in lineage([entry.outpoint.txid], ancestors).items():
        for at in (txin.outpoint for txin in ancestor.tx.inputs if txin.outpoint.txid in published):
            seen = spender(at)
            if seen and seen.txid == txid:
                published.add(txid)
            elif seen and not (expired and ancestor.role is Role.TREE):  # Swept, so recoverable.
                message = f"transaction {seen.txid} has spent an ancestor of {name}"
                raise VerificationError(message, "spent_on_chain")
    if entry.outpoint.txid in published and (seen := spender(entry.outpoint)):
        raise VerificationError(f"transaction {seen.txid} has spent {name}", "spent_on_chain")
