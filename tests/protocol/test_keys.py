import pytest

from arknode.protocol import schnorr
from arknode.protocol.errors import ProtocolError
from arknode.protocol.keys import (
    CHANGE,
    Account,
    MnemonicError,
    derive_key,
    generate_mnemonic,
    normalize_mnemonic,
)
from arknode.protocol.network import Network

WORDS = "abandon " * 11 + "about"
# The example account of BIP86.
XPUB = (
    "xpub6BgBgsespWvERF3LHQu6CnqdvfEvtMcQjYrcRzx53QJjSxarj2afYWcLteoGVky7D3UKDP9QyrLprQ3VCECoY49yfd"
    "DEHGCtMMj92pReUsQ"
)
KEYS = {
    (0, 0): "cc8a4bc64d897bddc5fbc2f670f7a8ba0b386779106cf1223c6fc5d7cd6fc115",
    (1, 0): "83dfe85a3151d2517290da461fe2815591ef69f2b18a2ce63f01697a8b313145",
    (0, CHANGE): "399f1b2f4393f29a18c937859c5dd8a77350103157eb880f02e8c08214277cef",
}


def xpub(words=WORDS, network=Network.REGTEST, **options):
    return Account.from_mnemonic(words, network, **options).xpub


def test_secret_and_public_derivation_give_the_keys_of_bip86():
    account = Account.from_mnemonic(WORDS, Network.BITCOIN)
    assert account.xpub == XPUB
    for place, key in KEYS.items():
        assert schnorr.xonly_key(account.secret(*place)).hex() == key
        assert derive_key(XPUB, *place).hex() == account.key(*place).hex() == key


def test_test_networks_share_coin_type_one():
    assert xpub() == xpub(network=Network.SIGNET)
    assert xpub().startswith("tpub")
    key = "55355ca83c973f1d97ce0e3843c85d78905af16b4dc531bc488e57212d230116"
    assert derive_key(xpub(), 0).hex() == key
    assert derive_key(xpub(account=1), 0).hex() != key


def test_mnemonic_comes_from_the_entropy_given():
    assert generate_mnemonic(bytes(16)) == WORDS
    assert generate_mnemonic(b"\xff" * 32) == "zoo " * 23 + "vote"


@pytest.mark.rule("FF1")
@pytest.mark.parametrize("gap", ["  ", "\t", "\r\n", "\u00a0", ", ", " \u200b"])
def test_untidy_words_open_the_same_wallet(gap):
    assert xpub("\ufeff " + WORDS.title().replace(" ", gap) + "\n") == xpub()


@pytest.mark.rule("FF1")
def test_passphrase_counts_in_either_unicode_form():
    assert xpub(passphrase="caf\u00e9") == xpub(passphrase="cafe\u0301") != xpub()


@pytest.mark.rule("FF1")
@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("abandon " * 6 + "abandom " + "abandon " * 4 + "about", "list: word 7$"),
        ("abandon " * 12, "checksum"),
        ("abandon " * 11, "not 11"),
    ],
)
def test_wrong_words_are_refused_without_being_repeated(words, reason):
    with pytest.raises(MnemonicError, match=reason) as caught:
        normalize_mnemonic(words)
    assert "aband" not in str(caught.value)


@pytest.mark.parametrize(
    "place", [(XPUB, -1), (XPUB, 2**31), (XPUB, 0, 2), (XPUB[:-1], 0), ("", 0)]
)
def test_impossible_derivation_is_refused(place):
    with pytest.raises(ProtocolError) as caught:
        derive_key(*place)
    assert caught.value.code == "invalid_key"


def test_repr_shows_no_key():
    assert repr(Account.from_mnemonic(WORDS, Network.REGTEST)) == "Account()"


@pytest.mark.parametrize(
    "words", ["ábaco " * 11 + "abierto", "的" * 11 + "在", "あいこくしん\u3000" * 12]
)
def test_words_of_another_language_are_refused_as_such(words):
    with pytest.raises(MnemonicError, match="only English mnemonics are read"):
        normalize_mnemonic(words)
