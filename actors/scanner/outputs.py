"""Our on-chain outputs, at a cost that does not grow with the number of our scripts.

A new block is read whole, but only to learn which scripts to ask about. What is booked is always
the source's answer for a script, so a block that a reorg replaces needs no undoing.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

from arknode.actors.effects.chain_reading import Questions, block_at, blocks_back_to, in_parts
from arknode.actors.effects.environment import Environment
from arknode.actors.scripts import scripts_for
from arknode.messages.chain import Block, Unspent
from arknode.messages.coins import Purpose
from arknode.messages.frozen import replace
from arknode.messages.scanner import Departure, Depth, Look, Looked, Reading, ScriptState
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import UTXOS
from arknode.storage.scanner import CURSORS, OWED, SCRIPT_STATES, owe
from arknode.storage.txn import Txn, View
from arknode.storage.wallet import SCRIPTS_FOR

SCRIPTS_PER_BLOCK = 3
"""Up to this many for each new block, asking about them all is cheaper than reading it."""
BLOCKS_PER_LOOK = 6
SCRIPTS_PER_LOOK = 200
PATIENT_BLOCKS = 3
"""How far behind a source that gives no raw block may leave us, before every script is asked."""

ON_CHAIN = (Purpose.BOARDING, Purpose.ONCHAIN)
_NOTHING = ScriptState()


def all_scripts(view: View) -> list[bytes]:
    return list(dict.fromkeys(each for kind in ON_CHAIN for each in scripts_for(view, kind)))


class Reader:
    """For one look. It is made after the tip is known: no later script can be in those blocks."""

    def __init__(self, env: Environment, look: Look, looked: Looked, is_new_tip: bool) -> None:
        assert looked.final
        self._env, self._look, self._looked = env, look, looked
        self._tip, self._final = looked.tip.block, looked.final.height
        self._is_new_tip = is_new_tip
        self._blocks, self._answers = Questions("the new blocks"), Questions("some addresses")
        self._touched: dict[bytes, int] = {}
        with env.store.read() as view:
            self._last = None if looked.replaced else CURSORS.need(view).read_to
            self._states = {bytes.fromhex(key): row for key, row in SCRIPT_STATES.items(view)}
            line = sorted((int(place), key) for key, place in OWED.raw(view))
            self._owed = [bytes.fromhex(key) for _, key in line]
            self._has_scripts = not all(SCRIPTS_FOR.is_empty(view, f"{kind} ") for kind in ON_CHAIN)

    @cached_property
    def _held(self) -> dict[bytes, list[Outpoint]]:
        held: dict[bytes, list[Outpoint]] = {}
        with self._env.store.read() as view:
            for utxo in filter(None, (UTXOS.get(view, at) for at in self._look.held)):
                held.setdefault(utxo.lock.script, []).append(utxo.outpoint)
        return held

    @cached_property
    def _scripts(self) -> list[bytes]:
        with self._env.store.read() as view:
            return all_scripts(view)

    def read(self) -> Looked:
        """The look, with our outputs."""
        chain = self._env.chain
        in_bulk = self._has_scripts and chain.asks_in_bulk()
        read_to, owed = (self._tip, self._scripts) if in_bulk else self._follow_blocks()
        pressing = (*self._touched, *self._unsettled(), *self._look.scripts)
        wanted = list(dict.fromkeys((*pressing, *self._owed, *owed)))
        now = wanted if in_bulk else wanted[:SCRIPTS_PER_LOOK]
        answers, failed = dict[bytes, ScriptState](), list[bytes]()
        unspent, departed = list[Unspent](), list[Departure]()
        for part in in_parts(chain, now):
            if self._answers.given_up:
                break
            listed = self._answers.ask(partial(chain.unspent, part), None)
            if listed is None:
                failed += part
                continue
            unspent += listed
            answers |= self._judge(part, listed, departed, failed)
        left = [script for script in wanted if script not in answers]
        states = {script: self._state(script) for script in self._touched} | answers
        paid_off = tuple(script for script in self._owed if script in answers)
        # If others took every place in this look, they would in the next too.
        gained = bool(paid_off if self._owed else answers)
        progressed = gained and not self._answers.given_up and len(now) < len(wanted)
        reading = Reading(
            read_to,
            paid_off,
            {key: new for key, new in states.items() if new != self._states.get(key, _NOTHING)},
            tuple(left),
            tuple(failed),
            progressed or (read_to != self._tip and not self._blocks.failures),
        )
        was_asked = self._look.depth is Depth.FULL and bool(self._look.scripts)
        unlearnt = {"blocks": self._blocks.problem, "scripts": self._answers.problem}
        return replace(
            self._looked,
            unspent=tuple(unspent),
            departed=tuple(departed),
            reading=reading,
            unlearnt=self._looked.unlearnt | unlearnt,
            problem=self._answers.problem if was_asked and not answers else None,
        )

    def _follow_blocks(self) -> tuple[Block, list[bytes]]:
        """How far the blocks are dealt with, and the scripts that are owed in place of them."""
        last, tip = self._last, self._tip
        if last == tip:
            return tip, []
        behind = max(1, tip.height - last.height) if last else 0
        if last is None or len(self._scripts) <= SCRIPTS_PER_BLOCK * behind:
            return tip, self._scripts
        if reached := self._blocks.ask(partial(self._read_blocks, last), None):
            return reached, []
        few = len(self._scripts) <= SCRIPTS_PER_LOOK
        if not self._blocks.given_up and (few or behind > PATIENT_BLOCKS):
            return tip, self._scripts
        return last, []

    def _read_blocks(self, last: Block) -> Block:
        chain, top = self._env.chain, self._tip
        if top.height > last.height + BLOCKS_PER_LOOK:
            top = block_at(chain, last.height + BLOCKS_PER_LOOK)
        ours = set(self._scripts)
        coins = [(at, script) for script, state in self._states.items() for at in state.listed]
        coins += ((at, script) for script, held in self._held.items() for at in held)
        for height, block in blocks_back_to(chain, top, last, self._env.policy.final_confirmations):
            spent_from = {script for at, script in coins if block.spends(at)}
            for script in sorted((ours & block.paid) | spent_from):
                self._touched.setdefault(script, height)
        return top

    def _unsettled(self) -> list[bytes]:
        """Those that changed lately, and those on which the wallet and the source disagree."""
        if not (self._is_new_tip or self._look.depth >= Depth.MEMPOOL):
            return []
        states = self._states.items()
        recent = [
            key for key, state in states if state.waiting or (state.until and self._is_new_tip)
        ]
        unlisted = [
            script
            for script, held in self._held.items()
            if not set(self._states.get(script, _NOTHING).listed).issuperset(held)
        ]
        return recent + unlisted

    def _state(self, script: bytes) -> ScriptState:
        state = self._states.get(script, _NOTHING)
        if script not in self._touched:
            return state
        return replace(state, until=max(state.until, self._touched[script] + 1))

    def _judge(
        self,
        scripts: Sequence[bytes],
        listed: Sequence[Unspent],
        departed: list[Departure],
        failed: list[bytes],
    ) -> dict[bytes, ScriptState]:
        """Follow up the coins that an answer leaves out, and give each script's new state."""
        by_script: dict[bytes, list[Unspent]] = {}
        for output in listed:
            by_script.setdefault(output.script, []).append(output)
        states, present = {}, {output.outpoint for output in listed}
        for script in scripts:
            failures = self._answers.failures
            for outpoint in self._held.get(script, ()):
                if outpoint not in present:
                    gone = self._answers.ask(partial(self._departure, outpoint), None)
                    departed += [gone] if gone else []
            if self._answers.failures > failures:
                failed.append(script)
            else:
                states[script] = self._after(script, by_script.get(script, []))
        return states

    def _departure(self, outpoint: Outpoint) -> Departure | None:
        chain = self._env.chain
        spender, made = chain.spender(outpoint), chain.sighting(outpoint.txid)
        if spender or made is None:
            return Departure(outpoint, spender, made.block if made else None)
        return None

    def _after(self, script: bytes, outputs: list[Unspent]) -> ScriptState:
        old = self._state(script)
        listed, upcoming = (
            tuple(sorted(output.outpoint for output in outputs)),
            self._tip.height + 1,
        )
        heights = [output.block.height if output.block else upcoming for output in outputs]
        lost = (
            [] if set(listed).issuperset((*old.listed, *self._held.get(script, ()))) else [upcoming]
        )
        until = max(old.until, 0, *heights, *lost)
        waiting = any(output.block is None for output in outputs)
        return ScriptState(listed, waiting, until if until > self._final else 0)


def take_in(txn: Txn, reading: Reading) -> None:
    for script, state in reading.changed.items():
        if state == _NOTHING:
            SCRIPT_STATES.delete(txn, script.hex())
        else:
            SCRIPT_STATES.put(txn, script.hex(), state)
    failed = set(reading.failed)
    for script in (*reading.answered, *reading.failed):
        OWED.delete(txn, script.hex())
    owe(txn, (script for script in reading.owed if script not in failed))
    owe(txn, reading.failed)  # Last in line, so that one which always fails holds up no other.
    if (cursors := CURSORS.need(txn)).read_to != reading.read_to:
        CURSORS.put(txn, "", replace(cursors, read_to=reading.read_to))
