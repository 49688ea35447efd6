"""Every connection here is to a listener on loopback. Other addresses are only classified."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from assign.services.alerts import webhook_http
from assign.services.alerts.webhook_http import is_allowed, post
from tests.support.receivers import LOOPBACK, Receiver

LISTED = [ip_network(LOOPBACK)]
NOT_PUBLIC = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.169.254 172.16.0.1 192.168.1.1 192.0.0.192
    168.63.129.16 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
    fc00::1 fe80::1 fec0::1 ff0e::1
"""


def test_only_public_and_listed_addresses_are_allowed():
    assert [text for text in NOT_PUBLIC.split() if is_allowed(ip_address(text), LISTED)] == []
    for text in ("1.2.3.4", "2a00::1", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4"):
        assert is_allowed(ip_address(text), [])
    for text in ("10.1.2.3", "::ffff:10.1.2.3"):
        assert is_allowed(ip_address(text), [ip_network("10.1.0.0/16")])
        assert not is_allowed(ip_address(text), [ip_network("10.2.0.0/16")])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_loopback_is_not_reached_under_any_name_unless_listed(receiver, host):
    url = receiver.url.replace("127.0.0.1", host)
    assert "ASSIGN_WEBHOOK_NETWORKS" in post(url, b"{}", {}, []).problem
    assert receiver.received == []
    if not host.startswith("["):  # A machine may have no IPv6.
        assert post(f"{url}?a=1", b"{}", {}, LISTED) == (200, None, 0)
        assert receiver.received[0].path == "/hooks/private-path?a=1"


def test_no_redirect_is_followed_and_no_proxy_is_used(receiver, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{receiver.port}")
    monkeypatch.setenv("no_proxy", "")
    for status in (302, 307):
        with Receiver(status, {"Location": receiver.url}) as redirecting:
            assert "not followed" in post(redirecting.url, b"{}", {}, LISTED).problem
    assert receiver.received == []


@pytest.mark.parametrize("answer", ["hang", "drip"])
def test_a_receiver_that_never_finishes_is_cut_off(answer, monkeypatch):
    monkeypatch.setattr(webhook_http, "TIMEOUT_SECONDS", 0.2)
    with Receiver(answer) as slow:
        assert post(slow.url, b"{}", {}, LISTED).problem == "no answer within 0.2 seconds"


def test_a_problem_has_slacks_word_but_never_the_path():
    with Receiver(429, {"Retry-After": "40"}, b"rate_limited") as slack:
        expected = 429, "the receiver answered 429 (rate_limited)", 40
        assert post(slack.url, b"{}", {}, LISTED) == expected
        slack.answer, slack.body = 404, b"no /hooks/private-path"
        assert post(slack.url, b"{}", {}, LISTED).problem == "the receiver answered 404"


def test_https_needs_a_trusted_certificate_for_the_name(tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=receiver")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "receiver.pem"
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    file.write_bytes(certificate.public_bytes(pem) + key.private_bytes(pem, *plain))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(file)
    with Receiver(tls=serving) as secure:
        by_name = secure.url.replace("127.0.0.1", "localhost")
        assert "certificate" in post(by_name, b"{}", {}, LISTED).problem
        monkeypatch.setattr(webhook_http, "_tls", lambda: ssl.create_default_context(cafile=file))
        assert "mismatch" in post(secure.url, b"{}", {}, LISTED).problem
        assert post(by_name, b"{}", {}, LISTED).problem is None
        assert len(secure.received) == 1
