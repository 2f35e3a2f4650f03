"""Keeps the tokens, and carries each one's calls to the actor that they are for."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.flow import Rank
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.tokens import charging
from arknode.messages.codec import Record
from arknode.messages.errors import NotFound, Refused, Unauthorized
from arknode.messages.runtime import Started
from arknode.messages.tokens import TOKENS, OnBehalf, Revoke, Token
from arknode.storage.tokens import BY_DIGEST, BY_NAME


class TokenActor(DurableActor):
    kind = TOKENS
    rank = Rank.TOKENS
    singleton = True

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Token():
                return _create(turn, message)
            case Revoke(name):
                return _revoke(turn, name)
            case OnBehalf(name, to, request):
                token = BY_NAME.get(turn.txn, name)
                if token is None or token.revoked_at is not None:
                    raise Unauthorized(f"token {name} is revoked")
                if to == TOKENS:
                    return self.receive(turn, request)
                return charging.call(turn, token, to, request)
            case Started():
                return None
        raise Unexpected(message)


def _create(turn: Turn, token: Token) -> Token:
    if known := BY_NAME.get(turn.txn, token.name):
        was = "exists" if known.revoked_at is None else "existed, and history may name it"
        raise Refused(f"a token called {token.name} {was}: choose another name", "name_taken")
    token = replace(token, created_at=int(turn.now))
    BY_NAME.put(turn.txn, token.name, token)
    BY_DIGEST.put(turn.txn, token.digest.hex(), token.name)
    return token


def _revoke(turn: Turn, name: str) -> Token:
    if (token := BY_NAME.get(turn.txn, name)) is None:
        raise NotFound(f"no token is called {name}")
    if BY_DIGEST.delete(turn.txn, token.digest.hex()):
        BY_NAME.put(turn.txn, name, token := replace(token, revoked_at=int(turn.now)))
    return token
