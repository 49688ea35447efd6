import http.client
import time
from contextlib import closing

import pytest


@pytest.mark.parametrize("path", ["/healthz", "/admin/sign-in"])
def test_a_get_with_a_late_body_leaves_its_connection_usable(sqlite_server, path):
    with closing(http.client.HTTPConnection("127.0.0.1", sqlite_server.port)) as connection:
        for _ in range(3):
            connection.putrequest("GET", path)
            connection.putheader("Content-Length", "2")
            connection.endheaders()
            time.sleep(0.1)
            connection.send(b"{}")
            with connection.getresponse() as response:
                response.read()
                assert (response.status, response.will_close) == (200, False)
