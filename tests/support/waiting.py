import time


def eventually(check, seconds=20):
    """Returns the first true result of `check`. The limit catches a hang, and tests no speed."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.02)
    return result
