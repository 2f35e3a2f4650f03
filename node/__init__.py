"""An Ark client node that Python programs embed.

Names load on first use, so that a command that only reads the store starts quickly.
"""

from __future__ import annotations

import importlib
import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arknode.actors.effects.environment import Signer as Signer
    from arknode.actors.flow import Flow as Flow
    from arknode.actors.policy import Policy as Policy
    from arknode.actors.rules.exit_policy import ExitResolver as ExitResolver
    from arknode.actors.rules.exit_policy import Presigned as Presigned
    from arknode.actors.rules.exit_policy import Sweepable as Sweepable
    from arknode.actors.runtime.actor import DurableActor as DurableActor
    from arknode.api.address_views import AddressInfo as AddressInfo
    from arknode.api.asset_reader import AssetBalance as AssetBalance
    from arknode.api.asset_reader import AssetReader as AssetReader
    from arknode.api.assets import AssetInfo as AssetInfo
    from arknode.api.assets import Assets as Assets
    from arknode.api.awaitables import Awaitables as Awaitables
    from arknode.api.backup import Backup as Backup
    from arknode.api.books import Books as Books
    from arknode.api.channel_views import ChannelInfo as ChannelInfo
    from arknode.api.channel_views import ChannelState as ChannelState
    from arknode.api.core import Synced as Synced
    from arknode.api.delegate_server import DelegateServerReader as DelegateServerReader
    from arknode.api.delegate_server import DelegateServerStatus as DelegateServerStatus
    from arknode.api.delegate_server import RenewalInfo as RenewalInfo
    from arknode.api.delegation import Delegation as Delegation
    from arknode.api.delegation_reader import DelegationReader as DelegationReader
    from arknode.api.delegation_views import DelegationRequest as DelegationRequest
    from arknode.api.delegation_views import DelegationStatus as DelegationStatus
    from arknode.api.events import EventStream as EventStream
    from arknode.api.exit_views import ExitInfo as ExitInfo
    from arknode.api.exit_views import ExitStep as ExitStep
    from arknode.api.exit_views import ExitTx as ExitTx
    from arknode.api.health import Alert as Alert
    from arknode.api.health import Health as Health
    from arknode.api.health import Level as Level
    from arknode.api.invoice_reader import InvoiceReader as InvoiceReader
    from arknode.api.invoice_views import Invoice as Invoice
    from arknode.api.invoice_views import InvoicePayment as InvoicePayment
    from arknode.api.invoice_views import InvoiceRefund as InvoiceRefund
    from arknode.api.invoices import Invoices as Invoices
    from arknode.api.key_views import KeyInfo as KeyInfo
    from arknode.api.lightning import Lightning as Lightning
    from arknode.api.lightning_reader import LightningReader as LightningReader
    from arknode.api.lightning_views import SolverInfo as SolverInfo
    from arknode.api.lightning_views import SwapInfo as SwapInfo
    from arknode.api.mirror import Mirror as Mirror
    from arknode.api.mirror import MirrorCopy as MirrorCopy
    from arknode.api.mirror import MirrorStatus as MirrorStatus
    from arknode.api.operation import Operation as Operation
    from arknode.api.operator_views import OperatorInfo as OperatorInfo
    from arknode.api.restoring import Scan as Scan
    from arknode.api.rows import Row as Row
    from arknode.api.statements import Statement as Statement
    from arknode.api.statements import StatementLine as StatementLine
    from arknode.api.tokens import NewToken as NewToken
    from arknode.api.tokens import TokenInfo as TokenInfo
    from arknode.api.tokens import TokenReader as TokenReader
    from arknode.api.tokens import Tokens as Tokens
    from arknode.api.views import Movement as Movement
    from arknode.api.views import OnchainInfo as OnchainInfo
    from arknode.api.views import RecoveryInfo as RecoveryInfo
    from arknode.api.views import VtxoInfo as VtxoInfo
    from arknode.api.webhooks import NewWebhook as NewWebhook
    from arknode.api.webhooks import WebhookInfo as WebhookInfo
    from arknode.api.webhooks import Webhooks as Webhooks
    from arknode.audit import Audit as Audit
    from arknode.dump.model import DeadLetterInfo as DeadLetterInfo
    from arknode.dump.model import Dump as Dump
    from arknode.dump.model import OperationTrace as OperationTrace
    from arknode.messages.actions import AssetMove as AssetMove
    from arknode.messages.actions import Event as Event
    from arknode.messages.actions import Finality as Finality
    from arknode.messages.actions import Kind as Kind
    from arknode.messages.actions import Payment as Payment
    from arknode.messages.actions import PayRoute as PayRoute
    from arknode.messages.actions import Status as Status
    from arknode.messages.codec import Record as Record
    from arknode.messages.delegate_server import DelegateSettings as DelegateSettings
    from arknode.messages.delegate_server import RenewalStatus as RenewalStatus
    from arknode.messages.errors import ActorFailed as ActorFailed
    from arknode.messages.errors import AlreadyRunning as AlreadyRunning
    from arknode.messages.errors import ArknodeError as ArknodeError
    from arknode.messages.errors import FeeTooHigh as FeeTooHigh
    from arknode.messages.errors import Forbidden as Forbidden
    from arknode.messages.errors import FundsLocked as FundsLocked
    from arknode.messages.errors import InsufficientFunds as InsufficientFunds
    from arknode.messages.errors import InvalidInput as InvalidInput
    from arknode.messages.errors import KeyConflict as KeyConflict
    from arknode.messages.errors import NotFound as NotFound
    from arknode.messages.errors import NotRunning as NotRunning
    from arknode.messages.errors import OperationFailed as OperationFailed
    from arknode.messages.errors import OverLimit as OverLimit
    from arknode.messages.errors import Overloaded as Overloaded
    from arknode.messages.errors import Refused as Refused
    from arknode.messages.errors import StoreError as StoreError
    from arknode.messages.errors import Timeout as Timeout
    from arknode.messages.errors import Unauthorized as Unauthorized
    from arknode.messages.errors import Unreachable as Unreachable
    from arknode.messages.errors import WatchOnly as WatchOnly
    from arknode.messages.errors import WrongPassphrase as WrongPassphrase
    from arknode.messages.exit import ExitQuote as ExitQuote
    from arknode.messages.invoices import InvoiceStatus as InvoiceStatus
    from arknode.messages.onchain import Broadcast as Broadcast
    from arknode.messages.plain import Units as Units
    from arknode.messages.rotation import KeyStage as KeyStage
    from arknode.messages.runtime import Effect as Effect
    from arknode.messages.runtime import Problem as Problem
    from arknode.messages.tokens import Scope as Scope
    from arknode.messages.webhooks import WebhookPhase as WebhookPhase
    from arknode.node import Node as Node
    from arknode.protocol.network import Network as Network
    from arknode.protocol.outpoint import Outpoint as Outpoint
    from arknode.reader import Reader as Reader
    from arknode.storage.balance import Balance as Balance

_HOMES = {
    "actors.rules.exit_policy": "ExitResolver Presigned Sweepable",
    "actors.effects.environment": "Signer",
    "actors.flow": "Flow",
    "actors.policy": "Policy",
    "actors.runtime.actor": "DurableActor",
    "audit": "Audit",
    "api.asset_reader": "AssetBalance AssetReader",
    "api.assets": "AssetInfo Assets",
    "messages.plain": "Units",
    "api.awaitables": "Awaitables",
    "api.backup": "Backup",
    "api.books": "Books",
    "api.statements": "Statement StatementLine",
    "api.rows": "Row",
    "api.channel_views": "ChannelInfo ChannelState",
    "api.core": "Synced",
    "dump.model": "DeadLetterInfo Dump OperationTrace",
    "api.delegate_server": "DelegateServerReader DelegateServerStatus RenewalInfo",
    "api.delegation": "Delegation",
    "api.delegation_reader": "DelegationReader",
    "api.delegation_views": "DelegationRequest DelegationStatus",
    "messages.delegate_server": "DelegateSettings RenewalStatus",
    "api.events": "EventStream",
    "api.exit_views": "ExitInfo ExitStep ExitTx",
    "api.health": "Alert Health Level",
    "api.mirror": "Mirror MirrorCopy MirrorStatus",
    "api.invoice_reader": "InvoiceReader",
    "api.invoice_views": "Invoice InvoicePayment InvoiceRefund",
    "api.invoices": "Invoices",
    "messages.invoices": "InvoiceStatus",
    "api.lightning": "Lightning",
    "api.lightning_reader": "LightningReader",
    "api.lightning_views": "SolverInfo SwapInfo",
    "api.key_views": "KeyInfo",
    "messages.actions": "AssetMove Event Finality Kind Payment PayRoute Status",
    "messages.codec": "Record",
    "messages.errors": (
        "ActorFailed AlreadyRunning ArknodeError FeeTooHigh FundsLocked InsufficientFunds "
        "InvalidInput KeyConflict NotFound NotRunning OperationFailed Overloaded Refused "
        "StoreError Timeout Unreachable WrongPassphrase Forbidden OverLimit Unauthorized "
        "WatchOnly"
    ),
    "messages.exit": "ExitQuote",
    "messages.onchain": "Broadcast",
    "messages.rotation": "KeyStage",
    "messages.runtime": "Effect Problem",
    "messages.tokens": "Scope",
    "api.tokens": "NewToken TokenInfo TokenReader Tokens",
    "api.webhooks": "NewWebhook WebhookInfo Webhooks",
    "messages.webhooks": "WebhookPhase",
    "node": "Node",
    "api.operation": "Operation",
    "api.operator_views": "OperatorInfo",
    "protocol.network": "Network",
    "protocol.outpoint": "Outpoint",
    "api.address_views": "AddressInfo",
    "reader": "Reader",
    "api.restoring": "Scan",
    "storage.balance": "Balance",
    "api.views": "RecoveryInfo Movement OnchainInfo VtxoInfo",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULES)

logging.getLogger("arknode").addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'arknode' has no attribute {name!r}")
    return getattr(importlib.import_module(f"arknode.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
