"""Failures that a user can act on.

The API, the admin UI and the command line show these as they are. Any other exception is a bug.
"""


class AssignError(Exception):
    """`code` is stable, for programs. `field` is the path of the input at fault, if one is."""

    code = "error"
    status = 400

    def __init__(self, message: str, *, field: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        if code:
            self.code = code

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class Malformed(AssignError):
    code = "malformed"


class Unauthenticated(AssignError):
    code = "unauthenticated"
    status = 401


class Forbidden(AssignError):
    code = "forbidden"
    status = 403


class NotFound(AssignError):
    code = "not_found"
    status = 404


class TooSlow(AssignError):
    code = "too_slow"
    status = 408


class Conflict(AssignError):
    code = "conflict"
    status = 409


class TooLarge(AssignError):
    code = "too_large"
    status = 413


class Invalid(AssignError):
    code = "invalid"
    status = 422


class TooMany(AssignError):
    code = "too_many"
    status = 429


class Unavailable(AssignError):
    """The same request may succeed later."""

    code = "unavailable"
    status = 503
