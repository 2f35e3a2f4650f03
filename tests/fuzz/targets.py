"""Every parser that is fuzzed, by name."""

from tests.fuzz import replies, stored, swaps, typed, wire

TARGETS = typed.TARGETS | wire.TARGETS | replies.TARGETS | stored.TARGETS | swaps.TARGETS
