"""A node that has been taken over has the token and the wire, and asks for whatever it likes.

Each test bends the requests of an honest operation, so only the bent part can be the reason for
a refusal. The operator's part is real, as if it were in league with the node.
"""

from dataclasses import replace

import pytest

from arknode.actors.scripts import current_lock, spend_of
from arknode.messages import signer_wire as wire
from arknode.messages.coins import KeyRef, Purpose
from arknode.messages.errors import NotFound, SignerRefused, SignerWait
from arknode.messages.signing import Evidence, OperatorSigned, Replacement, Trade
from arknode.protocol import schnorr
from arknode.protocol.forfeit import Connector, build_forfeit
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.offchain import build_transfer
from arknode.protocol.onchain import Coin, Draft
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.statement import Statement
from arknode.protocol.tx import ANCHOR, TxIn, TxOut
from arknode.protocol.vtxo_script import default_tree
from arknode.storage.coins import VTXOS
from arknode.storage.wallet import TERMS

THIEF = schnorr.public_key(b"\x07" * 32)
LOOT = b"\x51\x20" + THIEF[1:]


class Intruder:
    def __init__(self, world, cold, hot):
        self.world, self.cold, self.hot, self.seen = world, cold, hot, []
        self.signer = hot.process.env.signer
        self.call = call = self.signer.call
        self.signer.call = lambda request, *rest: (self.seen.append(request), call(request, *rest))[
            1
        ]
        cold.set_limits(fees_per_day=1_000)
        outpoints = hot.grant(50_000, 50_000)
        with hot.process.store.read() as view:
            self.coins = [VTXOS.need(view, outpoint).vtxo for outpoint in outpoints]
            self.terms, self.lock = TERMS.need(view), current_lock(view, Purpose.VTXO)
            self.far = current_lock(view, Purpose.VTXO, 2**30)
            self.onchain = current_lock(view, Purpose.ONCHAIN)
        self.keys = {self.lock.owner: self.lock.key}

    def sign(self, psbt, basis=None, own=None, indexes=None):
        return self.signer.sign(psbt, self.keys, indexes, Evidence(own or (self.lock,), basis))

    def transfer(self, *outputs, coin=0):
        return build_transfer([spend_of(self.coins[coin])], outputs, self.terms.checkpoint_script)

    def intent(self, *outputs, coins=None, cosigner=None):
        message = IntentMessage(
            IntentKind.REGISTER, 0, 0, (), (cosigner or self.signer.cosigner("r"),)
        )
        proof = build_proof(message.encode(), coins or [spend_of(self.coins[0])], outputs)
        return self.sign(proof, Trade((), (), (), "r"))

    def refreshed(self):
        """The forfeit of an honest refresh of the first coin, and its replacement."""
        self.hot.refresh([self.coins[0].outpoint]).result()
        request = [each for each in self.seen if isinstance(each, wire.SignPsbt)][-1]
        forfeit, offered = Psbt.parse(request.psbt), request.evidence.basis
        assert self.sign(forfeit, offered, indexes=[0])
        return forfeit, offered

    def of_other_coin(self, forfeit):
        other = spend_of(self.coins[1])
        return Psbt(replace(forfeit.tx, inputs=(other.txin, forfeit.tx.inputs[1])), forfeit.inputs)


@pytest.fixture
def intruder(world, cold, hot):
    return Intruder(world, cold, hot)


def held(call, *arguments, **options):
    with pytest.raises(SignerWait, match="signer approve") as caught:
        call(*arguments, **options)
    return caught.value.message


def refused(call, *arguments, **options):
    with pytest.raises(SignerRefused) as caught:
        call(*arguments, **options)
    return caught.value.message


def test_foreign_change_is_a_payment_whatever_the_node_calls_it(intruder, cold):
    lock, terms = intruder.lock, intruder.terms
    assert intruder.sign(intruder.transfer(TxOut(50_000, lock.script)).ark_tx)

    def under(signer, delay):
        script = default_tree(lock.owner, signer, delay).output_script
        return replace(lock, script=script, signer=signer, delay=delay)

    for claim in (
        replace(lock, script=LOOT),
        replace(lock, script=LOOT, owner=THIEF[1:]),
        under(THIEF[1:], lock.delay),
        under(terms.signer, replace(lock.delay, value=lock.delay.value + 512)),
        intruder.far,
        intruder.onchain,
    ):
        transfer = intruder.transfer(TxOut(1_000, lock.script), TxOut(49_000, claim.script))
        held(intruder.sign, transfer.ark_tx, own=(lock, claim))
    held(intruder.intent, TxOut(50_000, LOOT))
    assert {paid.amount for each in cold.held() for paid in each.payments} == {49_000, 50_000}


def test_on_chain_nothing_hides_as_change_or_as_a_fee(intruder):
    own = intruder.onchain
    coin = Coin.by_key(Outpoint.of("11" * 32, 0), 50_000, own.owner)
    intruder.keys = {own.script[2:]: own.key}

    def spend(*outputs, claim=own):
        return intruder.sign(Draft((coin,), outputs).psbt, own=(claim,))

    assert spend(TxOut(49_800, own.script))
    held(spend, TxOut(49_800, LOOT), claim=replace(own, script=LOOT))
    assert "fees_per_day" in held(spend, TxOut(1_000, own.script))
    psbt = Draft((coin,), (TxOut(49_800, own.script),)).psbt
    loose = psbt.with_inputs({0: replace(psbt.inputs[0], sighash_type=2)})
    assert "open" in refused(intruder.sign, loose, own=(own,))


def test_a_forfeit_needs_its_verified_replacement(intruder):
    forfeit, offered = intruder.refreshed()
    branch, trade = offered.branch, offered.trade
    elsewhere = TxIn(Outpoint.of("22" * 32, 0))
    loose = Psbt(replace(forfeit.tx, inputs=(forfeit.tx.inputs[0], elsewhere)), forfeit.inputs)
    gift = (replace(forfeit.tx.outputs[0], script=LOOT), *forfeit.tx.outputs[1:])
    other = replace(trade, coins=((intruder.coins[1].outpoint, 50_000),))
    forged = dict.fromkeys(offered.signatures, bytes(64))
    for psbt, basis, cause in (
        (forfeit, None, "no replacement"),
        (forfeit, replace(offered, branch=None), "no branch"),
        (forfeit, replace(offered, signatures={}), "no signature"),
        (forfeit, replace(offered, signatures=forged), "invalid"),
        (forfeit, replace(offered, branch=replace(branch, steps=())), "no transaction for our key"),
        (forfeit, replace(offered, trade=replace(trade, round="other")), "for our key"),
        (loose, offered, "does not descend"),
        (Psbt(replace(forfeit.tx, outputs=gift), forfeit.inputs), offered, "pinned operator"),
        (intruder.of_other_coin(forfeit), offered, "no part of the trade"),
        (intruder.of_other_coin(forfeit), replace(offered, trade=other), "other coins already"),
    ):
        intruder.cold.restart()
        assert cause in refused(intruder.sign, psbt, basis, indexes=[0])
    nothing = replace(offered, trade=replace(other, offchain=()))
    assert "fees_per_day" in held(
        intruder.sign, intruder.of_other_coin(forfeit), nothing, None, [0]
    )


def test_the_node_cannot_make_a_batch_of_its_own_from_an_on_chain_coin(intruder):
    own = intruder.onchain
    coin, kept = (
        Coin.by_key(Outpoint.of("11" * 32, 0), 50_000, own.owner),
        TxOut(50_000, own.script),
    )
    psbt, intruder.keys = Draft((coin,), (kept,)).psbt, {own.script[2:]: own.key}
    offered = Replacement(Trade(((coin.outpoint, 50_000),), (), (kept,)), psbt.tx)
    assert "without the operator" in refused(intruder.sign, psbt, offered, (own,))


def test_the_wallets_own_on_chain_payment_replaces_no_coin(intruder):
    own, terms, vtxo = intruder.onchain, intruder.terms, spend_of(intruder.coins[0])
    coin, kept = (
        Coin.by_key(Outpoint.of("11" * 32, 0), 50_000, own.owner),
        TxOut(50_000, own.script),
    )
    psbt = Draft((coin,), (kept, ANCHOR)).psbt
    assert intruder.signer.sign(psbt, {own.script[2:]: own.key}, None, Evidence((own,)))
    forfeit = build_forfeit(vtxo, Connector(psbt.tx.outpoint(1), ANCHOR), terms.forfeit_script)
    offered = Replacement(Trade(((vtxo.outpoint, 50_000),), (), (kept,)), psbt.tx)
    assert "own on-chain" in refused(intruder.sign, forfeit, offered, (own,), [0])


def test_a_deposit_is_signed_only_into_the_commitment_that_replaces_it(intruder):
    intruder.hot.deposit(40_000)
    intruder.hot.board().result()
    request = [each for each in intruder.seen if isinstance(each, wire.SignPsbt)][-1]
    psbt, offered = Psbt.parse(request.psbt), request.evidence.basis
    assert intruder.sign(psbt, offered, indexes=request.indexes)
    outputs = (replace(psbt.tx.outputs[0], script=LOOT), *psbt.tx.outputs[1:])
    stolen = Psbt(replace(psbt.tx, outputs=outputs), psbt.inputs)
    for basis in (None, offered, replace(offered, commitment=stolen.tx)):
        refused(intruder.sign, stolen, basis, indexes=request.indexes)


def test_a_checkpoint_needs_its_payment_signed_by_the_operator(intruder):
    transfer = intruder.transfer(TxOut(50_000, intruder.lock.script))
    ark_tx, (checkpoint,) = transfer.ark_tx, transfer.checkpoints
    ours = zip(ark_tx.sign_requests(intruder.keys), intruder.sign(ark_tx), strict=True)
    assert "no replacement" in refused(intruder.sign, checkpoint)
    assert "lacks the signature" in refused(
        intruder.sign, checkpoint, OperatorSigned(ark_tx.with_signatures(ours))
    )
    intruder.hot.send(intruder.hot.address(), all=True, vtxos=[intruder.coins[1].outpoint]).result()
    of_another = intruder.seen[-1].evidence.basis
    assert "no checkpoint of payment" in refused(intruder.sign, checkpoint, of_another)


def test_an_intent_cannot_name_the_nodes_own_cosigner(intruder):
    kept = TxOut(50_000, intruder.lock.script)
    assert intruder.intent(kept)
    assert "not the signer's" in refused(intruder.intent, kept, cosigner=THIEF)


def test_repeated_refreshes_drain_no_more_than_the_fee_budget(world, intruder, cold):
    tree, kept = spend_of(intruder.coins[0]).tree, TxOut(49_700, intruder.lock.script)

    def refresh(number):
        coin = Spend.collaborative(Outpoint.of("33" * 32, number), 50_000, tree)
        return intruder.intent(kept, coins=[coin])

    for number in (0, 1, 2, 2, 2, 0):  # A retry is free.
        assert refresh(number)
        cold.restart()
    assert "fees_per_day" in held(refresh, 3)
    assert cold.home.ledger.usage().fees == 900
    world.clock.advance(86_401)
    assert refresh(3)


def test_a_nonce_signs_once(intruder, cold):
    _, offered = intruder.refreshed()
    honest = next(each for each in intruder.seen if isinstance(each, wire.FinishTree))
    first = intruder.call(honest, wire.TreeValues)
    assert first == intruder.call(honest, wire.TreeValues)
    swapped = {
        txid: {key: nonce[33:] + nonce[:33] for key, nonce in nonces.items()}
        for txid, nonces in honest.nonces.items()
    }
    assert "signed already" in refused(
        intruder.call, replace(honest, nonces=swapped), wire.TreeValues
    )
    cold.restart()
    with pytest.raises(SignerWait, match="restarted"):
        intruder.call(replace(honest, nonces=swapped), wire.TreeValues)
    evidence, round = Evidence((intruder.lock,), offered), offered.trade.round
    again = [intruder.signer.tree_signer(round, offered.branch, evidence) for _ in range(2)]
    assert set(again[0].nonces.values()).isdisjoint(again[1].nonces.values())


def test_no_second_tree_is_cosigned_from_an_output_that_a_coin_rests_on(intruder, cold):
    _, offered = intruder.refreshed()
    *upper, leaf = offered.branch.steps
    kept = TxOut(330, intruder.lock.script)
    rest = TxOut(leaf.tx.outputs[0].amount - 330, LOOT)
    rival = replace(leaf, tx=replace(leaf.tx, outputs=(kept, rest, *leaf.tx.outputs[1:])))
    trade = Trade(((Outpoint.of("44" * 32, 0), 330),), (kept,), (), offered.trade.round)
    branch = replace(offered.branch, steps=(*upper, rival))
    evidence = Evidence(
        (intruder.lock,), Replacement(trade, offered.commitment, branch, offered.lifetime)
    )
    cold.restart()
    assert "another tree" in refused(intruder.signer.tree_signer, trade.round, branch, evidence)


def test_an_approval_serves_one_payment_once(intruder, cold):
    def pay(amount, coin=0, to=LOOT):
        change = TxOut(50_000 - amount, intruder.lock.script)
        return intruder.sign(intruder.transfer(TxOut(amount, to), change, coin=coin).ark_tx)

    held(pay, 20_000)
    (request,) = cold.held()
    cold.decide(request.id)
    held(pay, 20_001)
    held(pay, 20_000, to=intruder.far.script)
    assert pay(20_000)
    cold.restart()
    assert pay(20_000)  # The same coin can pay only once.
    assert request.id not in held(pay, 20_000, coin=1)
    with pytest.raises(NotFound):
        cold.decide(request.id)


def test_one_shared_input_does_not_make_two_trades_one(intruder, cold):
    cold.set_limits(max_payment=50_000, max_per_day=60_000)
    first, second = map(spend_of, intruder.coins)
    shared = replace(first, outpoint=Outpoint.of("55" * 32, 0), amount=330)
    outputs = TxOut(50_000, LOOT), TxOut(330, intruder.lock.script)
    assert intruder.intent(*outputs, coins=[shared, first])
    assert "max_per_day" in held(intruder.intent, *outputs, coins=[shared, second])


def test_what_it_cannot_read_is_held_or_refused(intruder):
    statement = Statement("login", b"anything")
    assert "cannot read" in held(intruder.signer.attest, statement, [KeyRef(0, 0, 0)])
    assert "max_epoch" in refused(intruder.signer.xpub, 2**20)
    assert "knows no request" in refused(intruder.call, wire.Values(), wire.Values)
    refused(intruder.call, wire.SignPsbt(b"psbt\xff", (), None, Evidence()), wire.Values)
    data = TxOut(0, b"\x6a\x03ARK")
    intruder.cold.set_limits(max_payment=50_000, max_per_day=50_000)
    assert "assets" in held(intruder.sign, intruder.transfer(TxOut(50_000, LOOT), data).ark_tx)
