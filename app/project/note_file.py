"""The append-only JSON files of an item's notes. docs/formats.md gives the layout.

Each change is a new file that is never modified, so the union of two copies of a directory is their merge.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scanmend.app.core.authors import get_author, get_timestamp
from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.notes import SPLITS, Comment, Notes
from scanmend.app.project.settings import read_versioned_json
from scanmend.app.project.stored_keys import check_keys
from scanmend.app.utils.atomic_write import write_json

VERSION = 1
NOTE_SUFFIX = ".note.json"
TAG_KIND, COMMENT_KIND, RESOLUTION_KIND, SPLIT_KIND = BUILT_IN_KINDS = "tag", "comment", "resolved", "split"

NoteKey = tuple[str, str]
"""The kind of a note, and its key within that kind."""


@dataclass(frozen=True)
class NoteEntry:
    """One assignment to a note. A `value` of None deletes the note."""

    file_id: str
    author: str
    time: str
    key: NoteKey
    value: Any
    replaced_ids: Sequence[str]
    """The `file_id` of each entry for `key` that was current when this one was written."""


def write_note_file(directory: Path, values: Mapping[NoteKey, Any], existing: Iterable[NoteEntry]) -> None:
    """Add a file to `directory` that assigns `values`, and thereby replaces the `existing` entries with their keys."""
    heads = _find_heads(existing)
    entries = [
        {"kind": key[0], "key": key[1], "value": value, "replaces": [head.file_id for head in heads.get(key, [])]}
        for key, value in values.items()
        if [head.value for head in heads.get(key, [])] not in ([value], [] if value is None else [value])
    ]
    if entries:
        content = {"version": VERSION, "author": get_author(), "time": get_timestamp(), "entries": entries}
        write_json(directory / f"{uuid.uuid4().hex[:16]}{NOTE_SUFFIX}", content)


def read_note_file(path: Path) -> dict[str, Any]:
    """Return the validated JSON of the note file `path`."""
    with wrap_read_errors(path):
        _, stored = read_versioned_json(path, VERSION)
        check_keys(stored, {"author", "time", "entries"})
        _check_strings(stored["author"], stored["time"])
        for entry in stored["entries"]:
            check_keys(entry, {"kind", "key", "value", "replaces"})
            _check_strings(entry["kind"], entry["key"], *entry["replaces"])
            _check_value(entry["kind"], entry["value"])
        return stored


def decode_note_entries(file_name: str, stored: Mapping[str, Any]) -> list[NoteEntry]:
    """Return the entries in the `stored` JSON of the note file `file_name`."""
    origin = file_name.removesuffix(NOTE_SUFFIX), stored["author"], stored["time"]
    return [
        NoteEntry(*origin, (entry["kind"], entry["key"]), entry["value"], entry["replaces"])
        for entry in stored["entries"]
    ]


def resolve_notes(entries: Iterable[NoteEntry]) -> Notes:
    """Return the notes that result from `entries`, in whichever order they are given."""
    current: dict[str, dict[str, NoteEntry]] = defaultdict(dict)
    for (kind, key), heads in _find_heads(entries).items():
        # Of concurrent entries, an assignment wins over a deletion, so that a merge loses nothing.
        if assignments := [head for head in heads if head.value is not None]:
            current[kind][key] = max(assignments, key=_rank_entry)
    resolvers = {key: entry.author for key, entry in current[RESOLUTION_KIND].items()}
    comments = [
        Comment(key, entry.author, entry.time, value["text"], value["layer"], value["index"], resolvers.get(key, ""))
        for key, entry in current[COMMENT_KIND].items()
        if (value := entry.value)
    ]
    return Notes(
        tags=tuple(sorted(current[TAG_KIND])),
        comments=tuple(sorted(comments, key=lambda comment: (comment.created_at, comment.id))),
        split=next((entry.value for entry in current[SPLIT_KIND].values()), None),
        records={
            kind: {key: entry.value for key, entry in sorted(table.items())}
            for kind, table in current.items()
            if kind not in BUILT_IN_KINDS
        },
    )


def _rank_entry(entry: NoteEntry) -> tuple[int, str, str]:
    return SPLITS.index(entry.value) if entry.key[0] == SPLIT_KIND else 0, entry.time, entry.file_id


def _find_heads(entries: Iterable[NoteEntry]) -> dict[NoteKey, list[NoteEntry]]:
    """Return the entries for each key that no other entry replaces."""
    entries = list(entries)
    replaced = {(entry.key, file_id) for entry in entries for file_id in entry.replaced_ids}
    heads = defaultdict(list)
    for entry in entries:
        if (entry.key, entry.file_id) not in replaced:
            heads[entry.key].append(entry)
    return dict(heads)


def _check_strings(*values: object) -> None:
    for value in values:
        if not isinstance(value, str):
            raise ValueError(f"{value!r} is not a string")


def _check_value(kind: str, value: Any) -> None:
    if value is not None and kind == SPLIT_KIND and value not in SPLITS:
        raise ValueError(f"the split {value!r} is unknown")
    if value is not None and kind == COMMENT_KIND:
        check_keys(value, {"text", "layer", "index"})
        _check_strings(value["text"], value["layer"])
        if value["index"] is not None and not (isinstance(value["index"], int) and value["index"] >= 0):
            raise ValueError(f"the comment index {value['index']!r} is not a non-negative integer")
