from assign.api.endpoints import Call, Router
from assign.services.access import tokens
from assign.services.access.roles import Permission
from assign.services.access.tokens import IssuedToken, NewToken, Token
from assign.services.fields import Model, Prose

route = Router("Tokens")


class TokenList(Model):
    tokens: list[Token]


class Revocation(Model):
    reason: Prose = ""
    """Why, for the history."""


@route("GET /v1/tokens", Permission.ADMINISTER)
def list_tokens(call: Call) -> TokenList:
    """Every token, without its secret."""
    return TokenList(tokens=tokens.list_tokens(call.database))


@route("POST /v1/tokens", Permission.ADMINISTER, status=201)
def create_token(call: Call, body: NewToken) -> IssuedToken:
    """Create a token.

    Its secret appears only in this answer, which a retry with the same key gets too.
    """
    return tokens.create_token(call.database, call.actor, body)


@route("DELETE /v1/tokens/{token_id}", Permission.ADMINISTER)
def revoke_token(call: Call, token_id: str, query: Revocation) -> Token:
    """Revoke a token, by its id or its name."""
    return tokens.revoke_token(call.database, call.actor, token_id, query.reason)
