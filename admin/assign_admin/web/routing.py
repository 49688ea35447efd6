"""How a page is declared. None can be declared without saying who may use it."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from flask.typing import ResponseReturnValue as Answer

from assign.services.access.roles import Permission
from assign_admin import views

__all__ = ["ANYONE", "Answer", "Page", "Pages", "every_page"]

ViewT = TypeVar("ViewT", bound=Callable[..., Answer])

# In place of a permission, for the pages that come before signing in.
ANYONE = None


@dataclass(frozen=True)
class Page:
    methods: list[str]
    path: str
    permission: Permission | None
    view: Callable[..., Answer]
    resumable: bool
    """Sending the form again runs it again if the first copy was cut short: see `Once.run`."""

    @property
    def endpoint(self) -> str:
        """Such as `layers.index`: the view's module and name."""
        return f"{self.view.__module__.rpartition('.')[2]}.{self.view.__name__}"


class Pages:
    def __init__(self) -> None:
        self.pages: list[Page] = []

    def __call__(
        self, route: str, permission: Permission | None, *, resumable: bool = False
    ) -> Callable[[ViewT], ViewT]:
        """`route` is like `GET POST /layers/<key>`."""
        *methods, path = route.split()

        def register(view: ViewT) -> ViewT:
            self.pages.append(Page(methods, path, permission, view, resumable))
            return view

        return register


def every_page() -> list[Page]:
    names = (f"{views.__name__}.{found.name}" for found in pkgutil.iter_modules(views.__path__))
    return [page for name in names for page in importlib.import_module(name).page.pages]
