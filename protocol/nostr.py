"""A swap's message as a signed and encrypted Nostr event. It needs the `lightning` extra."""

from importlib.util import find_spec

from .errors import SignatureError

KIND = 24859
"""In the range that relays pass on and do not keep."""


def available() -> bool:
    return find_spec("nostr_sdk") is not None


def seal(secret: bytes, recipient: bytes, text: str) -> str:
    """The event in JSON. It has a random nonce, and the real time, which relays insist on."""
    import nostr_sdk as sdk

    keys, to = sdk.Keys.parse(secret.hex()), sdk.PublicKey.parse(recipient.hex())
    draft = sdk.EventBuilder(sdk.Kind(KIND), keys.nip44_encrypt(to, text))
    return str(draft.tags([sdk.Tag.public_key(to)]).finalize(keys).as_json())


def unseal(secret: bytes, event: str) -> tuple[bytes, str]:
    """The author and the text, of an event that was signed by the one and written to us."""
    import nostr_sdk as sdk

    try:
        parsed = sdk.Event.from_json(event)
        if parsed.verify() and parsed.kind().as_u16() == KIND:
            text = sdk.Keys.parse(secret.hex()).nip44_decrypt(parsed.author(), parsed.content())
            return bytes.fromhex(parsed.author().to_hex()), str(text)
    except (sdk.NostrSdkError, UnicodeError):
        pass
    raise SignatureError("the Nostr event is forged, damaged or meant for somebody else")
