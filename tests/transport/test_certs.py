"""The CA and the trust bundle."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import certifi
import pytest
from cryptography import x509
from mitmproxy.certs import CertStore

from bili_addon.config import Config
from bili_addon.transport.addresses import covers
from bili_addon.transport.hosts import model_hosts
from bili_certs.authority import authority_for
from bili_certs.bundle import trust_bundle


def verify(authority, name):
    """Shake hands, in memory, with a server whose certificate the authority has signed for `name`."""
    leaf = CertStore.from_store(authority.folder, "mitmproxy", 2048).get_cert(name, [x509.DNSName(name)])
    chain = authority.folder / "leaf.pem"
    chain.write_bytes(leaf.cert.to_pem() + authority.key_file.read_bytes())
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(chain)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ssl.create_default_context(cafile=authority.certificate).wrap_bio(down, up, server_hostname=name)
    for side in (client, server_context.wrap_bio(up, down, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


def test_the_ca_can_vouch_for_its_hosts_alone(tmp_path):
    authority = authority_for(["api.example"], tmp_path)
    verify(authority, "eu.api.example")
    with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree"):
        verify(authority, "bank.example")


def test_launches_at_the_same_moment_agree_on_one_private_ca(tmp_path):
    with ThreadPoolExecutor(10) as pool:
        made = set(pool.map(lambda _: authority_for(["a.example"], tmp_path).certificate.read_bytes(), range(10)))
    authority = authority_for(["a.example"], tmp_path)
    [certificate] = made
    assert certificate in authority.key_file.read_bytes()
    assert b"PRIVATE" not in certificate
    assert authority.key_file.stat().st_mode & 0o077 == 0
    assert authority_for(["a.example", "b.example"], tmp_path) != authority


def test_the_bundle_holds_public_roots_the_users_and_ours_but_no_key(tmp_path, monkeypatch):
    users, ours = authority_for(["corp.example"], tmp_path), authority_for(["api.example"], tmp_path)
    (tmp_path / "saved on Windows.pem").write_bytes(
        b"\xef\xbb\xbf" + users.key_file.read_bytes().replace(b"\n", b"\r\n")
    )
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "saved on Windows.pem"))
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "missing.pem"))

    def roots(file):
        return set(ssl.create_default_context(cafile=file).get_ca_certs(binary_form=True))

    bundle = trust_bundle(tmp_path, ours.certificate)
    assert roots(bundle) >= roots(certifi.where()) | roots(users.certificate) | roots(ours.certificate)
    assert b"PRIVATE" not in bundle.read_bytes()


@pytest.mark.parametrize("file", ["key_file", "certificate"])
def test_a_damaged_ca_is_reported_with_its_remedy(tmp_path, file):
    getattr(authority_for(["a.example"], tmp_path), file).write_bytes(b"")
    with pytest.raises(OSError, match="bili doctor --fix"):
        authority_for(["a.example"], tmp_path)


@pytest.mark.parametrize(
    "host",
    [
        "api.together.ai",
        "ollama.com",
        "token-plan-cn.xiaomimimo.com",
        "token-plan.cn-beijing.maas.aliyuncs.com",
        "aiplatform.eu.rep.googleapis.com",
        "gateway.ai.cloudflare.com",
    ],
)
def test_a_providers_host_is_decrypted_with_no_setting(host):
    assert covers(model_hosts(Config()), host)
