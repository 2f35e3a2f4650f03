"""What an operator charges for an intent: its four CEL programs, summed as arkd sums them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from .errors import ProtocolError
from .tx import MAX_MONEY

if TYPE_CHECKING:
    import cel

# The programs come from the operator, and the CEL library has no cost limit. Its parser recurses
# on the native stack, so an overflow would end the process instead of raising.
MAX_PROGRAM_LENGTH = 1024
MAX_BRACKETS = 40
_LOOP_MACRO = re.compile(r"\b(all|exists|exists_one|existsOne|filter|map|optMap|optFlatMap)\b")

_Variables = dict[str, float | str]


class FeeProgramError(ProtocolError):
    """A fee program is malformed, too costly to run, or gives no usable amount."""

    code = "invalid_fee_program"


@dataclass(frozen=True, slots=True)
class FeeInput:
    """A VTXO as the fee programs see it. arkd calls it recoverable once swept, not once expired."""

    amount: int
    expires_at: int
    created_at: int
    kind: Literal["vtxo", "recoverable", "note"] = "vtxo"
    weight: float = 0.0  # arkd always passes zero.


@dataclass(frozen=True, slots=True)
class FeeOutput:
    amount: int
    script: bytes
    onchain: bool = False


@dataclass(frozen=True, slots=True)
class FeePrograms:
    """The operator's `fees.intentFee`. An empty program charges nothing.

    `deposits` are the amounts of on-chain inputs, unrolled VTXOs among them. Give inputs and
    outputs in the intent's order: the sum is in floating point, where order can move it by a sat.
    """

    offchain_input: str = ""
    onchain_input: str = ""
    offchain_output: str = ""
    onchain_output: str = ""

    @property
    def is_free(self) -> bool:
        return self == FeePrograms()

    def reads(self, *names: str) -> bool:
        """Whether the fee for a VTXO may depend on any of these variables or functions."""
        return any(name in self.offchain_input for name in names)

    def registration_fee(
        self,
        vtxos: Sequence[FeeInput] = (),
        deposits: Sequence[int] = (),
        outputs: Sequence[FeeOutput] = (),
        *,
        now: int,
    ) -> int:
        """The least that registration accepts: an on-chain output pays under both programs."""
        return self._total(vtxos, deposits, outputs, [o for o in outputs if o.onchain], now)

    def estimated_fee(
        self,
        vtxos: Sequence[FeeInput] = (),
        deposits: Sequence[int] = (),
        outputs: Sequence[FeeOutput] = (),
        *,
        now: int,
    ) -> int:
        """What arkd's estimate call answers, which is too little once an output is on-chain."""
        offchain = [o for o in outputs if not o.onchain]
        return self._total(vtxos, deposits, offchain, [o for o in outputs if o.onchain], now)

    def check(self) -> None:
        """Refuse programs that cannot work. The library has no type checker, so this runs each."""
        now, amount = 1_700_000_000, 100_000
        output = FeeOutput(amount, b"\x51\x20" + bytes(32))
        self.vtxo_term(FeeInput(amount, now + 86_400, now - 86_400), now)
        self.deposit_term(amount, now)
        self.offchain_output_term(output, now)
        self.onchain_output_term(output, now)

    def vtxo_term(self, vtxo: FeeInput, now: int) -> float:
        variables: _Variables = {
            "amount": float(vtxo.amount),
            "expiry": float(vtxo.expires_at),
            "birth": float(vtxo.created_at),
            "weight": float(vtxo.weight),
            "inputType": vtxo.kind,
        }
        return _run("offchainInput", self.offchain_input, variables, now)

    def deposit_term(self, amount: int, now: int) -> float:
        return _run("onchainInput", self.onchain_input, {"amount": float(amount)}, now)

    def offchain_output_term(self, output: FeeOutput, now: int) -> float:
        return _run("offchainOutput", self.offchain_output, _output_variables(output), now)

    def onchain_output_term(self, output: FeeOutput, now: int) -> float:
        return _run("onchainOutput", self.onchain_output, _output_variables(output), now)

    def _total(
        self,
        vtxos: Sequence[FeeInput],
        deposits: Sequence[int],
        offchain: Sequence[FeeOutput],
        onchain: Sequence[FeeOutput],
        now: int,
    ) -> int:
        # Not sum(): from Python 3.12 it compensates for rounding, and arkd does not.
        total = 0.0
        for term in (
            *(self.vtxo_term(vtxo, now) for vtxo in vtxos),
            *(self.deposit_term(amount, now) for amount in deposits),
            *(self.offchain_output_term(output, now) for output in offchain),
            *(self.onchain_output_term(output, now) for output in onchain),
        ):
            total += term
        # One term may be a rebate; the whole may not.
        fee = math.ceil(total)
        if not 0 <= fee <= MAX_MONEY:
            raise FeeProgramError(f"the operator's fee programs total {fee} sats, which is no fee")
        return fee


def _output_variables(output: FeeOutput) -> _Variables:
    return {"amount": float(output.amount), "script": output.script.hex()}


def _run(name: str, source: str, variables: _Variables, now: int) -> float:
    if not source:
        return 0.0
    import cel  # A quarter of a second, which a wallet at a free operator never spends.

    try:
        program = _compile(source, frozenset(variables))
        value = program.execute(cel.Context(variables, {"now": lambda: float(now)}))
    except Exception as error:  # The library maps CEL's errors onto many built-in types.
        reason = str(error)[:300]
        raise FeeProgramError(f"the operator's {name} fee program fails: {reason}") from error
    if not isinstance(value, float):
        kind = type(value).__name__
        raise FeeProgramError(f"the operator's {name} fee program gives {kind}, not a double")
    if not abs(value) <= MAX_MONEY:  # Written so that NaN fails too.
        raise FeeProgramError(f"the operator's {name} fee program gives {value}, which is no fee")
    return value


@lru_cache(maxsize=32)
def _compile(source: str, declared: frozenset[str]) -> "cel.Program":
    import cel

    _check_cost(source)
    program = cel.compile(source)
    if unknown := sorted(set(program.variables()) - declared):
        raise ValueError(f"undeclared reference to {', '.join(unknown)}")
    return program


def _check_cost(source: str) -> None:
    """Admit only programs whose running time is bounded by their length."""
    if len(source) > MAX_PROGRAM_LENGTH:
        raise ValueError(f"it is longer than {MAX_PROGRAM_LENGTH} characters")
    if sum(map(source.count, "([{")) > MAX_BRACKETS:
        raise ValueError(f"it has more than {MAX_BRACKETS} brackets")
    if loop := _LOOP_MACRO.search(source):
        raise ValueError(f"it loops with {loop[0]}()")
    if "matches" in source and ("{" in source or "\\" in source):
        raise ValueError("it may match a pattern with counted repeats or escapes")
