"""The fee vectors of arkd and of the official SDK."""

import math

import pytest

from arknode.protocol.fees import FeeInput, FeeOutput, FeeProgramError, FeePrograms
from tests.conformance.vectors import load

NOW = 1_800_000_000
PROGRAMS = ("offchainInput", "onchainInput", "offchainOutput", "onchainOutput")
VALID = pytest.mark.parametrize("file", ["arkd/fees_valid.json", "ts-sdk/arkfee-valid.json"])


def programs(config):
    return FeePrograms(*(config.get(f"{name}Program", "") for name in PROGRAMS))


def vtxo(given):
    return FeeInput(
        given.get("amount", 0),
        NOW + given.get("expiryOffsetSeconds", 0),
        NOW + given.get("birthOffsetSeconds", 0),
        given.get("type", "vtxo"),
        given.get("weight", 0.0),
    )


def output(given, onchain=False):
    return FeeOutput(given.get("amount", 0), bytes.fromhex(given.get("script", "")), onchain)


def cases(file, section):
    found = [(group, case) for group in load(file)[section] for case in group["cases"]]
    assert found
    return found


TERMS = {
    "evalOffchainInput": lambda fees, case: fees.vtxo_term(vtxo(case["input"]), NOW),
    "evalOnchainInput": lambda fees, case: fees.deposit_term(case["input"]["amount"], NOW),
    "evalOffchainOutput": lambda fees, case: fees.offchain_output_term(output(case["output"]), NOW),
    "evalOnchainOutput": lambda fees, case: fees.onchain_output_term(output(case["output"]), NOW),
}


@VALID
@pytest.mark.parametrize(("section", "name"), list(zip(TERMS, PROGRAMS, strict=True)))
def test_each_program_gives_the_published_term(file, section, name):
    for group, case in cases(file, section):
        fees = programs({f"{name}Program": group["program"]})
        fees.check()
        assert TERMS[section](fees, case) == case["expected"], case["name"]


@VALID
def test_intent_costs_the_published_total(file):
    for group, case in cases(file, "eval"):
        fee = programs(group).estimated_fee(
            [vtxo(given) for given in case.get("offchainInputs", [])],
            [given["amount"] for given in case.get("onchainInputs", [])],
            [output(given) for given in case.get("offchainOutputs", [])]
            + [output(given, onchain=True) for given in case.get("onchainOutputs", [])],
            now=NOW,
        )
        assert fee == math.ceil(case["expected"]), case["name"]


@pytest.mark.parametrize("file", ["arkd/fees_invalid.json", "ts-sdk/arkfee-invalid.json"])
def test_invalid_programs_are_refused(file):
    invalid = load(file)["invalidConfigs"]
    assert len(invalid) == 15
    for case in invalid:
        with pytest.raises(FeeProgramError):
            programs(case["config"]).check()
