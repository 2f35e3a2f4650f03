"""The two hosts as a user sets them up, over real sockets on loopback."""

import contextlib
import datetime
import ipaddress
import re

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from arknode import InvalidInput, Node
from arknode.adapters.http import HttpTransport
from arknode.adapters.signing.remote import RemoteSigner
from arknode.adapters.signing.server import SignerServer
from arknode.devnet.server import serve_in_background
from arknode.home.config import Config
from arknode.home.signer import SignerHome
from arknode.messages.errors import SignerWait
from arknode.protocol.descriptor import Descriptor
from tests.node.cli.shell import User, finished, until


@pytest.fixture(scope="module")
def server():
    with serve_in_background() as running:
        yield running


@pytest.fixture
def vault(tmp_path, server):
    user = User(tmp_path / "vault", server)
    user.init()
    return user


def test_a_watch_only_wallet_says_why_it_cannot_spend(tmp_path, server, vault):
    watcher, descriptor = User(tmp_path / "watcher", server), vault.json("descriptor")["descriptor"]
    vault.fund(50_000)
    watcher.init("--watch", descriptor)
    assert (watcher.balance(), watcher.address()) == (vault.balance(), vault.address())
    for command in (["refresh", "--all"], ["mnemonic"], ["signer", "token"]):
        assert watcher.error(*command)["code"] == "watch_only"


def test_a_payment_goes_through_a_served_signer_once_it_is_approved(tmp_path, server, vault):
    hot, payee = User(tmp_path / "hot", server), User(tmp_path / "payee", server)
    payee.init()
    assert vault.error("signer", "serve", "--listen", "127.0.0.1:0")["code"] == "no_token"
    token = vault.json("signer", "token")["token"]
    assert not any(token.encode() in f.read_bytes() for f in vault.directory.glob("signer*"))
    with vault.spawn("signer", "serve", "--listen", "127.0.0.1:0") as serving:
        url = re.search(r"http://[\d.:]+", str(serving.stderr.readline()))[0]
        descriptor = vault.json("descriptor")["descriptor"]
        hot.init("--watch", descriptor, "--signer", url, env={"ARKNODE_SIGNER_TOKEN": token})
        hot.fund(50_000)
        with Node.open(hot.directory) as node:
            payment = node.pay(payee.address(), 20_000)
            assert payment.wait().waiting_for == "approval at the signer"
            (held,) = vault.json("signer", "status")["held"]
            assert held["payments"][0]["address"] == payee.address()
            vault.json("signer", "approve", held["id"])
            until(lambda: payment.movement.status == "successful")
        assert vault.error("signer", "approve", held["id"])["code"] == "not_found"
        serving.terminate()
        assert finished(serving).status == 0


def test_a_host_brings_its_own_signer(tmp_path, server, vault):
    urls = {"operator": server.url, "esplora": server.esplora_url}
    descriptor = vault.json("descriptor")["descriptor"]
    vault.fund(50_000)
    with SignerHome(vault.directory) as home:
        with pytest.raises(InvalidInput, match="has its seed"):
            Node.open(vault.directory, signer=home.signer())
        with Node.create(tmp_path / "hot", watch=descriptor, signer=home.signer(), **urls) as node:
            node.restore()
            assert node.refresh(all=True).result(60).status == "successful"


def self_signed(directory):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=signer"), datetime.timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, paths = serialization.Encoding.PEM, (directory / "cert.pem", directory / "key.pem")
    paths[0].write_bytes(
        draft.add_extension(host, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    form, bare = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    paths[1].write_bytes(key.private_bytes(pem, form, bare))
    return paths


def test_it_answers_only_the_right_token_and_wallet_over_a_trusted_line(tmp_path, world, cold):
    tls, descriptor = self_signed(tmp_path), Descriptor.parse(cold.descriptor)
    stranger = Descriptor.parse(world.signer("other").descriptor)
    old, token = cold.home.new_token(), cold.home.new_token()
    with SignerServer(cold.home.service(), "127.0.0.1:0", tls) as served:

        def ask(token=token, wallet=descriptor, ca_file=str(tls[0])):
            with contextlib.closing(HttpTransport(served.url, ca_file=ca_file)) as transport:
                return RemoteSigner(wallet, transport, token).cosigner("round")

        assert len(ask()) == 33
        for cause, options in (
            ("signer_token", {"token": old}),
            ("another wallet", {"wallet": stranger}),
            ("(?i)certificate", {"ca_file": ""}),
        ):
            with pytest.raises(SignerWait, match=cause):
                ask(**options)


def test_plain_http_beyond_loopback_needs_an_opt_out():
    """Both checks read only the text, before any socket exists."""
    with pytest.raises(InvalidInput, match="needs TLS"):
        SignerServer(None, "signer.invalid:7071")
    urls = "http://127.0.0.1:9", "http://127.0.0.1:9"
    remote = {"signer_url": "http://signer.invalid", "signer_token": "t"}
    with pytest.raises(InvalidInput, match="needs https"):
        Config(*urls, **remote).check()
    Config(*urls, **remote, signer_insecure=True).check()


@pytest.mark.parametrize(
    "limits",
    [{"max_paymnet": 1}, {"max_payment": -1}, {"max_per_day": True}, {"destinations": ["x"]}],
)
def test_bad_limits_are_named_and_nothing_is_signed_under_them(cold, limits):
    cold.set_limits(**limits)
    with pytest.raises(SignerWait, match=next(iter(limits))):
        cold.connect().xpub(1)
