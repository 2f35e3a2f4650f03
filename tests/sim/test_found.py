"""Bugs that the simulator found, each as the few steps that show it."""

import pytest

from arknode import Policy, Refused
from arknode.actors.oor import publishing, verdicts
from arknode.adapters.transport import Request
from arknode.protocol.fees import FeePrograms
from arknode.protocol.onchain import Coin, Draft
from arknode.protocol.tx import Tx, TxOut
from arknode.sim.transport import Fault
from tests.actors.exit.scenes import cheat, publish
from tests.actors.round.scenes import calls
from tests.books import DAY, assert_at_rest, assert_audited, outside_address


def lose(*paths):
    return lambda x: Fault.LOSE if isinstance(x, Request) and x.path in paths else None


def exit_to_the_end(world, node, coins):
    operation = node.exit(coins)
    for _ in range(12):
        node.sync()
        world.advance(DAY / 8)
    return operation.result()


def test_a_receipt_finishes_although_its_coin_was_spent_during_a_reorg(world, alice, bob):
    world.chain.auto_mine = False
    script = alice.script()
    world.operator.grant([TxOut(50_000, script)], confirmations=1)
    alice.sync()
    payment = alice.prepare(bob.receive(), 20_000)
    world.chain.reorg(1, remine=False)
    alice.sync()
    assert "receive" in [movement.kind for movement in alice.pending()]
    alice.commit(payment).result()
    assert alice.audit().ok
    world.chain.mine(6)
    alice.sync()
    assert_at_rest(alice)


def test_a_return_fails_with_the_reason_when_its_boarding_finds_no_operator(world, alice):
    deposit = alice.deposit(50_000)
    world.operator.stop()
    operation = alice.return_deposit(deposit, outside_address())
    assert alice.audit().ok
    world.run(300)
    alice.sync()
    assert operation.movement.problem.code == "operator_unreachable"
    assert (operation.status, alice.dead_letters()) == ("failed", [])
    assert alice.balance().boarding == 50_000


def test_the_audit_knows_who_owns_a_queued_payout(alice):
    alice.deposit(50_000, onchain=True)
    operation = alice.queue_payment(outside_address(), 10_000)
    assert alice.audit().ok
    assert [owned.owner for owned in alice.audit().owners if operation.id in owned.subject]


def test_a_stale_package_cannot_revive_what_a_restore_found_spent(world, alice):
    alice.grant(50_000)
    package, words = alice.export_vtxos(), alice.mnemonic()
    alice.leave(outside_address(), all=True).result()
    alice.close()
    restored = world.wallet("restored", mnemonic=words)
    restored.restore()
    with pytest.raises(Refused) as caught:
        restored.import_vtxos(package)
    assert (caught.value.code, restored.balance().total) == ("already_spent", 0)


def test_a_payment_fails_once_an_input_has_exited_and_gives_up_the_others(
    world, alice, bob, monkeypatch
):
    monkeypatch.setattr(publishing, "publish", lambda *_: None)  # As if its fees had run out.
    gone, other = alice.grant(30_000, 30_000)
    alice.deposit(50_000, onchain=True)
    alice.process.intercept = lose("/v1/tx/finalize")
    payment = alice.send(bob.receive(), 50_000)
    assert payment.wait().stage == "committed"
    exit_to_the_end(world, alice, [gone])
    assert payment.status == "pending", "for all that it knows, the operator finalized it"
    assert alice.audit().ok
    alice.process.intercept = None
    alice.sync()
    assert payment.movement.problem.code == "exit_overtaken"
    assert [(coin.outpoint, bool(coin.dispute)) for coin in alice.vtxos()] == [(other, True)]
    exit_to_the_end(world, alice, [other])
    assert_at_rest(alice)
    assert bob.balance().total == 0


def test_exiting_every_coin_of_an_unfinished_payment_takes_them_all_back(world, alice, bob):
    coins = alice.grant(30_000, 30_000)
    alice.deposit(50_000, onchain=True)
    alice.process.intercept = lose("/v1/tx/finalize")
    assert alice.send(bob.receive(), 50_000).wait().stage == "committed"
    fee = exit_to_the_end(world, alice, coins).fee
    assert (alice.balance().onchain, bob.balance().total) == (110_000 - fee, 0)


def test_a_backup_learns_that_the_original_exited_a_coin(world, alice):
    coins = alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    alice.backup(world.directory / "copy", spare_addresses=0)
    exit_to_the_end(world, alice, coins)
    balance = alice.balance()
    alice.close()
    copy = world.wallet("copy")
    copy.sync()
    assert (copy.vtxos(), copy.balance()) == ([], balance)
    assert_at_rest(copy)


def test_a_coin_whose_checkpoint_was_swept_is_recovered_in_a_round(world, alice, bob):
    alice.grant(50_000)
    alice.send(bob.receive(), 20_000).result()
    bob.sync()
    *above, _ = bob.export_exit()
    alice.close()
    world.chain.mine_block([Tx.from_hex(each.hex) for each in above])
    bob.sync()  # With no fee coin, it cannot answer.
    for _ in range(2):
        world.advance(DAY)
    bob.deposit(20_000, onchain=True)
    bob.sync()
    assert [(coin.amount, coin.finality) for coin in bob.vtxos()] == [(20_000, "settled")]


def test_the_operator_never_double_spends_a_commitment_that_was_evicted(world, alice):
    alice.grant(10_000)
    world.chain.auto_mine = False
    output = [TxOut(10_000, alice.script())]
    (first,) = world.operator.grant(output, confirmations=0)
    world.chain.evict(first.commitment_txids[0])
    world.operator.grant(output, confirmations=1)
    world.settle()
    world.chain.mine()
    assert world.chain.confirmations(first.commitment_txids[0])


def test_a_deposit_that_lapses_under_its_own_commitment_is_not_spent_elsewhere(world, alice):
    alice.deposit(50_000)
    world.chain.auto_mine = False
    boarding = alice.board()
    assert boarding.wait().stage == "committed"
    world.chain.fee_rate = 50
    world.advance(world.operator.settings.boarding_delay + DAY)
    for _ in range(2):
        alice.sync()
        world.advance(DAY / 8)
    assert [movement.kind for movement in alice.pending()] == ["board"]
    world.chain.fee_rate = 1
    world.chain.mine()
    alice.sync()
    assert (boarding.result().amount, alice.history(kind="spent_elsewhere")) == (0, [])


def test_a_coin_that_another_put_on_chain_exits_although_its_forfeit_is_out(world, alice, bob):
    alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    alice.send(bob.receive(), 20_000, in_round=True).result()
    bob.sync()
    alice.process.intercept = lose("/v1/batch/submitForfeitTxs")
    refresh = alice.refresh(all=True)
    world.run(300)
    assert refresh.movement.stage == "committed"
    world.chain.mine_block([Tx.from_hex(each.hex) for each in bob.export_exit()])
    for _ in range(12):
        world.advance(DAY / 8)
        alice.sync()
    assert (alice.vtxos(), refresh.status) == ([], "failed")
    assert alice.balance().onchain > 49_000
    assert_at_rest(alice)


def test_coins_that_a_retried_refresh_leaves_out_wait_before_they_ask_again(world, alice):
    world.operator.configure(fees=FeePrograms(offchain_input="20.0"))
    alice.grant(330, 330)
    world.operator.rotate_signer(int(world.now))
    alice.sync()
    world.advance(alice.vtxos()[0].expires_at - world.now - DAY / 2)
    before = len(alice.history(kind="refresh"))
    world.run(60)
    assert 0 < len(alice.history(kind="refresh")) <= before + 1
    assert [coin.state for coin in alice.vtxos()] == ["live", "live"]


def test_a_payment_says_to_exit_once_the_operator_has_seen_an_input_on_chain(world, alice, bob):
    alice.grant(50_000)
    path = [Tx.from_hex(each.hex) for each in alice.export_exit()]
    alice.process.intercept = lose("/v1/tx/finalize")
    payment = alice.send(bob.receive(), 20_000)
    assert payment.wait().stage == "committed"
    world.chain.mine_block(path)
    world.settle()
    alice.process.intercept = None
    world.run(120)
    assert (payment.status, payment.movement.problem.code) == ("pending", "inputs_gone")
    alice.deposit(20_000, onchain=True)
    exit_to_the_end(world, alice, payment.movement.inputs)
    alice.sync()
    assert payment.movement.problem.code == "exit_overtaken"
    assert_at_rest(alice)


def test_the_operator_funds_no_commitment_from_the_change_of_a_fee_child(world, alice, bob):
    state, _ = cheat(world, alice, bob)
    publish(world, state)
    world.run(60)
    children = {
        tx.txid
        for height in range(world.chain.height + 1)
        for tx in world.chain.block_at(height).txs
        if tx.version == 3
    }
    (coin,) = world.operator.grant([TxOut(10_000, bob.script())])
    commitment = world.chain.transaction(coin.commitment_txids[0]).tx
    assert len(children) > len(state)
    assert children.isdisjoint(txin.outpoint.txid for txin in commitment.inputs)


def test_a_coin_is_credited_although_the_claim_that_brought_its_ancestry_is_put_off(
    world, alice, bob, monkeypatch
):
    alice.grant(50_000)
    recipients = [(bob.receive(), 10_000), (bob.receive(), 20_000)]
    bob.process.kill()
    alice.send(recipients).result()
    admit, offered = verdicts._admit, []

    def refuse_the_first(turn, vtxo, *args):
        offered.append(vtxo.amount)
        if vtxo.amount == offered[0]:
            raise Refused("it waits for another claim", "busy")
        admit(turn, vtxo, *args)

    monkeypatch.setattr(verdicts, "_admit", refuse_the_first)
    bob.process.start()
    world.settle()
    assert (bob.balance().spendable, bob.dead_letters()) == (30_000 - offered[0], [])
    assert bob.audit().ok


@pytest.mark.parametrize("operator", ["running", "gone"])
def test_a_coin_that_could_not_exit_is_swept_once_another_puts_it_on_chain(
    world, alice, bob, operator
):
    state, _ = cheat(world, alice, bob)
    publish(world, state)
    bob.sync()
    assert [each.problem.code for each in bob.history(kind="exit")] == ["insufficient_funds"]
    if operator == "gone":
        world.operator.stop()
    publish(world, bob.export_exit())
    for _ in range(3):
        bob.sync()
        world.advance(DAY / 2 + 600)
    bob.sync()
    assert (bob.vtxos(), bob.balance().onchain) == ([], 100_000 - 138)


def test_an_onchain_payment_fails_once_the_input_of_its_split_has_exited(world, alice):
    coins = alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    alice.process.intercept = lose("/v1/tx/finalize")
    payment = alice.send_onchain(outside_address(), 10_000)
    assert payment.wait().stage == "committed"
    exit_to_the_end(world, alice, coins)
    alice.process.intercept = None
    alice.sync()
    assert (payment.status, payment.movement.problem.code) == ("failed", "exit_overtaken")
    assert_at_rest(alice)


def test_a_receipt_fails_once_its_commitment_can_never_confirm(world, alice):
    alice.grant(10_000)
    world.chain.auto_mine = False
    (coin,) = world.operator.grant([TxOut(50_000, alice.script())], confirmations=0)
    alice.sync()
    (receipt,) = alice.pending()
    commitment = world.chain.transaction(coin.commitment_txids[0])
    world.operator.stop()
    world.chain.evict(commitment.tx.txid)
    taken = Coin(commitment.tx.inputs[0].outpoint, commitment.prevouts[0])
    draft = Draft((taken,), (TxOut(1_000, taken.output.script),))
    world.chain.mine_block([world.operator._context.wallet.sign(draft)])
    world.chain.mine(6)
    alice.sync()
    assert alice.operation(receipt.id).movement.problem.code == "commitment_dead"
    assert alice.balance().total == 10_000
    assert_at_rest(alice)
    assert alice.audit().ok


def test_an_expired_coin_that_another_has_put_on_chain_is_swept(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    alice.grant(50_000)
    alice.process.kill()
    publish(world, alice.export_exit())
    world.advance(8 * DAY)
    alice.process.start()
    for _ in range(2):
        alice.sync()
    assert (alice.vtxos(), alice.balance().onchain) == ([], 50_000 - 138)


def test_a_payment_fails_if_its_input_is_on_chain_and_too_small_to_sweep(world, alice, bob):
    (crumb,) = alice.grant(330)
    path = alice.export_exit()
    alice.process.intercept = lose("/v1/tx/finalize")
    payment = alice.send(bob.receive(), 330)
    assert payment.wait().stage == "committed"
    publish(world, path)
    alice.process.intercept = None
    alice.sync(full=True)
    world.run(120)
    assert (payment.status, payment.movement.problem.code) == ("failed", "inputs_gone")
    assert [(coin.outpoint, bool(coin.dispute)) for coin in alice.vtxos()] == [(crumb, True)]
    tried = calls(alice, "/v1/tx/finalize")
    alice.sync(full=True)
    assert (payment.status, calls(alice, "/v1/tx/finalize")) == ("failed", tried)


def test_no_payment_picks_a_coin_that_is_on_chain_and_too_small_to_sweep(world, alice, bob):
    alice.grant(330)
    publish(world, alice.export_exit())
    alice.grant(50_000)
    alice.sync(full=True)
    assert alice.balance().spendable == 50_000
    assert alice.send(bob.receive(), all=True).result().amount == -50_000


def test_dust_on_chain_asks_for_no_refresh_and_holds_up_no_other_coin(world, alice):
    alice.grant(330)
    publish(world, alice.export_exit())
    alice.grant(50_000)
    alice.sync(full=True)
    for _ in range(16):
        world.advance(DAY)
        alice.sync()
    assert {each.status for each in alice.history() if each.kind == "refresh"} == {"successful"}
    assert (alice.balance().spendable, alice.balance().recoverable) == (50_000, 330)


def test_the_fee_coin_of_an_ended_exit_has_an_owner_until_the_next_pass(world, alice, bob):
    alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    world.chain.auto_mine = False
    alice.process.intercept = lose("/v1/tx/finalize")
    payment = alice.send(bob.receive(), all=True)
    world.run(5)
    leaving = alice.exit(payment.movement.inputs)
    leaving.wait()
    world.chain.evict(alice.exits()[0].steps[0].txid)
    alice.process.intercept = lambda seen: None if "/v1/" in seen.path else Fault.LOSE
    assert world.run_until(lambda: leaving.status == "failed")
    assert [coin.state for coin in alice.onchain_coins()] == ["reserved"]
    assert_audited(alice)
    alice.process.intercept = None
    alice.sync()
    assert [coin.state for coin in alice.onchain_coins()] == ["confirmed"]
