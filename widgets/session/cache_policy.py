"""Decides which documents stay in memory."""

from collections.abc import Mapping, Sequence
from math import prod

from scanmend.app.io.items import Item
from scanmend.widgets.session.documents import CloudDocument, Document

_MAX_CACHED_DOCUMENTS = 3
_MAX_CACHED_POINT_COUNT = 12_000_000
"""A larger document is in memory only while it is current, and no other is prefetched meanwhile."""


def is_large(document: Document) -> bool:
    """Return whether `document` is too large to share the memory with others."""
    return isinstance(document, CloudDocument) and prod(document.labels.shape) > _MAX_CACHED_POINT_COUNT


def select_evicted_items(
    documents: Mapping[Item, Document], current_item: Item | None, adjacent_items: Sequence[Item]
) -> list[Item]:
    """Return the items to remove from `documents`, which are oldest first. `adjacent_items` are removed last."""
    eviction_order = sorted((item for item in documents if item != current_item), key=adjacent_items.__contains__)
    return [
        item
        for position, item in enumerate(reversed(eviction_order), 1)
        if position >= _MAX_CACHED_DOCUMENTS or is_large(documents[item])
    ]
