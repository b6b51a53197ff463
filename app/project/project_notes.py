"""The tags, comments, pinned splits and records of a project's items. Writing them needs no item lock."""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.notes import SPLITS, Comment, Notes, Split
from scanmend.app.io.items import Item
from scanmend.app.project.note_file import (
    BUILT_IN_KINDS,
    COMMENT_KIND,
    RESOLUTION_KIND,
    SPLIT_KIND,
    TAG_KIND,
    NoteKey,
    resolve_notes,
)
from scanmend.app.project.project_workcells import ProjectWorkcells


class ProjectNotes(ProjectWorkcells):
    """Reads and writes `Notes`. Each change is on disk when its method returns."""

    def read_notes(self, item: Item) -> Notes:
        """Return the notes of `item`, without reading pixels."""
        record = self._storage.index.find_record(item)
        return resolve_notes(record.list_note_entries()) if record and record.note_names else Notes()

    def add_tags(self, item: Item, *tags: str) -> None:
        """Add `tags` to `item`. Surrounding white space is removed."""
        if not all(tag.strip() for tag in tags):
            raise ScanmendError(f"A tag cannot be empty, but the tags are {list(tags)}.")
        self._write_notes(item, {(TAG_KIND, tag.strip()): True for tag in tags})

    def remove_tags(self, item: Item, *tags: str) -> None:
        """Remove those of `tags` that `item` has."""
        self._write_notes(item, {(TAG_KIND, tag.strip()): None for tag in tags})

    def add_comment(self, item: Item, text: str, *, layer: str = "", index: int | None = None) -> Comment:
        """Add and return a comment on `layer`, pinned to the flat pixel, point or voxel `index`."""
        if not text.strip():
            raise ScanmendError("The text of a comment cannot be empty.")
        if index is not None and index < 0:
            raise ScanmendError(f"The index of a comment cannot be negative, but it is {index}.")
        comment_id = uuid.uuid4().hex[:16]
        value = {"text": text, "layer": layer, "index": None if index is None else int(index)}
        self._write_notes(item, {(COMMENT_KIND, comment_id): value})
        return self._get_comment(item, comment_id)

    def resolve_comment(self, item: Item, comment_id: str, *, is_resolved: bool = True) -> None:
        """Mark the comment `comment_id` as resolved, or reopen it if `is_resolved` is false."""
        self._get_comment(item, comment_id)
        self._write_notes(item, {(RESOLUTION_KIND, comment_id): is_resolved or None})

    def delete_comment(self, item: Item, comment_id: str) -> None:
        """Remove the comment `comment_id` from the notes of `item`."""
        self._write_notes(item, {(COMMENT_KIND, comment_id): None})

    def pin_split(self, items: Iterable[Item], split: Split | None) -> None:
        """Pin `items`, and thereby their scenes, to `split`. None removes their pins."""
        if split is not None and split not in SPLITS:
            raise ScanmendError(f"There is no split {split!r}. Choose from {', '.join(SPLITS)}.")
        for item in items:
            self._write_notes(item, {(SPLIT_KIND, ""): split})

    def set_record(self, item: Item, kind: str, key: str, value: Any) -> None:
        """Store the JSON-serialisable `value` as `Notes.records[kind][key]`. None deletes the record.

        If two copies of the project assign the same `key` independently, their merge has the later value.
        """
        if kind in BUILT_IN_KINDS:
            raise ValueError(f"The record kind {kind!r} is reserved.")
        self._write_notes(item, {(kind, key): json.loads(json.dumps(value))})

    def _get_comment(self, item: Item, comment_id: str) -> Comment:
        for comment in self.read_notes(item).comments:
            if comment.id == comment_id:
                return comment
        raise ScanmendError(f"{item.name} has no comment with the id {comment_id!r}.", path=item.path)

    def _write_notes(self, item: Item, values: Mapping[NoteKey, Any]) -> None:
        self._follow_renames()
        self._storage.write_notes(self._storage.rebase_item(item), values)
