"""The content of a view: a base image, a layer's values blended over it, and overlays.

A 2D view and a 3D view share one canvas.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, cast

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.point_cloud import CHUNK_SIZE
from scanmend.app.core.point_source import PointSource
from scanmend.app.core.scan import Scan
from scanmend.app.visualization.overlays import blend_overlay

_MAX_IMMEDIATE_PIXEL_COUNT = 4_000_000
"""A larger image is blended in steps, between which the window handles events."""
_STEP_PIXEL_COUNT = 1_000_000

type ActorBuilder = Callable[[], Any]
"""Creates a VTK actor when it is first drawn. It imports `views.renderer` itself, so that VTK loads lazily."""


class CanvasImage(Protocol):
    """The part of a scan or an image mosaic that a 2D view depends on."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Height and width in pixels; or the point count of a cloud, which only a 3D view can display."""


@dataclass(frozen=True)
class PlainImage:
    """An image with no data beyond its colours, such as a voxel slice."""

    shape: tuple[int, int]


class Overlay:
    """Shapes drawn over a canvas: boxes, contours, meshes or a legend. Overlays are replaced, never mutated."""

    is_background = False
    """Whether it is painted before the other overlays, whose contours and names it would otherwise cover."""
    is_foreground = False
    """Whether it is painted after the other overlays, so that their contours do not cross its text."""

    def paint(self, painter: QPainter, view: QWidget, /) -> None:
        """Paint in widget positions over `view`, which is an `ImageView` or a `View3D`."""

    def get_actor_builders(self) -> Sequence[ActorBuilder]:
        """Return builders for the actors that a 3D view adds. For a scan they are in metres, in the camera frame."""
        return ()


class Canvas(QObject):
    """The blended colours of one image, which an edit updates pixel by pixel."""

    pixels_changed = Signal(object)
    """Emitted with the flat indices of the recoloured pixels, or with None if all changed."""
    overlay_changed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.image: CanvasImage | None = None
        self.message = ""
        """The placeholder text while there is no image."""
        self.pixels = np.zeros((1, 1, 4), np.uint8)
        """RGBA, of the image's shape x 4, with the values blended in."""
        self.values: np.ndarray | None = None
        self.overlays: dict[str, Overlay] = {}
        """By name. They are removed when the image is replaced."""
        self.colour_table = self._base_image = self.pixels
        """The premultiplied RGBA of each of `values`."""
        self._pending_chunks: Iterator[slice] = iter(())
        self._blend_timer = QTimer(self)
        self._blend_timer.timeout.connect(self._blend_next_chunk)

    @property
    def is_idle(self) -> bool:
        """Whether all of `pixels` is blended."""
        return not self._blend_timer.isActive()

    def clear_image(self, message: str = "") -> None:
        """Remove the image, and display `message` instead."""
        self._blend_timer.stop()
        self._replace_image(None)
        self.values = None
        self.message = message
        self.pixels_changed.emit(None)

    def set_image(
        self,
        image: CanvasImage,
        base_image: np.ndarray,
        values: np.ndarray | None,
        colour_table: np.ndarray | None,
        *,
        blended: np.ndarray | None = None,
    ) -> None:
        """Display H x W `values` over the H x W x 4 RGBA `base_image`, in the colours of `colour_table`.

        `values` is referenced, not copied: call `update_pixels` after changing it. `blended` is the precomputed result,
        if there is one.
        """
        self._blend_timer.stop()
        reusable_pixels = self.pixels if image is self.image and self.pixels is not self._base_image else None
        self._replace_image(image)
        self._base_image = self.pixels = base_image
        self.values = None if colour_table is None else values
        if values is not None and colour_table is not None:
            self.colour_table = colour_table
            if blended is not None:
                self.pixels = blended
            elif values.size <= _MAX_IMMEDIATE_PIXEL_COUNT:
                self.pixels = blend_overlay(base_image, values, colour_table)
            else:
                self.pixels = base_image.copy() if reusable_pixels is None else reusable_pixels
                self._start_blending(values.size)
        self.pixels_changed.emit(None)

    def update_pixels(self, indices: np.ndarray) -> None:
        """Blend the pixels at the flat `indices` again, after their values have changed."""
        if self.values is None or not len(indices):
            return
        if len(indices) > _STEP_PIXEL_COUNT:
            self._start_blending(self.values.size)
        else:
            self._blend_pixels(indices)
            self.pixels_changed.emit(indices)

    def _start_blending(self, pixel_count: int) -> None:
        self._pending_chunks = iterate_chunks(pixel_count, _STEP_PIXEL_COUNT)
        self._blend_timer.start()

    def _blend_next_chunk(self) -> None:
        assert self.values is not None
        if chunk := next(self._pending_chunks, None):
            base_colours, values = self._base_image.reshape(-1, 4)[chunk], self.values.reshape(-1)[chunk]
            self.pixels.reshape(-1, 4)[chunk] = blend_overlay(base_colours, values, self.colour_table)
        else:
            self._blend_timer.stop()
            self.pixels_changed.emit(None)

    def _blend_pixels(self, indices: np.ndarray) -> None:
        assert self.values is not None
        for start in range(0, len(indices), CHUNK_SIZE):
            chunk = indices[start : start + CHUNK_SIZE].astype(np.intp)
            base_colours = _gather_colours(self._base_image, chunk)
            colours = blend_overlay(base_colours, self.values.take(chunk), self.colour_table)
            self.pixels.view(np.uint32).ravel()[chunk] = colours.view(np.uint32).ravel()

    def set_overlay(self, name: str, overlay: Overlay | None) -> None:
        """Add or replace the overlay `name`, or remove it if `overlay` is None. An equal overlay causes no redraw."""
        if overlay == self.overlays.get(name):
            return
        if overlay is None:
            del self.overlays[name]
        else:
            self.overlays[name] = overlay
        self.overlay_changed.emit(name)

    def _replace_image(self, image: CanvasImage | None) -> None:
        if image is not self.image:
            for name in [*self.overlays]:
                self.set_overlay(name, None)
            self.image = image


class ScanCanvas(Canvas):
    """A canvas whose image is a `PointSource`, so that a 3D view can display it."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.hidden_value: int | None = None
        """Points with this value are hidden in 3D. Set it before calling `set_image`."""
        self.clip_mask: np.ndarray | None = None
        """The intersection of the masks of `set_clip_mask`, or None if there is none."""
        self._clip_masks: dict[str, np.ndarray | None] = {}

    @property
    def scan(self) -> Scan | None:
        """The displayed scan, or None if there is no image or it has no grid."""
        return self.image if isinstance(self.image, Scan) else None

    @property
    def point_source(self) -> PointSource | None:
        """The displayed points, or None."""
        return cast(PointSource | None, self.image)

    def set_clip_mask(self, mask: np.ndarray | None, name: str = "slab") -> None:
        """Restrict the 3D view to `mask`, of the image's shape, until the image is replaced or it is None.

        The masks of different `name`s are intersected.
        """
        if mask is not self._clip_masks.get(name):
            self._clip_masks[name] = mask
            masks = [mask for mask in self._clip_masks.values() if mask is not None]
            self.clip_mask = reduce(np.logical_and, masks) if masks else None
            self.pixels_changed.emit(None)

    def get_visible_mask(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Return which points a 3D view draws: a mask of the image's shape, or of the flat `indices` if given."""
        assert self.point_source is not None

        def select(array: np.ndarray) -> np.ndarray:
            return array if indices is None else array.ravel().take(indices)

        visible = select(self.point_source.valid)
        if self.hidden_value is not None and self.values is not None:
            visible = visible & (select(self.values) != self.hidden_value)
        return visible if self.clip_mask is None else visible & select(self.clip_mask)

    def _replace_image(self, image: CanvasImage | None) -> None:
        if image is not self.image:
            self.clip_mask, self._clip_masks = None, {}
        super()._replace_image(image)


def _gather_colours(colours: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return colours.view(np.uint32).ravel()[indices].view(np.uint8).reshape(-1, 4)
