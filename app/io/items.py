"""An item is the file of a scan, or the directory of an image set."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scanmend.app.core.layer_types import ItemKind
from scanmend.app.io.image_sets.layout import find_photos

IMAGE_SET_KEY = "pictures"
"""The labels of an image set are stored as those of a file of this name in its directory."""


@dataclass(frozen=True)
class Item:
    """The location of a scan or image set in a project."""

    name: str
    """The path relative to `directory`, with forward slashes."""
    stem: str
    """The prefix of the names of the item's output files."""
    directory: Path
    is_image_set: bool = False
    selected_paths: tuple[Path, ...] = ()
    """The images of an image set, if only a subset of them was opened."""

    @property
    def kind(self) -> ItemKind:
        """Whether the item is a scan or an image set."""
        return ItemKind.IMAGE_SET if self.is_image_set else ItemKind.SCAN

    @property
    def path(self) -> Path:
        """The file of a scan, or the directory of an image set."""
        return self.directory / self.name

    @property
    def key(self) -> Path:
        """The path that the item's label file is named after."""
        if not self.is_image_set:
            return self.path
        if not self.selected_paths:
            return self.path / IMAGE_SET_KEY
        checksum = zlib.crc32(b"/".join(os.fsencode(path.name) for path in self.selected_paths))
        return self.path / f"{IMAGE_SET_KEY}-{checksum:08x}"

    @property
    def files(self) -> Sequence[Path]:
        """The files that the item's fingerprint covers."""
        return self.selected_paths or find_photos(self.path) if self.is_image_set else [self.path]


def get_item_noun(items: Sequence[Item]) -> str:
    """Return the singular noun for `items` in a message: "scan", "image set", or "item" for a mixture."""
    kinds = {item.kind for item in items}
    return "item" if len(kinds) > 1 else str(next(iter(kinds), ItemKind.SCAN))
