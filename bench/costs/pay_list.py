"""A list of 10,000 rows, a tenth on chain: python -m bench.costs.pay_list [ROWS]"""

import sys
import tempfile
import time
from pathlib import Path

from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress, onchain_address
from arknode.protocol.network import Network
from arknode.sim.world import World


def write_list(path: Path, rows: int, signer: bytes) -> None:
    def address(row: int) -> object:
        if row % 10 == 0:
            return onchain_address(b"\x00\x14" + row.to_bytes(20, "big"), Network.REGTEST)
        return ArkAddress.of(Network.REGTEST, signer, schnorr.public_key(row.to_bytes(32, "big")))

    path.write_text("".join(f"{address(n)},1000,customer {n}\n" for n in range(1, rows + 1)))


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, World(Path(scratch)) as world:
        node, path = world.wallet("payer"), Path(scratch, "list.csv")
        node.grant(rows * 2_000)
        write_list(path, rows, ArkAddress.decode(node.address()).signer)
        start = time.process_time()
        assert len(node.pay(path, dry_run=True).rows) == rows
        print(f"read and priced: {time.process_time() - start:.1f} s of CPU", flush=True)
        start = time.process_time()
        paid = node.pay(path).result(timeout=86_400)
        parts = len({row.movement for row in paid.rows})
        print(f"paid in {parts} parts: {time.process_time() - start:.1f} s, with the operator's")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
