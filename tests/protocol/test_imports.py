import subprocess
import sys


def test_plain_values_load_no_heavy_library():
    names = ", ".join(f"arknode.protocol.{n}" for n in ("outpoint", "delay", "network", "fees"))
    program = f"import sys, {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "arknode.protocol.fees" in loaded
    assert not {"embit", "btclib_secp256k1", "cel"} & set(loaded)
