"""Relative timelocks (BIP68)."""

from dataclasses import dataclass

from .errors import ProtocolError

GRANULARITY = 512
SECONDS_PER_BLOCK = 600
DAY = 86_400
_SECONDS_FLAG = 1 << 22
_VALUE_MASK = 0xFFFF


@dataclass(frozen=True, slots=True)
class Delay:
    """A number of blocks or, if `in_seconds`, of seconds (a multiple of 512)."""

    value: int
    in_seconds: bool = False

    def __post_init__(self) -> None:
        steps, rest = divmod(self.value, GRANULARITY if self.in_seconds else 1)
        if rest or not 0 <= steps <= _VALUE_MASK:
            raise ProtocolError(
                f"{self} is not a possible delay: it must be at most 65535 blocks, "
                "or at most 65535 whole steps of 512 seconds",
                "invalid_delay",
            )

    @classmethod
    def blocks(cls, count: int) -> "Delay":
        return cls(count)

    @classmethod
    def seconds(cls, count: int) -> "Delay":
        return cls(count, in_seconds=True)

    @classmethod
    def at_least(cls, seconds: int) -> "Delay":
        """The shortest delay in seconds that lasts this long."""
        return cls.seconds(-(-seconds // GRANULARITY) * GRANULARITY)

    @classmethod
    def from_api(cls, value: int) -> "Delay":
        """Read an operator's bare number: blocks below 512, seconds from there on."""
        return cls(value, in_seconds=value >= GRANULARITY)

    @classmethod
    def from_sequence(cls, sequence: int) -> "Delay":
        if sequence & ~(_SECONDS_FLAG | _VALUE_MASK):
            raise ProtocolError(f"sequence {sequence:#x} is not a delay", "invalid_delay")
        steps = sequence & _VALUE_MASK
        return cls.seconds(steps * GRANULARITY) if sequence & _SECONDS_FLAG else cls(steps)

    @property
    def sequence(self) -> int:
        return _SECONDS_FLAG | self.value // GRANULARITY if self.in_seconds else self.value

    @property
    def approx_seconds(self) -> int:
        """The length in seconds, at ten minutes a block."""
        return self.value if self.in_seconds else self.value * SECONDS_PER_BLOCK

    def __str__(self) -> str:
        return f"{self.value} {'seconds' if self.in_seconds else 'blocks'}"
