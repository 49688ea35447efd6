"""Which requests have been done, with their encrypted answers."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Column, Connection, LargeBinary, Table, Text, select

from assign.store.schema import UtcTime, drop_old, metadata, upsert

receipts = Table(
    "receipts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("content_digest", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False, index=True),
    Column("answer", LargeBinary),
)

_add = upsert(lambda insert: insert(receipts).on_conflict_do_nothing().returning(receipts.c.id))


class Receipt(NamedTuple):
    id: str
    content_digest: str
    created_at: datetime
    answer: bytes | None = None


def add(connection: Connection, receipt: Receipt) -> bool:
    """False if its id is taken. It waits for the outcome of a transaction that is taking it."""
    return connection.execute(_add(connection), receipt._asdict()).first() is not None


def get(connection: Connection, id: str) -> Receipt | None:
    row = connection.execute(select(receipts).filter_by(id=id)).first()
    return Receipt(*row) if row else None


def set_answer(connection: Connection, id: str, answer: bytes) -> None:
    connection.execute(receipts.update().filter_by(id=id).values(answer=answer))


def remove_answers(connection: Connection) -> None:
    connection.execute(receipts.update().where(receipts.c.answer.is_not(None)).values(answer=None))


def remove_before(connection: Connection, time: datetime) -> None:
    drop_old(connection, receipts, receipts.c.created_at < time)
