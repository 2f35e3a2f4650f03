"""MuSig2. libsecp256k1 signs only 32-byte messages, as taproot does, so others are left out."""

import pytest

from arknode.protocol import musig, schnorr
from arknode.protocol.errors import SignatureError
from tests.conformance.stored_nonce import stored_nonce
from tests.conformance.vectors import each, load, unhex

KEY_AGG, NONCE_AGG = "bip327/key_agg_vectors.json", "bip327/nonce_agg_vectors.json"
SIGN, TWEAK = "bip327/sign_verify_vectors.json", "bip327/tweak_vectors.json"
SIG_AGG, DETERMINISTIC = "bip327/sig_agg_vectors.json", "bip327/det_sign_vectors.json"


def pick(file, name, indices):
    return [unhex(load(file)[name][index]) for index in indices]


def group(file, case):
    tweaks = pick(file, "tweaks", case.get("tweak_indices", []))
    tweaks += map(unhex, case.get("tweaks", []))
    keys = pick(file, "pubkeys", case["key_indices"])
    return musig.KeyAgg(keys, list(zip(tweaks, case.get("is_xonly", []), strict=True)))


def digest(file, case):
    return unhex(
        load(file)["msgs"][case["msg_index"]] if "msg_index" in case else load(file)["msg"]
    )


def signing_cases(file, section):
    return each(file, section, where=lambda case: len(digest(file, case)) == 32)


def sign(file, case):
    data = load(file)
    aggregate = data.get("aggnonce") or data["aggnonces"][case["aggnonce_index"]]
    secret = data.get("secnonce") or data["secnonces"][case.get("secnonce_index", 0)]
    session = musig.Session(group(file, case), unhex(aggregate), digest(file, case))
    return session.sign(unhex(data["sk"]), stored_nonce(secret, data["pnonces"][0]))


def verifies(file, case, partial):
    nonces, signer = pick(file, "pnonces", case["nonce_indices"]), case["signer_index"]
    keys = group(file, case)
    session = musig.Session(keys, musig.aggregate_nonces(nonces), digest(file, case))
    return session.verify(keys.keys[signer], nonces[signer], unhex(partial))


def combine(case):
    session = musig.Session(group(SIG_AGG, case), unhex(case["aggnonce"]), digest(SIG_AGG, case))
    return session.combine(pick(SIG_AGG, "psigs", case["psig_indices"]))


def aggregate(case):
    return musig.aggregate_nonces(pick(NONCE_AGG, "pnonces", case["pnonce_indices"]))


def test_tree_keys_are_sorted_as_published(monkeypatch):
    # One key of the file is off the curve, so only the order handed on can be compared.
    monkeypatch.setattr(musig, "_taproot_key_agg", lambda keys, root: keys)
    data = load("bip327/key_sort_vectors.json")
    ordered = musig.taproot_key_agg(list(map(unhex, data["pubkeys"])), None)
    assert ordered == tuple(map(unhex, data["sorted_pubkeys"]))


def test_keys_aggregate_as_published():
    for case in each(KEY_AGG, "valid_test_cases"):
        assert group(KEY_AGG, case).output_key == unhex(case["expected"])


def test_nonce_is_derived_from_its_randomness_as_published():
    # The other cases take an aggregate key that no group has, and extra input that we never give.
    for case in each("bip327/nonce_gen_vectors.json", "test_cases", where=lambda c: not c["aggpk"]):
        nonce = musig._nonce_from(unhex(case["rand_"]), unhex(case["pk"]), None, None, None)
        assert nonce.pubnonce == unhex(case["expected_pubnonce"])


def test_nonces_aggregate_as_published():
    for case in each(NONCE_AGG, "valid_test_cases"):
        assert aggregate(case) == unhex(case["expected"])


@pytest.mark.parametrize("file", [SIGN, TWEAK])
def test_partial_signatures_are_made_and_verified_as_published(file):
    for case in signing_cases(file, "valid_test_cases"):
        assert sign(file, case) == unhex(case["expected"])
        assert verifies(file, case, case["expected"])


def test_wrong_partial_signatures_do_not_verify():
    for case in each(SIGN, "verify_fail_test_cases"):
        assert not verifies(SIGN, case, case["sig"]), case["comment"]


def test_signatures_aggregate_as_published():
    for case in each(SIG_AGG, "valid_test_cases"):
        assert combine(case) == unhex(case["expected"])
        assert schnorr.verify(group(SIG_AGG, case).output_key, digest(SIG_AGG, case), combine(case))


def test_a_deterministic_cosigners_signatures_verify():
    for case in signing_cases(DETERMINISTIC, "valid_test_cases"):
        (nonce, partial), keys = map(unhex, case["expected"]), group(DETERMINISTIC, case)
        nonces = musig.aggregate_nonces([nonce, unhex(case["aggothernonce"])])
        session = musig.Session(keys, nonces, digest(DETERMINISTIC, case))
        assert session.verify(keys.keys[case["signer_index"]], nonce, partial)


@pytest.mark.parametrize(
    ("file", "section", "attempt"),
    [
        (KEY_AGG, "error_test_cases", lambda case: group(KEY_AGG, case)),
        (NONCE_AGG, "error_test_cases", aggregate),
        (SIGN, "sign_error_test_cases", lambda case: sign(SIGN, case)),
        (SIGN, "verify_error_test_cases", lambda case: verifies(SIGN, case, case["sig"])),
        (TWEAK, "error_test_cases", lambda case: sign(TWEAK, case)),
        (SIG_AGG, "error_test_cases", combine),
    ],
)
def test_invalid_contributions_are_refused(file, section, attempt):
    for case in each(file, section):
        with pytest.raises(SignatureError):
            attempt(case)


def test_tweaked_key_is_the_sdks():
    case = load("ts-sdk/musig2.json")["keyAggregation"]
    keys = list(map(unhex, case["pubkeys"]))
    assert musig.output_key(keys, None) == unhex(case["expectedAggregatedKey"])
    assert musig.output_key(keys, unhex(case["tweak"])) == unhex(case["expectedFinalKey"])


def test_partial_signature_is_the_sdks():
    case = load("ts-sdk/musig2.json")["signing"]
    given = case["inputs"]
    root = unhex(given["options"]["taprootTweak"])
    keys = musig.taproot_key_agg(list(map(unhex, given["publicKeys"])), root)
    session = musig.Session(keys, unhex(given["aggNonce"]), unhex(given["message"]))
    nonce = stored_nonce(given["secNonce"], given["pubNonce"])
    assert session.sign(unhex(given["secretKey"]), nonce) == unhex(case["result"])
