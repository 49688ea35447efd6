"""Browser tokens, and a site on an origin of its own."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.servers import answer

SHOP = "https://shop.example.com"


def issue(server, *origins, name="storefront"):
    body = {"name": name, "role": "browser", "origins": list(origins)}
    return answer(server.admin.post("/v1/tokens", json=body), 201)


def page_client(server, origin=SHOP):
    """Sends what a page of that origin would, with a new token. Close it."""
    headers = {"Authorization": f"Bearer {issue(server, origin)['token']}", "Origin": origin}
    return httpx.Client(base_url=server.url, headers=headers, timeout=30, verify=False)


class Site:
    """Serves `files` by path. Any other path is an empty page."""

    def __init__(self):
        files = self.files = {}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                kind = "javascript" if self.path.endswith(".js") else "html"
                self.send_response(200)
                self.send_header("content-type", f"text/{kind}; charset=utf-8")
                self.end_headers()
                self.wfile.write(files.get(self.path, "<title>Empty</title>").encode())

            def log_message(self, *arguments):
                pass

        self._listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()
