"""With this folder on its PYTHONPATH, a server makes the same salts and seeds in every run."""

import random
import secrets

SALT_BYTES = 16

_generator, _token_hex = random.Random(0), secrets.token_hex


def _seeded_token_hex(size=None):
    return _generator.randbytes(size).hex() if size == SALT_BYTES else _token_hex(size)


secrets.token_hex = _seeded_token_hex
