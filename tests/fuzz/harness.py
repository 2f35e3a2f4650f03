"""What a target is, the inputs that are made for it, and the judgement of one input."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.fuzz.mutation import edit_bytes, edit_text

SETTINGS = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


@dataclass(frozen=True, repr=False)
class Sample:
    """A valid `value`, how to `edit` it, and how to `write` it as the input of `parse`."""

    parse: Callable
    value: object
    edit: Callable
    write: Callable = lambda value: value
    name: str = ""

    def __repr__(self):
        return f"<sample {self.name or repr(self.value)[:40]}>"


@dataclass(frozen=True)
class Target:
    """`samples` is called late, as some take a while to make."""

    samples: Callable[[], Sequence[Sample]]
    errors: type[Exception]
    floods: Callable[[], Sequence[str | bytes]] = tuple
    """Inputs to the first sample's parser that are made to cost far more than their length."""
    spare_bytes: int = 0
    """Memory allowed on top of the usual bound."""


@st.composite
def inputs(draw, samples):
    """A sample, and its input after a few edits. Shrinking drops the edits that do not matter."""
    # Hypothesis favours small numbers, which would leave the far end of a sample untouched.
    seeds = st.integers(0, 2**32)
    number = draw(seeds)
    sample = random.Random(number).choice(samples)
    value = sample.value
    for seed in draw(st.lists(seeds, min_size=1, max_size=3)):
        value = sample.edit(random.Random(f"{number} {seed}"), value)
    data = sample.write(value)
    rng, is_text = random.Random(f"{number} last"), isinstance(data, str)
    if not rng.randrange(8):
        data = (edit_text if is_text else edit_bytes)(rng, data)
    elif not rng.randrange(16):
        at = rng.randint(0, len(data))
        data = data[:at] + draw(st.text() if is_text else st.binary()) + data[at:]
    return sample, data


def outcome(target, sample, data):
    """The refusal, or None if the input is taken. Any other exception is a fault."""
    try:
        sample.parse(data)
    except target.errors as error:
        assert error.code, "an error has a code"
        str(error).encode()  # It must be fit to print and to store.
        return error
    except Exception:
        raise
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise AssertionError(f"native code panicked: {error}") from error
    return None
