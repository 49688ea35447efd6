"""A pipe that stays open."""

import os

from assign.files.options import ReadOptions
from assign.files.read.streams import open_stream


def test_a_burst_is_read_at_once_though_the_pipe_then_falls_idle():
    burst, (reading, writing) = b'{"user_id": "user-1"}\n' * 2_000, os.pipe()
    with open(reading, "rb"), open(writing, "wb", buffering=0) as pipe:
        pipe.write(burst)
        with open_stream(f"/dev/fd/{reading}", ReadOptions(wait=0.01)) as stream:
            assert len(stream.read_lines(1 << 20)) == len(burst)
