"""Everything that can be asked of a wallet without changing it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from arknode.api import periods
from arknode.api.address_views import AddressInfo, list_addresses
from arknode.api.books import Books
from arknode.api.events import EventStream
from arknode.api.exit_views import ExitInfo, ExitTx, export, list_exits
from arknode.api.inspection import Inspection
from arknode.api.key_views import KeyInfo, read_keys
from arknode.api.operation import Operation
from arknode.api.operator_views import OperatorInfo, read_operator
from arknode.api.periods import When
from arknode.api.views import Movement, OnchainInfo, VtxoInfo
from arknode.engine.link import Link
from arknode.home.layout import SPARE_ADDRESSES, Directory
from arknode.messages.actions import Kind, Status
from arknode.messages.errors import InvalidInput, NotFound
from arknode.protocol.delay import DAY
from arknode.protocol.network import Network
from arknode.protocol.text import is_plain
from arknode.storage.actions import ACTIONS, HISTORY, KEYS, OPEN, as_line
from arknode.storage.addresses import needed_gap
from arknode.storage.balance import Balance, expiry_time, read_balance
from arknode.storage.coins import UTXOS, VTXOS
from arknode.storage.delegate_keys import delegate_keys
from arknode.storage.txn import ordinal
from arknode.storage.wallet import IDENTITY, deposit_expiry

if TYPE_CHECKING:
    from arknode.api.asset_reader import AssetReader
    from arknode.api.backup import Backup
    from arknode.api.delegate_server import DelegateServerReader
    from arknode.api.delegation_reader import DelegationReader
    from arknode.api.health import Health
    from arknode.api.invoice_reader import InvoiceReader
    from arknode.api.lightning_reader import LightningReader
    from arknode.api.mirror import Mirror, MirrorCopy
    from arknode.api.tokens import TokenReader
    from arknode.api.webhooks import WebhookReader
    from arknode.audit import Audit

MAX_NAME_BYTES = 256


class Reader(Inspection):
    """Reads the store alone: no passphrase, no network, and a node may be running or not."""

    _needs_wallet = True

    @staticmethod
    def of(directory: Directory) -> Reader:
        return Reader(Link.to(Path(directory).expanduser()))

    @property
    def network(self) -> Network:
        with self._link.store.read() as view:
            return IDENTITY.need(view).network

    @property
    def books(self) -> Books:
        """Statements, and the balance at any date."""
        return Books(self._link)

    @property
    def assets(self) -> AssetReader:
        from arknode.api.asset_reader import AssetReader

        return AssetReader(self)

    @property
    def delegation(self) -> DelegationReader:
        from arknode.api.delegation_reader import DelegationReader

        return DelegationReader(self)

    @property
    def invoices(self) -> InvoiceReader:
        from arknode.api.invoice_reader import InvoiceReader

        return InvoiceReader(self)

    @property
    def lightning(self) -> LightningReader:
        from arknode.api.lightning_reader import LightningReader

        return LightningReader(self)

    @property
    def tokens(self) -> TokenReader:
        from arknode.api.tokens import TokenReader

        return TokenReader(self)

    @property
    def delegate_server(self) -> DelegateServerReader:
        """The requests that this wallet holds as other people's delegate."""
        from arknode.api.delegate_server import DelegateServerReader

        return DelegateServerReader(self)

    @property
    def webhooks(self) -> WebhookReader:
        from arknode.api.webhooks import WebhookReader

        return WebhookReader(self)

    def now(self) -> int:
        """The node's time in Unix seconds: the system's, or a development network's own."""
        return int(self._link.now())

    def balance(self) -> Balance:
        now = self._link.now()
        with self._link.store.read() as view:
            return read_balance(view, now)

    def vtxos(self) -> list[VtxoInfo]:
        """Every VTXO that counts in the balance, soonest expiry first."""
        now = self._link.now()
        with self._link.store.read() as view:
            coins = [VtxoInfo.of(view, coin, expiry_time(view, now)) for coin in VTXOS.values(view)]
        return sorted(coins, key=lambda coin: (coin.expires_at, coin.outpoint))

    def onchain_coins(self) -> list[OnchainInfo]:
        now = self._link.now()
        with self._link.store.read() as view:
            return [
                OnchainInfo.of(view, utxo, deposit_expiry(view, utxo, now), expiry_time(view, now))
                for utxo in UTXOS.values(view)
            ]

    def addresses(
        self,
        *,
        kind: str | None = None,
        label: str | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[AddressInfo]:
        """Those given out: `ark`, `boarding`, then `onchain`, each oldest first.

        For the next page, pass the last one's `cursor` as `after`.
        """
        with self._link.store.read() as view:
            return list_addresses(view, kind, label, limit, after)

    def restore_gap(self) -> int | None:
        """The `gap` to write beside the words; None while a default restore finds everything."""
        with self._link.store.read() as view:
            return needed_gap(view) or None

    def restore_delegates(self) -> list[str]:
        """The delegates' keys to write beside the words, which find no coin that names one."""
        with self._link.store.read() as view:
            return [key.hex() for key in delegate_keys(view)]

    def operator_terms(self) -> OperatorInfo:
        """The operator's limits, delays and fees, as last read. `sync` reads them again."""
        now = self._link.now()
        with self._link.store.read() as view:
            return read_operator(view, now)

    def key_epochs(self) -> list[KeyInfo]:
        """Every key epoch, oldest first, with its stage and what it still holds."""
        with self._link.store.read() as view:
            return read_keys(view)

    def exits(self, *, ended: bool = False) -> list[ExitInfo]:
        """Each exit under way, step by step. With `ended`, the finished ones too."""
        with self._link.store.read() as view:
            return list_exits(view, ended)

    def export_exit(self, vtxos: Iterable[str] | None = None) -> list[ExitTx]:
        """What brings these VTXOs, or all, on chain: parents first, then any stored sweeps."""
        with self._link.store.read() as view:
            return export(view, vtxos)

    def history(
        self,
        *,
        limit: int | None = None,
        before: int | None = None,
        kind: Kind | str | None = None,
        status: Status | str | None = None,
        label: str | None = None,
        since: When | None = None,
        until: When | None = None,
    ) -> list[Movement]:
        """Newest first. For the next page, pass the last movement's `cursor` as `before`.

        `since` and `until` go by `created_at`. `label` also finds the rows of a list.
        """
        start, end = periods.period(since, until)
        for name, value, choices in (("kind", kind, Kind), ("status", status, Status)):
            if value is not None and value not in list(choices):
                raise InvalidInput(f"{value!r} is no {name}; use one of: {', '.join(choices)}")
        if (limit is not None and limit < 0) or (before is not None and before < 0):
            raise InvalidInput("limit and before cannot be negative")
        with self._link.store.read() as view:
            rows = HISTORY.items(
                view, start="" if before is None else ordinal(before), reverse=True
            )
            actions = filter(None, (as_line(view, ACTIONS.need(view, id)) for _, id in rows))
            wanted = (
                action
                # Those before it are older still, give or take a clock that was set back.
                for action in takewhile(lambda a: a.updated_at >= start - DAY, actions)
                if kind in (None, action.kind)
                and status in (None, action.status)
                and label
                in (None, action.label, *(row.label for row in action.payments if action.rows))
                and start <= action.created_at
                and (end is None or action.created_at < end)
            )
            return [Movement.of(action) for action in islice(wanted, limit)]

    def operation(self, id: str | None = None, *, key: str | None = None) -> Operation:
        """Any operation, however old, by its id or by its idempotency key."""
        if (id is None) == (key is None):
            raise InvalidInput("name an operation by its id or by its key")
        name = id or key or ""
        with self._link.store.read() as view:
            possible = 0 < len(name.encode(errors="replace")) <= MAX_NAME_BYTES and is_plain(name)
            binding = KEYS.get(view, name) if possible and key else None
            action = (
                ACTIONS.get(view, binding.action if binding else id or "-") if possible else None
            )
        if action is None:
            raise NotFound(f"no operation has the {'key' if key else 'id'} {name[:80]!r}")
        return Operation(self._link, action)

    def pending(self) -> list[Movement]:
        """The unfinished operations, oldest first."""
        with self._link.store.read() as view:
            actions = [ACTIONS.need(view, id) for id in OPEN.keys(view)]
        return [Movement.of(action) for action in sorted(actions, key=lambda action: action.seq)]

    def events(
        self, after: int = 0, *, follow: bool = False, timeout: float | None = None
    ) -> EventStream:
        """Events past a cursor. With `follow`, wait for more, each for up to `timeout` seconds."""
        return EventStream(self._link, after, follow, timeout)

    def audit(self) -> Audit:
        """Check the files for damage; then owners, indexes, books and exit paths."""
        from arknode.audit import audit_wallet

        return audit_wallet(self._link)

    def health(self) -> Health:
        """What needs attention. It asks no server, so it is cheap enough to poll."""
        from arknode.api.health import examine

        return examine(self._link)

    def backup(self, path: Directory, *, spare_addresses: int = SPARE_ADDRESSES) -> Backup:
        """Copy the wallet to a new directory, which catches up before it spends once it is opened.

        The copy passes over `spare_addresses` fresh addresses, which this wallet may yet give out.
        """
        from arknode.api.backup import take

        return take(self._link, Path(path).expanduser(), spare_addresses)

    @property
    def mirror(self) -> Mirror:
        """The copy that a node keeps current on another disk."""
        from arknode.api.mirror import Mirror

        return Mirror(self._link)

    @staticmethod
    def restore_mirror(
        mirror: Directory, directory: Directory, *, spare_addresses: int = SPARE_ADDRESSES
    ) -> MirrorCopy:
        """Make a wallet in a new directory from a mirror. Once opened, it acts as a backup does."""
        from arknode.api.mirror_restore import restore

        source = Path(mirror).expanduser().absolute()
        return restore(source, Path(directory).expanduser(), spare_addresses)
