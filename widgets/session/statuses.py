"""The label metadata and the notes of every item in the project, with an index for filtering them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import partial

from PySide6.QtCore import QObject, Signal

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.notes import Notes
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.project.project_conflicts import Conflict
from scanmend.app.review.item_index import NO_LABELS, Facet, ItemIndex, Term
from scanmend.widgets.session.documents import Document
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace

OUTDATED = "outdated"
NOTES_SCOPE = "/notes"
"""The index scope of an item's notes. Each layer has the scope of its name."""
_BATCH_SIZE = 200


class Flag(StrEnum):
    """The values of `Facet.FLAG`."""

    OPEN_COMMENTS = "open comments"
    CONFLICT = "merge conflict"
    LABEL_ERROR = "likely label error"


@dataclass(frozen=True)
class ItemState:
    """What is known of an item without its pixels."""

    metadata: dict[str, LayerMetadata] = field(default_factory=dict)
    outdated_layers: Sequence[str] = ()
    notes: Notes = field(default_factory=Notes)
    conflicts: Sequence[Conflict] = ()

    def get_status(self, layer: str) -> str:
        """Return the review status of `layer`, or `NO_LABELS` or `OUTDATED`."""
        if layer not in self.metadata:
            return NO_LABELS
        return OUTDATED if layer in self.outdated_layers else self.metadata[layer].status

    def apply_document(self, document: Document) -> ItemState:
        """Return a copy that has the layers of `document`."""
        return replace(self, metadata=dict(document.labels.metadata), outdated_layers=document.labels.outdated_layers)

    def generate_layer_terms(self, layer: str) -> Iterator[Term]:
        """Yield the index terms of `layer`, if the item has it."""
        if metadata := self.metadata.get(layer):
            yield Facet.STATUS, self.get_status(layer)
            yield from ((Facet.CLASS, name) for name in set(metadata.classes.values()))
            if metadata.author:
                yield Facet.AUTHOR, metadata.author

    def generate_note_terms(self) -> Iterator[Term]:
        """Yield the index terms that apply to every layer."""
        yield from ((Facet.TAG, tag) for tag in self.notes.tags)
        if self.notes.split:
            yield Facet.SPLIT, self.notes.split
        if self.notes.open_comments:
            yield Facet.FLAG, Flag.OPEN_COMMENTS
        if self.conflicts:
            yield Facet.FLAG, Flag.CONFLICT


_EMPTY_STATE = ItemState()


def _read_states(project: Project, items: Sequence[Item]) -> dict[Item, ItemState]:
    states = {}
    for item in items:
        with suppress(ScanmendError):  # it is reported when the item is shown
            states[item] = ItemState(project.read_stored_metadata(item), project.list_outdated_layers(item))
            states[item] = replace(states[item], notes=project.read_notes(item), conflicts=project.list_conflicts(item))
    return states


def parse_timestamp(timestamp: str) -> datetime | None:
    """Return the ISO 8601 `timestamp` of a stored file in local time, or None if it is empty or invalid."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(timestamp).astimezone()
    return None


def format_signature(author: str, timestamp: str) -> str:
    """Return `author` and the local time of `timestamp`. Either may be empty."""
    time = parse_timestamp(timestamp)
    return ", ".join(filter(None, (author, time.strftime("%Y-%m-%d\xa0%H:%M") if time else "")))


def describe_authors(metadata: LayerMetadata) -> list[str]:
    """Return a line for the author of a layer, and one for its reviewer. Earlier label formats record neither."""
    entries = (
        ("Labelled", metadata.author, metadata.modified_at),
        (metadata.status.capitalize(), metadata.reviewer, metadata.reviewed_at),
    )
    return [f"{verb} by {format_signature(name, timestamp)}" for verb, name, timestamp in entries if name]


class ProjectStatuses(QObject):
    """Caches the `ItemState` of every item. `index` has their terms, and each layer's modification time."""

    changed = Signal()
    scores_reset = Signal()
    """Emitted when many items change at once, so that the list is filtered and sorted again."""

    def __init__(self, workspace: Workspace, predictor: Predictor) -> None:
        super().__init__(workspace)
        self.index = ItemIndex()
        self.states: dict[Item, ItemState] = {}
        self.metadata: dict[Item, dict[str, LayerMetadata]] = {}
        """The `ItemState.metadata` of each of `states`."""
        self._workspace, self._predictor = workspace, predictor
        workspace.project_opened.connect(self._on_project_opened)
        workspace.labels_reloaded.connect(self._reset_states)
        workspace.items_changed.connect(self._on_items_changed)
        workspace.labels_changed.connect(self.refresh_items)

    def get_state(self, item: Item | None) -> ItemState:
        """Return the cached state of `item`, which is empty until it has been read."""
        return self.states.get(item, _EMPTY_STATE) if item else _EMPTY_STATE

    def get_status(self, item: Item) -> str:
        """Return the status of the displayed layer of `item`, as `ItemState.get_status` does."""
        return self.get_state(item).get_status(self._predictor.get_task_for_item(item))

    def refresh_items(self, items: Sequence[Item]) -> None:
        """Read the states of `items` again, in the background."""
        if (project := self._workspace.project) is not None:
            self._request_batches(project, items, is_refresh=True)

    def _on_project_opened(self) -> None:
        assert self._workspace.project is not None
        self.index = ItemIndex()
        self.index.set_items(self._workspace.project.all_items)
        self._reset_states()

    def _on_items_changed(self) -> None:
        assert self._workspace.project is not None
        self.index.set_items(self._workspace.project.all_items)
        self._request_new_states()

    def _reset_states(self) -> None:
        self.states, self.metadata = {}, {}
        self.index.clear_scopes()
        self._request_new_states()

    def _request_new_states(self) -> None:
        """Request the states of the labelled items that are not cached yet."""
        project = self._workspace.project
        assert project is not None
        known_items = self.states.keys() - self._workspace.documents.keys()  # a document supplies no notes

        def request_batches(items: list[Item]) -> None:
            self._request_batches(project, [item for item in items if item not in known_items], is_refresh=False)

        self._workspace.background_worker.submit_request("labelled", project.list_labelled_candidates, request_batches)

    def _request_batches(self, project: Project, items: Sequence[Item], *, is_refresh: bool) -> None:
        starts = range(0, len(items), _BATCH_SIZE)
        for start in reversed(starts):
            read_batch = partial(_read_states, project, items[start : start + _BATCH_SIZE])
            signal = self.scores_reset if start == starts[-1] and not is_refresh else self.changed
            on_read = partial(self._on_states_read, signal.emit)
            self._workspace.background_worker.submit_request(object(), read_batch, on_read)

    def _on_states_read(self, notify: Callable[[], object], states: dict[Item, ItemState]) -> None:
        for item, state in states.items():
            if document := self._workspace.documents.get(item):  # it may have edits that the read did not include
                self.store_state(item, state.apply_document(document))
            else:
                self.store_state(item, state)
        notify()

    def store_state(self, item: Item, state: ItemState) -> None:
        """Cache and index the `state` of `item`, without emitting `changed`."""
        for layer in {*self.get_state(item).metadata, *state.metadata}:
            self.index.set_terms(layer, item, state.generate_layer_terms(layer))
            time = parse_timestamp(state.metadata[layer].modified_at) if layer in state.metadata else None
            self.index.set_number(layer, item, time.timestamp() if time else None)
        self.index.set_terms(NOTES_SCOPE, item, state.generate_note_terms())
        self.states[item], self.metadata[item] = state, state.metadata
