"""Whether two actors must be taken for one person.

Whoever made a token has seen its secret. Tokens that share a name are one actor.
"""

from assign.store.access import accounts
from assign.store.config import history
from assign.store.database import Connection


def acts_for(connection: Connection, actor: str, author: str) -> bool:
    """It is the author, a token that they made, or another credential of the same person."""
    makers = history.creations(connection, "token")

    def behind(start: str) -> set[str]:
        found = {start}
        while more := {maker for name, maker, _ in makers if f"token:{name}" in found} - found:
            found |= more
        return found

    people = {account["email"] for account in accounts.every(connection)}
    return author in behind(actor) or bool(behind(actor) & behind(author) & people)
