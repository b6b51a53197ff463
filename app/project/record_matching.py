"""Find an item's record by content, so that labels follow a rename, a move or a swap of names.

A record retains the name that it was first saved under, and its identity names its source. It is matched with

1. the item that it names, if that is unchanged;
2. or else another item with the same content, or an image set with most of the same images. A copy does not qualify
   while the named item exists;
3. or else the item that it names, whose labels are then outdated.

Otherwise the record is orphaned: it is listed, and retained until its source returns.
"""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.io.items import IMAGE_SET_KEY, Item
from scanmend.app.project.item_discovery import list_items
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.label_store import LabelStore
from scanmend.app.utils.parallel import try_read

if TYPE_CHECKING:
    from scanmend.app.project.label_index import LabelIndex

_BACKUP_WORD = re.compile(r"(?<![a-z])(backups?|bak|copy|copies)(?![a-z])", re.IGNORECASE)


class RecordMatching:
    """A snapshot of all records. Other items are hashed only if some source is missing or has changed."""

    def __init__(self, index: LabelIndex) -> None:
        self._index = index
        self.unchanged: dict[Path, LabelRecord] = {}
        self.displaced: list[LabelRecord] = []
        """The records whose source is missing or has changed."""
        self.shadowed: list[LabelRecord] = []
        """The records whose item has another record in a nearer store."""
        self.keys: dict[LabelStore, set[str]] = defaultdict(set)
        self.displaced_keys: dict[LabelStore, set[str]] = defaultdict(set)
        for record in index.iterate_records():
            self.keys[record.store].add(record.key)
            if not index.has_unchanged_source(record):
                self.displaced.append(record)
                self.displaced_keys[record.store].add(record.key)
            elif self.unchanged.setdefault(record.source, record) is not record:
                self.shadowed.append(record)
        contents = [record.fingerprint for record in self.displaced if record.fingerprint]
        self._displaced_sources = {record.source for record in self.displaced}
        self._displaced_sizes = {content.size for content in contents}
        self._displaced_hashes = {digest for content in contents for digest in _list_hashes(content)}

    def get_record(self, source: Path) -> LabelRecord | None:
        return self.unchanged.get(source) or (self.matches[source][1] if source in self.matches else None)

    def find_displaced_record(self, item: Item) -> LabelRecord | None:
        source = self._index.resolve_source(item)
        if not self.displaced or (source not in self._displaced_sources and self._get_candidate_content(item) is None):
            return None
        return self.matches[source][1] if source in self.matches else None

    @cached_property
    def matches(self) -> dict[Path, tuple[Item, LabelRecord]]:
        """The displaced records that match an item, by the source of that item."""
        if not self.displaced:
            return {}
        items = self._unlabelled_items
        # Hashing is slow, so the items that show evidence of a rename are tried first.
        names = {record.source.name for record in self.displaced}
        earliest_save = min(record.saved_ns for record in self.displaced)
        likely_items = {
            source: item
            for source, item in items.items()
            if source.name in names or _get_change_time(source) >= earliest_save
        }
        matches: dict[Path, tuple[Item, LabelRecord]] = {}
        unmatched = self._match_by_content(self.displaced, likely_items, matches)
        if unmatched:
            unmatched = self._match_by_content(unmatched, items, matches)
        for record in unmatched:
            if record.source in items and record.source not in matches:
                matches[record.source] = items[record.source], record
        return matches

    @cached_property
    def _unlabelled_items(self) -> dict[Path, Item]:
        """The items that have no record in `unchanged`, by source."""
        roots = {record.store.root for record in self.displaced} | {self._index.stores.default_root}
        outermost_roots = [root for root in roots if not roots.intersection(root.parents) and root.is_dir()]
        listed = [item for root in outermost_roots for items in list_items(root, [root]) for item in items]
        items = {self._index.resolve_source(item): item for item in (*listed, *self._index.get_opened_items())}
        return {source: item for source, item in items.items() if source not in self.unchanged}

    def _match_by_content(
        self, records: list[LabelRecord], items: dict[Path, Item], matches: dict[Path, tuple[Item, LabelRecord]]
    ) -> list[LabelRecord]:
        """Add to `matches`, and return the `records` that remain unmatched."""
        sources_by_hash: dict[str, list[Path]] = defaultdict(list)
        contents = {}
        for source, item in items.items():
            if source not in matches and (content := self._get_candidate_content(item)):
                contents[source] = content
                for digest in _list_hashes(content):
                    sources_by_hash[digest].append(source)
        unmatched = []
        for record in records:
            digests = _list_hashes(record.fingerprint) if record.fingerprint else ()
            sources = {source for digest in digests for source in sources_by_hash[digest] if source not in matches}
            candidates = {
                source: contents[source]
                for source in sorted(sources)
                if items[source].is_image_set == record.is_image_set
                and not self._is_copy(record, source, contents[source])
            }
            if target := _select_rename_target(record, candidates):
                matches[target] = items[target], record
            else:
                unmatched.append(record)
        return unmatched

    def _is_copy(self, record: LabelRecord, source: Path, content: Fingerprint) -> bool:
        """Return whether `source`, which has `content`, is a copy of a labelled item that was edited afterwards.

        The alternative is that the item was renamed to `source`, and that another file now has its name.
        """
        named_item = self._unlabelled_items.get(record.source)
        if named_item is None or source == record.source or _shares_inode(record, content):
            return False
        named_content = try_read(self._index.get_fingerprint, named_item)
        if named_content is None or named_content.hash in self._displaced_hashes:
            return False  # the names were swapped
        if _shares_inode(record, named_content):
            return True
        # No inode matches if the project was copied, the item was replaced atomically, or the label format is 1 or 2.
        old_count, new_count = (
            len(_BACKUP_WORD.findall(record.store.get_relative_name(path))) for path in (record.source, source)
        )
        return new_count > old_count or _get_change_time(source) < record.saved_ns

    def _get_candidate_content(self, item: Item) -> Fingerprint | None:
        """Return the content of `item` if a displaced record was saved for it or for one of its images."""
        try:
            if not item.is_image_set and not self._displaced_sizes & {None, item.path.stat().st_size}:
                return None
            content = self._index.get_fingerprint(item)
        except OSError, ScanmendError:
            return None
        return content if self._displaced_hashes.intersection(_list_hashes(content)) else None


def _select_rename_target(record: LabelRecord, candidates: dict[Path, Fingerprint]) -> Path | None:
    """Return the candidate source that `record` was most likely saved for."""
    ranks = {}
    for source, content in candidates.items():
        overlap = _compute_overlap(record.fingerprint or Fingerprint(), content)
        are_whole_sets = source.name == record.source.name == IMAGE_SET_KEY
        if overlap == 1 or (are_whole_sets and (overlap > 0.5 or source == record.source)):
            ranks[source] = (
                overlap,
                source == record.source,
                _shares_inode(record, content),
                _get_change_time(source) >= record.saved_ns,
                source.name == record.source.name,
            )
    best = max(ranks, key=ranks.__getitem__, default=None)
    # If several copies all predate the labels, none of them is the renamed file.
    return None if best is None or (len(ranks) > 1 and not any(ranks[best][1:])) else best


def _list_hashes(content: Fingerprint) -> set[str]:
    return {content.hash, *content.image_hashes.values()}


def _shares_inode(record: LabelRecord, content: Fingerprint) -> bool:
    return record.fingerprint is not None and not set(record.fingerprint.inodes).isdisjoint(content.inodes)


def _compute_overlap(first: Fingerprint, second: Fingerprint) -> float:
    """Return the fraction of the larger content that is in both."""
    if first.is_equivalent(second):
        return 1
    common_hashes = {*first.image_hashes.values()} & {*second.image_hashes.values()}
    return len(common_hashes) / max(len(first.image_hashes), len(second.image_hashes), 1)


def _get_change_time(source: Path) -> int:
    """Return the ctime of a scan, or of an image set's directory, in nanoseconds. A rename updates it."""
    path = source if source.suffix else source.parent
    return path.stat().st_ctime_ns if path.exists() else 0
