"""Find an item by the name that a caller gives."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.items import Item


class ItemNotFoundError(ScanmendError, KeyError):
    """No item, or more than one, has the requested name."""


class ItemLookup:
    """An index of `scans` and `image_sets`, which are in `directory`, by name and by stem."""

    def __init__(self, directory: Path, scans: Sequence[Item], image_sets: Sequence[Item]) -> None:
        self.scans = scans
        items = [*scans, *image_sets]
        self._directory = directory
        self._items_by_name = {item.name: item for item in items}
        self._items_by_stem = defaultdict[str, list[Item]](list)
        for item in items:
            self._items_by_stem[item.stem].append(item)

    def get_item(self, name: str | os.PathLike[str]) -> Item:
        """Return the item with the relative or absolute path `name`, or else the only one with that stem."""
        path = self._directory / name
        relative_name = (path.relative_to(self._directory) if path.is_relative_to(self._directory) else path).as_posix()
        if relative_name in self._items_by_name:
            return self._items_by_name[relative_name]
        if len(matches := self._items_by_stem.get(relative_name, [])) == 1:
            return matches[0]
        examples = ", ".join(item.name for item in (matches or self.scans)[:3])
        raise ItemNotFoundError(
            f"No single item of {self._directory} is named {str(name)!r}. Names are like {examples}."
        )
