"""The file or directory from which labels are imported."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.items import Item
from scanmend.app.io.path_matching import Matches, PathMatcher, Reference, Target
from scanmend.app.io.sidecars import get_frame_key

_MAX_LISTED_NOTES = 3


class LabelSource:
    """The files at `path`, for the scans in `items`. It collects notes on what was not imported."""

    def __init__(self, path: Path, items: Sequence[Item]) -> None:
        if not path.exists():
            raise ScanmendError(f"There is no file or directory {path}.")
        self.path, self.items = path, items
        self.directory = path if path.is_dir() else path.parent
        # YOLO's data.yaml stands for its whole directory.
        self.files = sorted(_list_visible_files(self.directory)) if path.is_dir() or path.suffix == ".yaml" else [path]
        self._notes: dict[str, dict[str, None]] = {}

    @cached_property
    def _scan_matcher(self) -> PathMatcher:
        targets = (
            Target(
                item.path,
                item.directory,
                (item.stem.rpartition("/")[2].lower(), item.path.name.lower(), get_frame_key(item.path)),
            )
            for item in self.items
        )
        return PathMatcher(targets, self.directory)

    def get_relative_path(self, path: Path) -> str:
        """Return `path` relative to the source's directory, with forward slashes."""
        return "/".join(path.parts[len(self.directory.parts) :])

    def match_references[Value](
        self, references: Iterable[Reference[Value]], matcher: PathMatcher | None = None
    ) -> Matches[Value]:
        """Pair `references` with the scans, or with the targets of `matcher`, and note each rejected pair."""
        matches = (matcher or self._scan_matcher).match_references(references)
        for message in matches.rejections:
            self.add_note("rejected pair", message)
        return matches

    def match_files(
        self, suffix: str, files: Iterable[Path] | None = None, matcher: PathMatcher | None = None
    ) -> Matches[Path]:
        """Pair those of `files` (by default all) whose names end in the lower-case `suffix`."""
        paths = (path for path in (self.files if files is None else files) if path.name.lower().endswith(suffix))
        names = ((self.get_relative_path(path), path) for path in paths)
        return self.match_references((Reference(name[: -len(suffix)], path, name) for name, path in names), matcher)

    def add_note(self, category: str, message: str) -> None:
        """Record `message`. `list_notes` limits the number of notes in each `category`."""
        self._notes.setdefault(category, {})[message] = None

    def list_notes(self) -> list[str]:
        """Return the first few notes of each category, and the count of the others."""
        notes: list[str] = []
        for messages in self._notes.values():
            notes += sorted(messages)[:_MAX_LISTED_NOTES]
            if len(messages) > _MAX_LISTED_NOTES:
                notes.append(f"The same applies to {len(messages) - _MAX_LISTED_NOTES} more.")
        return notes


def _list_visible_files(directory: Path) -> Iterable[Path]:
    for parent, directory_names, file_names in directory.walk():
        directory_names[:] = (name for name in directory_names if not name.startswith("."))
        yield from (parent / name for name in file_names if not name.startswith("."))
