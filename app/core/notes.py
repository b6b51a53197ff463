"""An item's data other than its layers: tags, comments, its pinned split and free-form records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
"""In order of precedence: if pins contradict each other, the later split applies."""


@dataclass(frozen=True)
class Comment:
    """A remark on an item. `text` and `author` are plain text."""

    id: str
    author: str
    created_at: str
    """UTC, in ISO 8601."""
    text: str
    layer: str = ""
    """The layer that the comment is about, or empty for the whole item."""
    index: int | None = None
    """The flat index of the pixel, point or voxel that the comment is pinned to."""
    resolved_by: str = ""
    """The author who resolved the comment, or empty while it is open."""

    @property
    def is_resolved(self) -> bool:
        """Whether the comment needs no further action."""
        return bool(self.resolved_by)


@dataclass(frozen=True)
class Notes:
    """The present notes of one item."""

    tags: tuple[str, ...] = ()
    """In alphabetical order."""
    comments: tuple[Comment, ...] = ()
    """Oldest first, resolved or not."""
    split: Split | None = None
    """The split that the item itself is pinned to. The pin extends to the item's scene."""
    records: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """JSON values by kind and key."""

    @property
    def open_comments(self) -> list[Comment]:
        """The comments that are not resolved."""
        return [comment for comment in self.comments if not comment.is_resolved]
