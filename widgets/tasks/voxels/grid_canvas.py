"""The canvas of a voxel grid."""

from dataclasses import dataclass, field

import numpy as np
from PySide6.QtCore import QObject, Signal

from scanmend.app.core.palettes import Palette
from scanmend.app.tasks.voxels.selection import get_slice_indices
from scanmend.app.visualization.overlays import build_overlay_table
from scanmend.widgets.views.canvas import Canvas, PlainImage
from scanmend.widgets.views.image_view import ImageView

_SLICE_OPACITY = 0.55
_BACKGROUND_GREY = 30
_CHECKER_CONTRAST = 5
_PREVIOUS_SLICE_CONTRAST = 34


@dataclass(frozen=True, eq=False)
class GridContext:
    """The item, up direction and cameras that a grid is displayed with."""

    item: object = None
    up: np.ndarray = field(default_factory=lambda: np.array([0.0, 1, 0]))
    cameras: np.ndarray = field(default_factory=lambda: np.zeros((0, 5, 3)))
    """N x 5 x 3: each frustum's apex and four corners, in the frame of the unit cube."""
    enabled_cameras: tuple[bool, ...] = ()


class GridCanvas(Canvas):
    """Provides one slice of a voxel grid to a 2D view, and the whole grid to a 3D view."""

    grid_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.grid: np.ndarray | None = None
        self.grid_context, self.is_smooth = GridContext(), False
        self.axis, self.slice_index = 1, 0
        self.voxel_indices = np.zeros((0, 0), np.int64)
        """The flat voxel index at each pixel of the slice."""

    def show_grid(
        self,
        grid: np.ndarray | None,
        palette: Palette,
        grid_context: GridContext,
        slicing: tuple[int, float],
        *,
        smooth: bool,
    ) -> None:
        """Display the R x R x R `grid`. `slicing` is the slice's axis and its position as a fraction of the edge."""
        self.grid, self.grid_context, self.is_smooth, self.axis = grid, grid_context, smooth, slicing[0]
        if grid is None:
            self.clear_image(self.message)
        else:
            resolution = len(grid)
            self.slice_index = min(int(slicing[1] * resolution), resolution - 1)
            self.voxel_indices, previous_indices = (
                get_slice_indices(resolution, self.axis, max(slice_index, 0), grid_context.up)
                for slice_index in (self.slice_index, self.slice_index - 1)
            )
            # The previous slice is drawn faintly under this one, as a guide.
            checker = np.indices(self.voxel_indices.shape).sum(axis=0) % 2
            shade = (
                _BACKGROUND_GREY
                + _CHECKER_CONTRAST * checker
                + _PREVIOUS_SLICE_CONTRAST * (grid.ravel()[previous_indices] > 0)
            )
            base_image = np.dstack([shade, shade + 3, shade + 9, 0 * shade + 255]).astype(np.uint8)
            self.set_image(
                PlainImage((resolution, resolution)),
                base_image,
                grid.ravel()[self.voxel_indices],
                build_overlay_table(palette, _SLICE_OPACITY),
            )
        self.grid_changed.emit()


class SliceView(ImageView):
    """A 2D view of a slice, in which the brush size is in voxels."""

    size_option = "voxel_size"
