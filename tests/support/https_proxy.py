"""A proxy that ends TLS on loopback and takes its upstreams in turn, as a load balancer does."""

import http.client
import ssl
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificate(file):
    """One PEM file with a key and its self-signed certificate: to serve with, and to trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), timedelta(days=1)
    hosts = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    file.write_bytes(private + certificate.public_bytes(pem))
    return file


class HttpsProxy:
    """Add loopback ports to `upstreams`; one that refuses is passed over.

    `access_log` has what such a log usually keeps: each request's line and referrer.
    """

    def __init__(self, certificate, host="127.0.0.1"):
        self.upstreams, self.access_log = [], []
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                proxy.access_log.append(f"{self.requestline} {self.headers['referer']}")
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, headers, body = proxy._forward(self.command, self.path, self.headers, body)
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("connection", "transfer-encoding"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self._listener = listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        listener.handle_error = lambda *request: None  # Browsers drop spare connections.
        listener.socket = context.wrap_socket(
            listener.socket, server_side=True, do_handshake_on_connect=False
        )
        self.url = f"https://{host}:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()

    def _forward(self, method, path, headers, body):
        headers = dict(headers) | {"X-Forwarded-Proto": "https", "X-Forwarded-For": "127.0.0.1"}
        turn = len(self.access_log) % len(self.upstreams)
        for port in self.upstreams[turn:] + self.upstreams[:turn]:
            upstream = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            with closing(upstream), suppress(ConnectionRefusedError):
                upstream.request(method, path, body, headers)
                reply = upstream.getresponse()
                return reply.status, reply.getheaders(), reply.read()
        return 502, [], b""
