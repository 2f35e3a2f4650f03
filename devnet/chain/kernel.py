"""Bitcoin Core's consensus engine: the only module that touches py-bitcoinkernel."""

from __future__ import annotations

import re
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pbk
from pbk.script import PrecomputedTransactionData

from arknode.devnet.chain.errors import BlockRefused

_REASON = re.compile(r"Block validation error: (.+)|AcceptBlock FAILED \((.+)\)")

# The kernel's log, which alone says why a block failed, is one for the whole process. A Python
# callback left on it can deadlock with another thread's kernel call, so calls take turns.
_TURN = threading.RLock()


class Kernel:
    """A fresh regtest chainstate. Its files are scratch: the caller replays its blocks."""

    def __init__(self, directory: Path | None) -> None:
        self._scratch = None
        if directory is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="arknode-kernel-")
            directory = Path(self._scratch.name)
        else:
            shutil.rmtree(directory, ignore_errors=True)
        self._directory = directory.absolute()
        with _TURN:
            options = pbk.ChainstateManagerOptions(
                pbk.make_context(pbk.ChainType.REGTEST),
                str(self._directory),
                str(self._directory / "blocks"),
            )
            options.update_block_tree_db_in_memory(True)
            options.update_chainstate_db_in_memory(True)
            self._manager: pbk.ChainstateManager | None = pbk.ChainstateManager(options)

    def connect(self, blocks: Sequence[bytes], tip: str) -> None:
        """Offer the blocks in order; raise `BlockRefused` unless `tip` then leads the chain."""
        manager = self._manager
        if manager is None:
            raise BlockRefused("the chain is closed")
        with _TURN:
            # Success here says nothing of a block's spends: only the tip does.
            with suppress(pbk.ProcessBlockException):
                for raw in blocks:
                    manager.process_block(pbk.Block(raw))
            if str(manager.get_active_chain().block_tree_entries[-1].block_hash) == tip:
                return
            log: list[str] = []
            # A new connection is given the latest lines that nobody read, and no refusal's twice.
            with pbk.LoggingConnection(lambda line: log.append(line)):
                found = next(filter(None, map(_REASON.search, log)), None)
        raise BlockRefused((found[1] or found[2]) if found else "it did not become the tip")

    def close(self) -> None:
        with _TURN:
            self._manager = None  # The last reference, so this frees the chainstate.
        if self._scratch is not None:
            self._scratch.cleanup()
        shutil.rmtree(self._directory, ignore_errors=True)


def first_bad_input(raw: bytes, spent: Sequence[tuple[int, bytes]]) -> int | None:
    """The first input whose script fails, given the amount and script that each input spends."""
    tx = pbk.Transaction(raw)
    if len(tx.inputs) != len(spent):  # The kernel would abort the interpreter.
        raise ValueError("each input needs the output that it spends")
    scripts = [(amount, pbk.ScriptPubkey(script)) for amount, script in spent]
    outputs = [pbk.TransactionOutput(script, amount) for amount, script in scripts]
    data = PrecomputedTransactionData(tx, outputs)
    for index, (amount, script) in enumerate(scripts):
        if not script.verify(amount, tx, data, index, pbk.ScriptVerificationFlags.ALL):
            return index
    return None
