"""The files that no output may replace: the sources of the open project, and anything that has labels."""

from collections.abc import Iterable
from pathlib import Path

from scanmend.app.io.image_sets.layout import IMAGE_SUBDIRECTORIES
from scanmend.app.io.items import IMAGE_SET_KEY
from scanmend.app.project.label_store import LabelStore, find_roots_above


class ProtectedFiles:
    """Contains `source_paths`, and each file with labels in a store at or above its directory."""

    def __init__(self, source_paths: Iterable[Path] = ()) -> None:
        self._source_paths = frozenset(path.resolve() for path in source_paths)

    def __contains__(self, path: object) -> bool:
        if not isinstance(path, Path):
            return False
        path = path.resolve()
        is_photo = path.parent.name in IMAGE_SUBDIRECTORIES
        return (
            path in self._source_paths
            or _has_labels(path)
            or (is_photo and _has_labels(path.parents[1] / IMAGE_SET_KEY))
        )


def _has_labels(item_key: Path) -> bool:
    stores = map(LabelStore.from_directory, find_roots_above(item_key.parent))
    return any(store.has_record(store.get_relative_name(item_key)) for store in stores)
