"""The two cursors, the window, and one step for each notable block."""

import pytest

from arknode import Policy
from arknode.adapters.transport import Request
from arknode.messages.chain import Block, Header
from arknode.messages.rotation import FORWARDER, BlockChecked
from arknode.messages.scanner import SCANNER, Advance, Eventuality, Fate, Notable, OutputsSeen
from arknode.messages.wallet import WALLET
from arknode.sim.transport import Fault
from arknode.storage.scanner import NOTABLE
from tests.actors.scanner.scenes import STRANGER, Owner, cursors, expect, mine, watched
from tests.books import assert_at_rest, crash_at_every_commit
from tests.probes import spy, stored


def one_in_each_block(world, node, blocks):
    """Expected transactions in successive blocks; the last is at the tip."""
    txids = []
    for _ in range(blocks):
        txids.append(world.chain.fund(STRANGER, 1_000).txid)
        expect(node, txids[-1])
        world.chain.mine(1)
    return txids


def finals(owner):
    return [news.txid for news in owner.news if news.fate is Fate.FINAL]


@pytest.mark.rule("E1")
def test_cursors_start_at_creation_and_are_kept_over_a_restart(world, alice):
    created = world.chain.height
    assert (cursors(alice).next_to_scan, cursors(alice).next_to_check) == (created - 4,) * 2
    mine(world, alice, 20)
    alice.process.intercept = lambda _: Fault.LOSE
    alice.process.restart()
    assert (cursors(alice).next_to_scan, cursors(alice).next_to_check) == (created + 16,) * 2


@pytest.mark.rule("E1")
@pytest.mark.parametrize("depth", [1, 6])
def test_transaction_is_final_at_exactly_the_final_depth(world, depth):
    alice, owner = watched(world, policy=Policy(final_confirmations=depth))
    txid = world.chain.fund(STRANGER, 1_000).txid
    expect(alice, txid)
    mine(world, alice, depth - 1)
    assert owner.fates(txid) == [Fate.CONFIRMED if depth > 1 else Fate.MEMPOOL]
    mine(world, alice)
    assert owner.fates(txid)[-2:] == [Fate.CONFIRMED, Fate.FINAL]


@pytest.mark.rule("E1", "E2")
def test_unacknowledged_block_stops_checking_and_scanning_stays_in_the_window(world):
    alice, owner = watched(world)
    unread = []
    spy(
        alice,
        WALLET,
        lambda _, message: isinstance(message, Notable) and not unread.append(message),
    )
    first = world.chain.height + 1
    txids = one_in_each_block(world, alice, 5)
    mine(world, alice, 10)
    assert [block.height for block in unread] == [first, first + 1, first + 2]
    assert (cursors(alice).next_to_check, cursors(alice).next_to_scan) == (first, first + 3)
    assert [owner.fates(txid) for txid in txids] == [[Fate.CONFIRMED]] * 5

    del alice.process.dispatcher.actors[WALLET].receive
    alice.process.ask(WALLET, unread[1])
    alice.sync()
    assert finals(owner) == []
    alice.process.ask(WALLET, unread[0])
    alice.sync()
    assert finals(owner) == txids[:2]
    alice.process.ask(WALLET, unread[2])
    alice.sync()
    assert finals(owner) == txids


@pytest.mark.rule("E2")
def test_eventuality_caused_by_a_block_is_resolved_in_the_very_next(world):
    alice, owner = watched(world)
    (cause,) = one_in_each_block(world, alice, 1)
    effect = world.chain.fund(STRANGER, 1_000).txid
    world.chain.mine(1)
    (later,) = one_in_each_block(world, alice, 1)

    def react(turn, news):
        if (news.txid, news.fate) == (cause, Fate.FINAL):
            turn.call(SCANNER, Eventuality(effect, Owner.kind))

    owner.react = react
    mine(world, alice, 10)
    assert finals(owner) == [cause, effect, later]


def test_eventuality_filed_behind_the_cursor_is_final_without_another_block(world):
    alice, owner = watched(world)
    txid = world.chain.fund(STRANGER, 1_000).txid
    mine(world, alice, 10)
    expect(alice, txid)
    alice.sync()
    assert owner.fates(txid) == [Fate.CONFIRMED, Fate.FINAL]


@pytest.mark.rule("E2")
def test_wallet_has_a_blocks_outputs_once_it_acknowledges_it(world, alice):
    spy(alice, WALLET, lambda _, message: isinstance(message, OutputsSeen))
    world.chain.fund(alice.script(boarding=True), 50_000)
    mine(world, alice, 5)
    assert alice.balance().total == 0
    mine(world, alice)
    assert alice.balance().boarding == 50_000


@pytest.mark.rule("E4")
def test_no_block_is_replayed_or_skipped_across_a_crash_at_any_commit(world):
    alice, owner = watched(world, batch_size=1)
    steps, scene_of = [], {}

    def watch():
        spy(alice, FORWARDER, lambda _, m: isinstance(m, BlockChecked) and steps.append(m.height))

    alice.process.on_start = watch
    watch()

    def scene():
        steps.clear()
        owner.news.clear()
        first = world.chain.height + 1
        world.chain.fund(alice.script(boarding=True), 1_000)
        scene_of.update(first=first, txids=one_in_each_block(world, alice, 2))
        world.chain.mine(7)
        return alice

    def check(node, _):
        first = scene_of["first"]
        assert steps == [first - 1, first, first + 1, first + 3]
        assert finals(owner) == scene_of["txids"]
        assert cursors(node).next_to_check == cursors(node).next_to_scan == first + 4
        assert stored(node, NOTABLE.is_empty)
        assert_at_rest(node)

    assert crash_at_every_commit(scene, lambda _: world.run(31), check) > 20


@pytest.mark.rule("E4")
def test_step_that_fails_leaves_nothing_of_its_block(world):
    alice, owner = watched(world)
    (txid,) = one_in_each_block(world, alice, 1)
    height = world.chain.height

    def crash(turn, message):
        if message == BlockChecked(height):
            raise OSError("no step")

    spy(alice, FORWARDER, crash)
    mine(world, alice, 5)
    assert (finals(owner), cursors(alice).next_to_check) == ([], height)
    alice.process.restart()
    world.run(5)
    assert (finals(owner), cursors(alice).next_to_check) == ([txid], height + 1)


@pytest.mark.rule("E4")
def test_look_that_fails_midway_commits_nothing(world):
    alice, owner = watched(world)
    one_in_each_block(world, alice, 1)
    before = cursors(alice)
    alice.process.intercept = lambda x: Fault.LOSE if "/block-height/" in x.path else None
    assert [problem.code for problem in mine(world, alice, 9).problems] == ["chain_unreachable"]
    assert (cursors(alice), owner.news) == (before, [])


class Taller:
    """The same chain under many more empty blocks, which would take too long to mine."""

    def __init__(self, chain, blocks):
        self._chain, self._top, self.calls = chain, chain.tip().block, []
        self._height = self._top.height + blocks

    def tip(self):
        return self.header(self._height)

    def header(self, height):
        self.calls.append("header")
        if height <= self._top.height:
            return self._chain.header(height)
        return Header(Block(height, f"{height:064x}", self._top.time), self._top.time)

    def asks_in_bulk(self):
        return False

    def __getattr__(self, name):
        self.calls.append(name)
        return getattr(self._chain, name)


@pytest.mark.rule("E1")
def test_catching_up_costs_the_same_for_ten_blocks_as_for_ten_thousand(world):
    def cost(name, blocks):
        node = world.wallet(name, batch_size=1)
        node.sync()
        chain, commits = Taller(node.process.env.chain, blocks), node.process.commits
        object.__setattr__(node.process.env, "chain", chain)
        node.sync()
        assert cursors(node).next_to_check == world.chain.height + blocks - 4
        return chain.calls, node.process.commits - commits

    calls, commits = cost("alice", 10_000)
    assert (calls, commits) == cost("bob", 10)
    assert calls == ["clock", *["header"] * 3, "fee_rates", *["unspent"] * 2]  # One an address.


def test_look_at_an_unchanged_chain_writes_only_its_own_progress(world):
    alice, _ = watched(world, policy=Policy(indexer_poll_seconds=1e6))
    world.chain.fund(alice.script(boarding=True), 50_000)
    one_in_each_block(world, alice, 8)
    world.chain.fund(alice.script(onchain=True), 50_000)
    alice.sync()
    world.run(100)
    paths, touched = [], set()
    alice.process.intercept = lambda x: paths.append(x.path) if isinstance(x, Request) else None
    before = stored(alice, lambda view: dict(view.scan(b"")))
    spy(alice, SCANNER, lambda _, message: touched.add(type(message)))
    world.run(30)
    after = stored(alice, lambda view: dict(view.scan(b"")))
    changed = {key.decode() for key in before | after if before.get(key) != after.get(key)}
    assert {key for key in changed if "scanner" not in key} == {"meta/seq", "meta/clock"}
    assert len(changed) <= 6 and Advance not in touched
    assert paths and not any(path.startswith("/block/") for path in paths)
