"""A short, repeatable slice of the fuzzer. It leaves time and memory to `make fuzz`."""

import pytest
from hypothesis import given, settings

from tests.fuzz.harness import SETTINGS, inputs, outcome
from tests.fuzz.targets import TARGETS


@pytest.mark.rule("A11")
@pytest.mark.parametrize("name", TARGETS)
def test_parser_takes_its_samples_and_meets_their_edits_with_typed_errors(name):
    target = TARGETS[name]
    samples = target.samples()
    for sample in samples:
        assert outcome(target, sample, sample.write(sample.value)) is None

    @settings(SETTINGS, derandomize=True, max_examples=80)
    @given(inputs(samples))
    def check(case):
        outcome(target, *case)

    check()
