import json

import pytest

from arknode.devnet.esplora import Esplora
from arknode.devnet.wire import Request
from arknode.protocol.address import onchain_address
from arknode.protocol.encoding import sha256
from arknode.protocol.network import Network
from arknode.protocol.tx import TxOut
from tests.devnet.coins import MINE, THEIRS, anchored, fee_child, forged, funded, spend

ADDRESS = onchain_address(MINE, Network.REGTEST)
UNKNOWN = "ab" * 32


@pytest.fixture
def ask(chain):
    """GET, or POST if given a body. Gives the answer, or (status, text) for a refusal."""

    def ask(path, body=None):
        method = "GET" if body is None else "POST"
        reply = Esplora(chain).handle(Request(method, path, body=(body or "").encode()))
        if reply.status != 200:
            return reply.status, reply.body.decode()
        is_json = reply.content_type == "application/json"
        return json.loads(reply.body) if is_json else reply.body.decode()

    return ask


def confirmed_in(block):
    fields = {"block_height": block.height, "block_hash": block.hash, "block_time": block.time}
    return {"confirmed": True} | fields


def test_blocks_come_ten_at_a_time_newest_first(chain, ask):
    assert (ask("/blocks/tip/height"), ask("/blocks/tip/hash")) == ("110", chain.tip.hash)
    newest = ask("/blocks")
    assert [block["height"] for block in newest] == list(range(110, 100, -1))
    assert newest[0]["mediantime"] == chain.median_time
    assert newest[0]["previousblockhash"] == newest[1]["id"] == ask("/block-height/109")
    assert ask(f"/block/{chain.tip.hash}") == newest[0]
    *_, genesis = oldest = ask("/blocks/2")
    assert len(oldest) == 3
    assert (genesis["size"], genesis["weight"], genesis["previousblockhash"]) == (285, 1140, None)
    assert ask(f"/block/{genesis['id']}/txids") == [genesis["merkle_root"]]


def test_replaced_block_is_not_in_the_best_chain(chain, ask):
    old = chain.tip
    chain.reorg(1)
    stale = {"in_best_chain": False, "height": None, "next_best": None}
    assert ask(f"/block/{old.hash}/status") == ask(f"/block/{UNKNOWN}/status") == stale
    best = {"in_best_chain": True, "height": 110, "next_best": chain.tip.hash}
    assert ask(f"/block/{chain.block_at(110).hash}/status") == best


def test_transaction_is_described_from_broadcast_to_confirmation(chain, ask):
    coin = funded(chain)
    tx, source = spend(coin, extra=[TxOut(0, b"\x6a")]), coin[0].txid
    assert ask("/tx", tx.hex() + "\n") == tx.txid
    mine = {"scriptpubkey": MINE.hex(), "scriptpubkey_type": "v1_p2tr"}
    mine["scriptpubkey_address"] = ADDRESS
    assert ask(f"/tx/{tx.txid}") == {
        "txid": tx.txid,
        "version": 2,
        "locktime": 0,
        "vin": [
            {
                "txid": source,
                "vout": 0,
                "prevout": mine | {"value": 100_000},
                "scriptsig": "",
                "witness": [tx.inputs[0].witness[0].hex()],
                "is_coinbase": False,
                "sequence": 0xFFFFFFFD,
            }
        ],
        "vout": [
            mine | {"value": 99_500},
            {"scriptpubkey": "6a", "scriptpubkey_type": "op_return", "value": 0},
        ],
        "size": 172,
        "weight": 484,
        "fee": 500,
        "status": {"confirmed": False},
    }
    assert (ask(f"/tx/{tx.txid}/hex"), ask("/mempool/txids")) == (tx.hex(), [tx.txid])
    (block,) = chain.mine()
    assert ask(f"/tx/{tx.txid}/status") == confirmed_in(block)
    spent = {"spent": True, "txid": tx.txid, "vin": 0, "status": confirmed_in(block)}
    assert ask(f"/tx/{source}/outspends") == [spent, {"spent": False}]
    assert ask(f"/tx/{source}/outspend/0") == spent
    (coinbase,) = ask(f"/tx/{block.txs[0].txid}")["vin"]
    assert (coinbase["is_coinbase"], coinbase["prevout"]) == (True, None)


def test_unknown_txid_reads_as_unconfirmed_and_unspent_as_on_real_esplora(ask):
    assert ask(f"/tx/{UNKNOWN}/status") == {"confirmed": False}
    assert ask(f"/tx/{UNKNOWN}/outspend/0") == {"spent": False}


@pytest.mark.parametrize("root", [f"/address/{ADDRESS}", f"/scripthash/{sha256(MINE).hex()}"])
def test_address_and_script_hash_count_the_chain_and_the_mempool_apart(chain, ask, root):
    assert (ask(f"{root}/utxo"), ask(f"{root}/txs")) == ([], [])
    spent, (kept, _) = funded(chain, 7_000), funded(chain, 5_000)
    chain.broadcast(spend(spent, to=THEIRS))
    status = confirmed_in(chain.tip)
    assert ask(f"{root}/utxo") == [{"txid": kept.txid, "vout": 0, "status": status, "value": 5_000}]
    names = ["funded_txo_count", "funded_txo_sum", "spent_txo_count", "spent_txo_sum", "tx_count"]
    assert ask(root) == {
        root.split("/")[1]: root.split("/")[2],
        "chain_stats": dict(zip(names, [2, 12_000, 0, 0, 2], strict=True)),
        "mempool_stats": dict(zip(names, [0, 0, 1, 7_000, 1], strict=True)),
    }


def test_history_is_paged_newest_first(chain, ask):
    def page(path):
        return [tx["txid"] for tx in ask(f"/address/{ADDRESS}/txs{path}")]

    mined = [chain.fund(MINE, 1_000).txid for _ in range(30)][::-1]
    chain.mine()
    waiting = [chain.fund(MINE, 1_000).txid for _ in range(51)][::-1]
    assert page("") == waiting[:50] + mined[:25]
    assert (page("/mempool"), page("/chain")) == (waiting[:50], mined[:25])
    assert page(f"/chain/{mined[24]}") == mined[25:]
    assert page(f"/chain/{mined[-1]}") == page(f"/chain/{UNKNOWN}") == []


def test_fee_estimates_report_what_blocks_need(chain, ask):
    chain.fee_rate = 12.5
    estimates = ask("/fee-estimates")
    assert (estimates["1"], estimates["1008"], len(estimates)) == (12.5, 12.5, 28)


def test_bad_paths_get_esploras_answers(ask):
    mainnet = onchain_address(MINE, Network.BITCOIN)
    expected = {
        "/tx/xyz": (400, "Invalid hex string"),
        f"/tx/{UNKNOWN}": (404, "Transaction not found"),
        f"/tx/{UNKNOWN}/hex": (404, "Transaction not found"),
        f"/tx/{UNKNOWN}/outspends": (404, "Transaction not found"),
        f"/tx/{UNKNOWN}/outspend/4294967296": (400, "Invalid number"),
        f"/block/{UNKNOWN}": (404, "Block not found"),
        "/block-height/111": (404, "Block not found"),
        "/block-height/-1": (400, "Invalid number"),
        "/blocks/111": (404, "Block not found"),
        "/address/nonsense/utxo": (400, "Invalid Bitcoin address"),
        f"/address/{mainnet}": (400, "Address on invalid network"),
        "/scripthash/00": (400, "Invalid scripthash"),
        "/v1/ws": (404, 'endpoint does not exist "/v1/ws"'),
    }
    assert {path: ask(path) for path in expected} == expected


def test_refused_broadcast_carries_cores_rpc_error(chain, ask):
    def error(text):
        status, answer = ask("/tx", text)
        assert status == 400
        return json.loads(answer.removeprefix("sendrawtransaction RPC error: "))

    coin = funded(chain)
    tx = spend(coin)
    free = spend(coin, fee=0).hex()
    assert error(free) == {"code": -26, "message": "min relay fee not met, 0 < 111"}
    assert error(forged(tx).hex())["code"] == -26
    assert error("é")["code"] == error(tx.hex()[:-2])["code"] == error("")["code"] == -22
    assert "maxburnamount" in error(spend(coin, extra=[TxOut(1, b"\x6a")]).hex())["message"]
    chain.mine_block([tx])
    assert error(tx.hex())["code"] == -27
    assert error(free) == {"code": -25, "message": "bad-txns-inputs-missingorspent"}


def test_package_reply_is_that_of_submitpackage(chain, ask):
    def submit(*txs):
        return ask("/txs/package", json.dumps([tx.hex() for tx in txs]))

    parent, coin = anchored(funded(chain)), funded(chain)
    child, better = fee_child(parent, coin, 1_000), fee_child(parent, coin, 2_000)
    failed = submit(parent, fee_child(parent, coin, 1))
    assert failed["package_msg"] == "transaction failed"
    assert failed["tx-results"][parent.wtxid]["error"] == "min relay fee not met, 0 < 124"
    fees = {"effective-feerate": 0.0000361, "effective-includes": [parent.wtxid, child.wtxid]}
    assert submit(parent, child) == {
        "package_msg": "success",
        "tx-results": {
            parent.wtxid: {"txid": parent.txid, "vsize": 124, "fees": {"base": 0} | fees},
            child.wtxid: {"txid": child.txid, "vsize": 153, "fees": {"base": 0.00001} | fees},
        },
        "replaced-transactions": [],
    }
    assert submit(parent, better)["replaced-transactions"] == [child.txid]
    assert "package topology disallowed" in submit(child, parent)[1]
    assert {ask("/txs/package", body)[0] for body in ("", "{}", "[]", "[1]", '["zz"]')} == {400}


def test_burnt_value_is_relayed_only_if_maxburnamount_covers_each_output(chain):
    tx = spend(funded(chain), extra=[TxOut(100, b"\x6a\x01a"), TxOut(70, b"\x6a\x01b")], fee=900)

    def submit(*query):
        body = json.dumps([tx.hex()]).encode()
        return Esplora(chain).handle(Request("POST", "/txs/package", query, body=body))

    assert b"maxburnamount" in submit().body
    assert b"exceeds maximum" in submit(("maxburnamount", "0.00000099")).body
    assert submit(("maxburnamount", "much")).body == b"Invalid maxburnamount"
    assert json.loads(submit(("maxburnamount", "0.000001")).body)["package_msg"] == "success"


@pytest.mark.parametrize("dialect", ["electrs", "mempool"])
def test_raw_block_is_served_in_each_dialect(chain, dialect):
    reply = Esplora(chain, dialect).handle(Request("GET", f"/block/{chain.tip.hash}/raw"))
    assert (reply.status, reply.body) == (200, chain.tip.raw)


def test_mempool_dialect_has_other_routes_and_names_no_spender(chain):
    def ask(path, *query, body=b""):
        request = Request("POST" if body else "GET", path, query, body=body)
        reply = Esplora(chain, "mempool").handle(request)
        return json.loads(reply.body) if reply.status in (200, 400) else reply.status

    coin = funded(chain)
    chain.broadcast(spend(coin, to=THEIRS))
    source = coin[0].txid
    assert ask(f"/tx/{source}/outspends") == [{"spent": True}, {"spent": False}]
    refusal = {"error": 'sendrawtransaction RPC error: {"code":-26}'}
    assert ask("/tx", body=spend(coin, fee=0).hex().encode()) == refusal
    absent = ["/fee-estimates", f"/tx/{source}/outspend/0", f"/scripthash/{sha256(MINE).hex()}"]
    assert [ask(path) for path in [*absent, f"/tx/{UNKNOWN}/status"]] == [404] * 4
    assert ask("/block-height/999") == ask(f"/tx/{UNKNOWN}/outspends") == 500
    paid = [chain.fund(MINE, 1_000).txid for _ in range(11)][::-1]
    first = ask(f"/address/{ADDRESS}/txs")
    second = ask(f"/address/{ADDRESS}/txs", ("after_txid", paid[9]))
    assert ([tx["txid"] for tx in first], second[0]["txid"]) == (paid[:10], paid[10])
    chain.fee_rate = 12.5
    assert ask("/v1/fees/recommended")["halfHourFee"] == 13
