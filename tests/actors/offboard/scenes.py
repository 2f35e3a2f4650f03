"""What the offboard tests share: a wire that can be spoiled, and views of the checkpoint."""

import json
from dataclasses import replace

from arknode.adapters.transport import Reply, Request
from arknode.devnet import wire
from arknode.storage.offboards import OPEN_OFFBOARDS
from tests.books import assert_at_rest, outside_address, paid_onchain

TO = outside_address()
BYTES_FEE = 200 + 212 + 22
"""The base fee, and the bytes of a payment to `TO` at 1 sat/vB."""


def fee_on(amount):
    """For coins fresh from a batch of the default lifetime."""
    return BYTES_FEE + -(-amount * 4_000 // 1_000_000)


class Wire:
    """Answers the calls whose path ends in a given word, and notes when each call was made."""

    def __init__(self, node):
        self.world, self.rules, self.log = node.process.world, {}, []
        node.process.intercept = self

    def __call__(self, subject):
        if not isinstance(subject, Request):
            return None
        name = name_of(subject)
        self.log.append((name, self.world.now, subject))
        rule = self.rules.get(name)
        if isinstance(rule, list):
            rule = rule.pop(0) if rule else None
        return rule(subject) if callable(rule) else rule

    def set(self, **rules):
        """A list is used up one call at a time; anything else answers every call."""
        self.rules |= rules
        return self

    def heal(self):
        self.rules.clear()

    def times(self, name):
        return [at for called, at, _ in self.log if called == name]

    def bodies(self, name):
        return [json.loads(request.body) for called, _, request in self.log if called == name]

    def editing(self, change):
        """A rule that lets the operator answer, and then changes its JSON."""

        def rule(request):
            real = wire.Request(request.method, request.path, request.query, {}, request.body)
            answer = json.loads(self.world.devnet.handle(real).body)
            return Reply(200, json.dumps(answer | change(answer)).encode())

        return rule


def name_of(request):
    if request.path.startswith("/tx/"):
        return "lookup"
    return "broadcast" if request.path == "/tx" else request.path.rpartition("/")[2]


def refusal(code, text="as the test asks"):
    answer = code(text).response()
    return Reply(answer.status, answer.body)


def deny(node):
    """Offboard everything, to an operator that keeps the forfeits and denies the session."""
    faults = node.process.world.operator.faults
    faults.withhold_offboard = True
    operation = node.offboard(TO, all=True)
    assert operation.wait().problem.code == "offboard_unknown_session"
    faults.clear()
    return operation


def checkpoint(node, operation):
    with node.process.store.read() as view:
        return OPEN_OFFBOARDS.get(view, operation.id)


def rewrite(node, operation, **changes):
    state = replace(checkpoint(node, operation), **changes)
    with node.process.store.write() as txn:
        OPEN_OFFBOARDS.put(txn, operation.id, state)


def reach(node, operation, phase):
    """Stop right after the commit that enters the phase, with its step not yet run."""
    process = node.process
    for _ in range(1_000):
        if (state := checkpoint(node, operation)) and isinstance(state.phase, phase):
            return state
        if not (process.commit() or process.work() or process.listen()):
            break
    raise AssertionError(f"it stopped at {state and state.phase}, not {phase.__name__}")


def states(node):
    return sorted((vtxo.amount, vtxo.state) for vtxo in node.vtxos())


def assert_locked(node, amount):
    balance = node.balance()
    assert (balance.spendable, balance.pending, balance.total) == (0, amount, amount)


def assert_paid_once(node, operation, amount, left=0):
    world, movement = node.process.world, operation.result()
    world.run(61)
    assert paid_onchain(world, TO) == amount
    assert movement.amount == -(amount + movement.fee)
    assert node.balance().spendable == node.balance().total == left
    assert {each.kind for each in node.history()} == {"receive", movement.kind}
    assert not any(vtxo.dispute for vtxo in node.vtxos())
    assert node.sync().problems == ()
    assert_at_rest(node)
