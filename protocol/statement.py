"""Something that a key signs and that is no transaction."""

from dataclasses import dataclass

from .encoding import tagged_hash


@dataclass(frozen=True, slots=True)
class Statement:
    topic: str
    content: bytes

    @property
    def digest(self) -> bytes:
        """Under a tag of our own, so that no topic can make it a transaction's signature hash."""
        return tagged_hash(f"arknode/{self.topic}", self.content)
