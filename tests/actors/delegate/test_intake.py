"""What a delegate takes, and how it says no."""

import json
from dataclasses import replace

import pytest

from arknode import InvalidInput, NotFound, WatchOnly
from arknode.actors.scripts import input_of, spend_of
from arknode.api.delegate_service import DelegateService
from arknode.messages.delegate_server import DELEGATE, DelegateSettings
from arknode.protocol.delegation import Request
from arknode.protocol.errors import DecodeError
from arknode.protocol.intent import build_proof
from arknode.protocol.psbt import Field
from arknode.protocol.vtxo_script import default_tree
from arknode.sim.transport import Fault
from arknode.storage.coins import VTXOS
from tests.actors.delegate.scenes import HOUR, Owner, call, outcome, post, spend_elsewhere
from tests.books import DAY


@pytest.fixture
def delegate(world):
    return world.delegate(max_requests=2, max_coins=2)


@pytest.fixture
def owner(world, delegate):
    return Owner(world, delegate)


def refusal(delegate, request):
    status, error = post(delegate, request)
    assert set(error) == {"code", "message", "reason"}
    return status, error["reason"]


def unsigned(psbt):
    bare = {index: replace(it, leaf_signatures=()) for index, it in enumerate(psbt.inputs)}
    return psbt.with_inputs(bare)


@pytest.mark.rule("D13")
def test_what_would_fail_later_is_refused_at_once_and_costs_no_write(world, delegate, owner):
    coins, gone = owner.coins(5_000, 6_000, 7_000), owner.request(owner.coins(900))
    spend_elsewhere(world, gone)
    sound, stranger = owner.request(coins[:2]), Owner(world, world.delegate("other"))
    unknown = replace(coins[0], outpoint=sound.proof.tx.outpoint(0))
    padded = replace(sound.proof, unknown=(Field(b"\xfc", bytes(20_000)),))
    cases = [
        (replace(sound, proof=unsigned(sound.proof)), 500, "missing_signature"),
        (replace(sound, forfeits=sound.forfeits[:1]), 500, "forfeit_missing"),
        (replace(sound, forfeits=tuple(map(unsigned, sound.forfeits))), 500, "missing_signature"),
        (owner.request(coins[:1], wait=8 * DAY), 500, "valid_after_expiry"),
        (owner.request(coins[:1], wait=-world.now), 500, "no_valid_at"),
        (stranger.request(stranger.coins(900)), 500, "wrong_cosigner"),
        (owner.request([unknown]), 500, "coin_unknown"),
        (gone, 500, "coin_spent"),
        (owner.request(coins), 500, "too_many_coins"),
        (replace(sound, proof=padded), 400, "body_too_large"),
    ]
    world.settle()
    commits = delegate.process.commits
    assert [refusal(delegate, request) for request, *_ in cases] == [case[1:] for case in cases]
    world.operator.configure(max_tx_weight=1_000)
    assert refusal(delegate, sound) == (500, "too_heavy")
    assert delegate.process.commits == commits and delegate.requests() == []


@pytest.mark.parametrize(
    "body",
    [b"", b"\xff", b"[]", b"{}", b'{"intent":{"message":"{}","proof":"x"}}', b"[" * 100_000],
    ids=range(6),
)
def test_what_cannot_be_read_gets_400(delegate, body):
    status, error = call(delegate, "POST", "/v1/delegate", body)
    assert (status, error["code"]) == (400, 3)


def test_an_outage_is_no_refusal_and_names_no_server(delegate, owner):
    request = owner.request(owner.coins(5_000))
    delegate.process.intercept = lambda subject: Fault.LOSE
    status, error = post(delegate, request)
    assert (status, error["code"], error["reason"]) == (503, 14, "unavailable")
    assert "operator" not in json.dumps(error)


@pytest.mark.rule("D15")
def test_only_a_verified_request_replaces_another_and_an_old_one_cannot_return(delegate, owner):
    coins = owner.coins(5_000, 6_000)
    old, new = owner.request(coins), owner.request(coins[1:], wait=2 * HOUR)
    assert post(delegate, old) == post(delegate, old) == (200, {})
    assert refusal(delegate, replace(new, proof=unsigned(new.proof))) == (500, "missing_signature")
    assert refusal(delegate, replace(new, reject_replace=True)) == (500, "coin_delegated")
    assert outcome(delegate, old) == ("waiting", "")

    assert post(delegate, new) == (200, {})
    delegate.restart()
    assert refusal(delegate, old) == (500, "coin_delegated")
    assert outcome(delegate, old) == ("cancelled", "replaced")
    assert outcome(delegate, new) == ("waiting", "")


def test_a_request_in_the_operators_queue_is_not_replaced_and_can_be_sent_again(
    world, delegate, owner
):
    world.operator.configure(min_intents=2)
    coins = owner.coins(5_000)
    request = owner.request(coins, wait=0)
    assert post(delegate, request) == (200, {})
    world.run(1)
    assert refusal(delegate, owner.request(coins)) == (503, "busy")
    world.run(20)
    assert post(delegate, request) == (200, {}) and outcome(delegate, request) == ("renewed", "")


@pytest.mark.rule("D15")
def test_neither_open_nor_finished_requests_pass_the_limit(delegate, owner):
    first, second, third = owner.coins(5_000, 6_000, 7_000)
    assert post(delegate, owner.request([first])) == (200, {})
    for wait in range(HOUR, HOUR + 6):
        assert post(delegate, owner.request([second], wait=wait)) == (200, {})
    assert refusal(delegate, owner.request([third])) == (503, "full")
    counts = delegate.node.delegate_server.status().requests
    assert (counts["waiting"], counts["cancelled"], len(delegate.requests())) == (2, 2, 4)


def test_strangers_cannot_use_up_the_operators_rate_limit_around_a_batch(world, delegate, owner):
    junk = owner.request(owner.coins(900), wait=8 * DAY)
    request = owner.delegates(5_000, wait=30)
    world.run(29)
    world.devnet.configure(operator_limit=40)
    assert [refusal(delegate, junk)[0] for _ in range(50)] == [500] * 8 + [503] * 42
    world.run(2)
    assert outcome(delegate, request) == ("renewed", "")


def test_its_key_is_in_no_script_of_the_wallet_and_signs_for_none_of_its_coins(world, delegate):
    delegate.node.grant(9_000)
    with delegate.process.store.read() as view:
        (coin,) = VTXOS.values(view)
    spend, signer = spend_of(input_of(coin.vtxo)), delegate.process.env.signer
    assert not any(delegate.key[1:] in script for script in spend.tree.scripts)
    psbt = build_proof("{}", [spend])
    assert signer.cosign_forfeit(DELEGATE, psbt) == psbt

    # A thief names the delegate's key as the owner of a coin, and so needs no signature.
    thief = Owner(world, delegate)
    lock = coin.vtxo.lock
    thief.tree = default_tree(delegate.key[1:], lock.signer, lock.delay, thief.key)
    thief.script = thief.tree.output_script
    assert refusal(delegate, thief.request(thief.coins(5_000))) == (500, "missing_signature")


def test_a_wallet_without_its_seed_cannot_be_a_delegate(world, alice):
    watcher = world.wallet("watcher", watch=alice.descriptor())
    with pytest.raises(WatchOnly, match="holds its own seed"):
        DelegateService(watcher, DelegateSettings())
    with pytest.raises(NotFound, match="never been a delegate"):
        alice.delegate_server.status()
    with pytest.raises(InvalidInput, match="max_batch is a whole number from 1 to 512"):
        DelegateSettings(max_batch=0)


def test_requests_are_listed_by_pages(delegate, owner):
    ids = sorted(owner.delegates(amount).id for amount in (5_000, 6_000))
    listing = delegate.node.delegate_server.requests
    assert [each.id for each in listing(limit=1)] == ids[:1]
    assert [each.as_json()["id"] for each in listing("waiting", after=ids[0])] == ids[1:]
    assert listing("renewed") == []
    with pytest.raises(InvalidInput, match="a status is waiting"):
        listing("done")


@pytest.mark.rule("D15")
@pytest.mark.parametrize("replaces", ["ab" * 32, ["ab"], [7], ["ab" * 32] * 33])
def test_a_bad_list_of_replaced_requests_is_not_read(owner, replaces):
    body = owner.request(owner.coins(5_000)).to_json()
    with pytest.raises(DecodeError, match="replaces"):
        Request.from_json({**body, "replaces": replaces})
