"""What can be set on a review."""

from typing import Annotated

from pydantic import Field

from assign.services.fields import Count, Flag, Label, Line, Model, Prose

# Each has a digit key in the workbench.
MAX_VERDICTS = 9
MAX_REVIEWERS = 10


class ReviewSettings(Model):
    title: Line = ""
    instructions: Prose = ""
    verdicts: list[Label] = Field(
        default_factory=lambda: ["OK", "Problem"], min_length=2, max_length=MAX_VERDICTS
    )
    reviewers_per_item: Annotated[int, Field(strict=True, ge=1, le=MAX_REVIEWERS)] = 1
    """An item is an event or, in a draw of a `users` sampler, a user."""
    blind: Flag = True
    """Hides groups and other reviewers' verdicts until the draw is closed."""
    show_ids: Flag = False
    """Shows event and user ids in a blind review. A user's id is enough to look up their group."""


class ReviewChange(ReviewSettings):
    """A field that is left out keeps its value."""

    revision: Count
    """The revision that the change was made from."""
