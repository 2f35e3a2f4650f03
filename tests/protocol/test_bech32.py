import random

import pytest
from embit import bech32

from arknode.protocol.embit_bridge import bech32_decode, bech32_encode, from_symbols, to_symbols
from arknode.protocol.errors import AddressError


@pytest.mark.parametrize("encoding", [bech32.Encoding.BECH32, bech32.Encoding.BECH32M])
def test_checksum_by_table_agrees_with_embit(encoding):
    rng, is_m = random.Random(encoding), encoding == bech32.Encoding.BECH32M
    for size in range(100):
        symbols = to_symbols(data := rng.randbytes(size))
        assert (symbols, from_symbols(symbols)) == (bech32.convertbits(data, 8, 5), data)
        text = bech32_encode("tark", symbols, bech32m=is_m)
        assert text == bech32.bech32_encode(encoding, "tark", symbols)
        assert bech32_decode(text) == ("tark", symbols, is_m)
        at = rng.randrange(5, len(text))
        with pytest.raises(AddressError, match="typing error"):
            bech32_decode(text[:at] + ("p" if text[at] == "q" else "q") + text[at + 1 :])
