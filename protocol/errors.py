"""The errors of the protocol layer. Callers branch on `code`, never on the text."""


class ProtocolError(ValueError):
    """Input that breaks a rule of Bitcoin or Ark, named by a stable `code`."""

    code: str = "protocol_error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class DecodeError(ProtocolError):
    """Bytes or text that are not what they claim to be."""

    code = "malformed"


class AddressError(ProtocolError):
    """An address that cannot be paid from here."""

    code = "invalid_address"


class ScriptError(ProtocolError):
    """A script that Ark does not define, or that an operator would refuse."""

    code = "invalid_script"


class SignatureError(ProtocolError):
    """A key, nonce or signature that is missing or wrong."""

    code = "bad_signature"


class VerificationError(ProtocolError):
    """Well-formed data from another party that is unsafe to sign or to accept."""

    code = "verification_failed"
