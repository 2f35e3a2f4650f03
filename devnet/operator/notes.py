"""Minting notes. Each is a VTXO under no commitment, which expired before it was made."""

from __future__ import annotations

from arknode.devnet.errors import DevnetError
from arknode.devnet.operator.context import Routes, Service
from arknode.devnet.operator.errors import Status
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.records import Vtxo
from arknode.protocol.note import MAX_AMOUNT, Note

MAX_QUANTITY = 1_000


class Notes(Service):
    def routes(self) -> Routes:
        return {"POST /v1/admin/note": self._create}

    def mint(self, amount: int) -> str:
        if type(amount) is not int or not 0 < amount <= MAX_AMOUNT:
            raise DevnetError(f"a note's amount must be greater than 0, and at most {MAX_AMOUNT}")
        note, now = Note(self.context.rng.randbytes(32), amount), int(self.context.now())
        self.context.records.put_vtxo(Vtxo(note.outpoint, note.output.script, amount, now, 0, ()))
        return note.encode()

    def _create(self, call: Call) -> Json:
        amount, quantity = call.fields.integer("amount"), call.fields.integer("quantity") or 1
        if not 0 < quantity <= MAX_QUANTITY:
            raise Status.INVALID_ARGUMENT(f"quantity must be from 1 to {MAX_QUANTITY}")
        try:
            return {"notes": [self.mint(amount) for _ in range(quantity)]}
        except DevnetError as error:
            raise Status.INVALID_ARGUMENT(str(error)) from error
