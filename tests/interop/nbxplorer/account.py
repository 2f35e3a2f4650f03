"""The addresses of a derivation scheme such as `tpub...-[taproot]`."""

import threading
from dataclasses import dataclass
from itertools import count

from embit import bip32, script
from embit.networks import NETWORKS

BRANCHES = {"Deposit": 0, "Change": 1}
GAP = 20


@dataclass(frozen=True)
class Key:
    path: str
    script: str
    address: str


class Account:
    def __init__(self, scheme):
        self._root = bip32.HDKey.from_string(scheme.removesuffix("-[taproot]"))
        self._derived = {}
        self._lock = threading.Lock()

    def keys(self, chain):
        """Every key up to the gap after the last one paid, by script."""
        used = scripts_paid(chain)
        return {key.script: key for branch in BRANCHES.values() for key in self._scan(branch, used)}

    def unused(self, chain, feature, skip):
        used = scripts_paid(chain)
        return [key for key in self._scan(BRANCHES[feature], used) if key.script not in used][skip]

    def _scan(self, branch, used):
        gap = 0
        for index in count():
            key = self._key(branch, index)
            yield key
            gap = 0 if key.script in used else gap + 1
            if gap == GAP:
                return

    def _key(self, *path):
        with self._lock:
            if path not in self._derived:
                output = script.p2tr(self._root.derive(list(path)).key)
                address = output.address(NETWORKS["regtest"])
                self._derived[path] = Key("/".join(map(str, path)), output.data.hex(), address)
            return self._derived[path]


def scripts_paid(chain):
    return {output.script for output in chain.outputs.values()}
