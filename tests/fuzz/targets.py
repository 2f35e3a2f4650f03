"""Every parser that is fuzzed, by name."""

from tests.fuzz import replies, stored, typed, wire

TARGETS = typed.TARGETS | wire.TARGETS | replies.TARGETS | stored.TARGETS
