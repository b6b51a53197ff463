"""The thumbnails of the item list."""

from functools import partial

import cv2
import numpy as np
from PySide6.QtCore import QObject, QSize, Signal
from PySide6.QtGui import QImage

from scanmend.app.core.view_planning import render_thumbnail_scan
from scanmend.app.io.image_sets.reader import read_image_set
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.visualization.overlays import draw_depth
from scanmend.widgets.session.documents import CloudDocument, Document
from scanmend.widgets.session.workspace import Workspace

THUMBNAIL_SIZE = QSize(64, 48)
THUMBNAIL_PIXEL_RATIO = 2
"""Thumbnails are stored at this multiple of their logical size, for high-DPI screens."""
_MAX_CACHED_THUMBNAILS = 400


def _create_thumbnail(colours: np.ndarray) -> QImage:
    """Downscale the H x W x 4 RGBA `colours` to a thumbnail."""
    height, width = colours.shape[:2]
    scale = THUMBNAIL_PIXEL_RATIO * min(THUMBNAIL_SIZE.width() / width, THUMBNAIL_SIZE.height() / height)
    stride = max(int(0.5 / scale), 1)  # area interpolation is slow, so first subsample to twice the target size
    subsampled = np.ascontiguousarray(colours[::stride, ::stride])
    target_size = [max(round(length * scale), 1) for length in (width, height)]
    resized = cv2.resize(subsampled, target_size, interpolation=cv2.INTER_AREA)
    return QImage(resized.data, resized.shape[1], resized.shape[0], QImage.Format.Format_RGBX8888).copy()


def _read_thumbnail(project: Project, item: Item) -> QImage:
    if item.is_image_set:
        return _create_thumbnail(read_image_set(item.files[0], max_size=256).build_mosaic().to_rgba())
    return _create_thumbnail(draw_depth(render_thumbnail_scan(project.read(item))))


class ThumbnailCache(QObject):
    """Reads thumbnails in the background, and records the items that cannot be read."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.unreadable_items: set[Item] = set()
        self._workspace = workspace
        self._thumbnails: dict[Item, QImage | None] = {}
        workspace.project_opened.connect(self._clear_cache)
        workspace.item_changed.connect(self._on_item_changed)
        workspace.document_loaded.connect(self._on_document_loaded)

    def request_thumbnail(self, item: Item) -> QImage | None:
        """Return the cached thumbnail of `item`, or None after requesting it from the background worker."""
        project = self._workspace.project
        # The current item's thumbnail comes from its document. Reading a large cloud twice would double its memory.
        is_loading = item == self._workspace.item and not (self._workspace.document or self._workspace.load_error)
        if item not in self._thumbnails and project is not None and not is_loading:
            self._cache_thumbnail(item, None)
            read_thumbnail = partial(_read_thumbnail, project, item)
            self._workspace.background_worker.submit_request(
                item, read_thumbnail, partial(self._cache_thumbnail, item), partial(self._mark_unreadable, item)
            )
        return self._thumbnails.get(item)

    def _clear_cache(self) -> None:
        self._thumbnails, self.unreadable_items = {}, set()

    def _on_item_changed(self) -> None:
        if self._workspace.item and self._workspace.load_error:
            self._mark_unreadable(self._workspace.item, "")

    def _on_document_loaded(self, document: Document) -> None:
        if isinstance(document, CloudDocument):
            self._cache_thumbnail(document.item, self._thumbnails.get(document.item))
            self._workspace.background_worker.submit_request(
                document.item,
                lambda: _create_thumbnail(draw_depth(render_thumbnail_scan(document.cloud))),
                partial(self._cache_thumbnail, document.item),
            )
        elif not document.item.is_image_set:
            self._cache_thumbnail(document.item, _create_thumbnail(document.base_image))

    def _cache_thumbnail(self, item: Item, thumbnail: QImage | None) -> None:
        self._thumbnails[item] = thumbnail
        if len(self._thumbnails) > _MAX_CACHED_THUMBNAILS:
            del self._thumbnails[next(iter(self._thumbnails))]
        if thumbnail:
            self.unreadable_items.discard(item)
            self.changed.emit()

    def _mark_unreadable(self, item: Item, _error_message: str) -> None:
        self.unreadable_items.add(item)
        self.changed.emit()
