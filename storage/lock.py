"""The lock that admits one running node to a directory."""

from __future__ import annotations

from pathlib import Path

from filelock import FileLock, Timeout

from arknode.messages.errors import AlreadyRunning, StoreError

# Long enough to outlast another process that is only checking whether the lock is held.
_PATIENCE = 0.1


class DirectoryLock:
    """Held by the operating system, so it ends with the process and needs no clean-up."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lock = FileLock(directory / "node.lock", mode=0o600, thread_local=False)

    def acquire(self, patience: float = _PATIENCE) -> None:
        try:
            self._lock.acquire(timeout=patience, poll_interval=0.01)
        except Timeout:
            raise AlreadyRunning(
                f"another node is running in {self._directory}: stop it, or use Node.connect"
            ) from None
        except OSError as error:
            raise StoreError(f"cannot lock {self._directory}: {error.strerror}") from error

    def release(self) -> None:
        self._lock.release()

    def is_held_elsewhere(self) -> bool:
        """It takes the lock for a moment, so a client of a node asks the node's socket instead."""
        try:
            self.acquire(patience=0)
        except AlreadyRunning:
            return True
        self.release()
        return False
