"""The store's own numbers: its format, and the runtime's counts of starts and messages."""

from arknode.storage.txn import Counters

META = Counters("meta")
