"""Whether two actors must be taken for one person.

A person who made a token has seen its secret. Tokens that share a name are one actor. A token that
belongs to no person, such as the first admin's, makes everyone's tokens, and so ties none together.
"""

from assign.store.access import accounts
from assign.store.config import history
from assign.store.database import Connection


def acts_for(connection: Connection, actor: str, author: str) -> bool:
    """It is the author, or another credential of the same person."""
    makers = history.creations(connection, "token")

    def behind(start: str) -> set[str]:
        found = {start}
        while more := {maker for name, maker, _ in makers if f"token:{name}" in found} - found:
            found |= more
        return found

    people = {account["email"] for account in accounts.every(connection)}
    return actor == author or bool(behind(actor) & behind(author) & people)
