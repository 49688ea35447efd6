"""Doing a request once, however often and to whichever replica it is sent.

A receipt is written inside the work's first commit, so there is one exactly if the work was saved.
Of copies that race, one gets its receipt in, and the others roll back. The answer is added
afterwards, encrypted under the sender's own secret, of which the store has only a hash.
"""

import hmac
import secrets
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from assign.errors import AssignError, Conflict, Invalid, Unavailable
from assign.store import receipts
from assign.store.database import Connection, Database, before_commits
from assign.store.receipts import Receipt

RECEIPT_LIFE = timedelta(hours=24)
# After this long without its answer, the first copy is taken to have died.
ANSWER_WAIT_SECONDS = 5
_NONCE_BYTES = 12


class AlreadyDone(Conflict):
    code = "already_done"

    def __init__(self) -> None:
        super().__init__(
            "this was already sent and saved, so it was not done again; "
            "its first answer is no longer available"
        )


class _Overtaken(Exception):
    """Another copy has committed first."""


class Outcome(NamedTuple):
    answer: bytes
    first_done_at: datetime | None = None
    """None unless the answer is that of an earlier copy."""


class Once:
    """One request. `secret` is its sender's, and `key` tells it from their other requests."""

    def __init__(self, database: Database, secret: str, key: str, content: bytes) -> None:
        root = hmac.digest(secret.encode(), f"receipt {key}".encode(), "sha256")
        self._database = database
        self._id = hmac.digest(root, b"id", "sha256").hex()
        self._content_digest = hmac.digest(root, b"content " + content, "sha256").hex()
        self._cipher = AESGCM(hmac.digest(root, b"answer", "sha256"))
        self._has_receipt = False

    def run(self, work: Callable[[], bytes], *, resumable: bool = False) -> Outcome:
        """`resumable` work takes many commits, and running it again finishes what was cut short."""
        try:
            return self.earlier() or self._attempt(work)
        except AlreadyDone:
            if not resumable:
                raise
        return self._keep(work())

    def earlier(self) -> Outcome | None:
        """None if no copy has saved anything."""
        deadline = time.monotonic() + ANSWER_WAIT_SECONDS
        while receipt := self._receipt():
            if receipt.content_digest != self._content_digest:
                raise Invalid("this key was used for a different request", code="key_reused")
            if receipt.answer:
                nonce, sealed = receipt.answer[:_NONCE_BYTES], receipt.answer[_NONCE_BYTES:]
                answer = zlib.decompress(self._cipher.decrypt(nonce, sealed, None))
                return Outcome(answer, receipt.created_at)
            age = (datetime.now(UTC) - receipt.created_at).total_seconds()
            if age > ANSWER_WAIT_SECONDS or time.monotonic() > deadline:
                raise AlreadyDone
            time.sleep(0.05)
        return None

    def _attempt(self, work: Callable[[], bytes]) -> Outcome:
        # A copy that saves nothing may have been refused only because another had just saved.
        try:
            with before_commits(self._add_receipt):
                answer = work()
        except Unavailable:
            raise
        except (AssignError, _Overtaken):
            if not self._has_receipt and (outcome := self.earlier()):
                return outcome
            raise
        return self._keep(answer) if self._has_receipt else self.earlier() or Outcome(answer)

    def _add_receipt(self, connection: Connection) -> None:
        if not self._has_receipt:
            receipt = Receipt(self._id, self._content_digest, datetime.now(UTC))
            if not receipts.add(connection, receipt):
                raise _Overtaken
            self._has_receipt = True

    def _keep(self, answer: bytes) -> Outcome:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, zlib.compress(answer), None)
        # The work is saved, so its sender is told so whatever happens here.
        with suppress(Unavailable), self._database.write() as connection:
            receipts.set_answer(connection, self._id, sealed)
            receipts.remove_before(connection, datetime.now(UTC) - RECEIPT_LIFE)
        return Outcome(answer)

    def _receipt(self) -> Receipt | None:
        with self._database.read() as connection:
            return receipts.get(connection, self._id)
