"""The tools of the voxels task. Each has a gesture for the mosaic, and optionally for a slice and the 3D view."""

from dataclasses import replace
from typing import Any

import numpy as np

from scanmend.app.core.image_set import Mosaic
from scanmend.app.editing import connectivity
from scanmend.app.tasks.voxels.selection import select_ball, select_component
from scanmend.widgets.tasks.voxels.edit_controller import VoxelEditController
from scanmend.widgets.tasks.voxels.grid_canvas import GridCanvas, SliceView
from scanmend.widgets.tasks.voxels.settings import COLOUR_TOLERANCE, MIRROR, VOXEL_BRUSH_SIZE
from scanmend.widgets.tasks.voxels.view import VoxelView
from scanmend.widgets.tools import scan_tools
from scanmend.widgets.tools.gestures import Brush, Click, Lasso, Polygon, Rectangle
from scanmend.widgets.tools.options import BRUSH_SIZE
from scanmend.widgets.tools.tool import Gesture, Option, Tool
from scanmend.widgets.views.image_view import ImageView

_RAY_SPACING_PX = 2
"""The distance between the rays that a 3D stroke casts."""


class _ImageSetGesture(Gesture):
    @property
    def controller(self) -> VoxelEditController:
        assert isinstance(self.editing.controller, VoxelEditController)
        return self.editing.controller


class _MosaicClick(_ImageSetGesture, Click):
    @property
    def mosaic(self) -> Mosaic:
        assert isinstance(self.view.canvas.image, Mosaic)
        return self.view.canvas.image

    def find_component_at(self, pixel: int) -> np.ndarray:
        """Return the flat indices of the foreground or background component that contains `pixel`, within its image."""
        values = self.editing.editor.values
        return connectivity.select_connected((values == values.flat[pixel]) & self.mosaic.valid, pixel)


class ToggleImage(_MosaicClick):
    """Includes or excludes the clicked image. A double click, which toggles it twice, also opens or closes it."""

    def on_click(self, pixel: int) -> None:
        self.controller.toggle_image(pixel)
        if self.is_double_click:
            self.controller.toggle_open_photo(pixel)


class ColourWand(_MosaicClick):
    """Paints the connected pixels whose colour is within the tolerance of the clicked pixel's."""

    def on_click(self, pixel: int) -> None:
        self.paint_pixels(
            connectivity.select_similar_colours(
                self.mosaic.colours, self.mosaic.valid, pixel, COLOUR_TOLERANCE.get_value(self.editing)
            )
        )


class FillMask(_MosaicClick):
    """Paints the clicked connected component of a mask."""

    def on_click(self, pixel: int) -> None:
        self.paint_pixels(self.find_component_at(pixel))


class RemoveMaskComponent(_MosaicClick):
    """Erases the clicked connected component of a mask."""

    def on_click(self, pixel: int) -> None:
        self.editing.paint_pixels(self.find_component_at(pixel), erase=True)


class _GridGesture(_ImageSetGesture):
    @property
    def canvas(self) -> GridCanvas:
        assert isinstance(self.view.canvas, GridCanvas)
        return self.view.canvas

    @property
    def grid(self) -> np.ndarray:
        assert self.canvas.grid is not None
        return self.canvas.grid


class _SliceGesture(_GridGesture):
    def paint_pixels(self, indices: np.ndarray, *, commit: bool = True) -> None:
        self.controller.paint_voxels(self.canvas.voxel_indices.ravel()[indices], erase=self.is_erasing, commit=commit)


class SliceBrush(_SliceGesture, Brush):
    """Paints the slice's voxels under a stroke."""


class SliceLasso(_SliceGesture, Lasso):
    """Paints the slice's voxels inside a freehand contour."""


class SlicePolygon(_SliceGesture, Polygon):
    """Paints the slice's voxels inside a polygon."""


class SliceRectangle(_SliceGesture, Rectangle):
    """Paints the slice's voxels inside a rectangle."""


class FillSlice(_SliceGesture, Click):
    """Paints the clicked 2D connected component of the slice."""

    def on_click(self, pixel: int) -> None:
        values = self.grid.ravel()[self.canvas.voxel_indices]
        self.paint_pixels(connectivity.select_connected(values == values.flat[pixel], pixel))


class RemoveComponentInSlice(_SliceGesture, Click):
    """Erases the 3D connected component of the voxel that is clicked in a slice."""

    def on_click(self, pixel: int) -> None:
        self.controller.paint_voxels(
            select_component(self.grid, int(self.canvas.voxel_indices.flat[pixel])), erase=True
        )


class RemoveComponentIn3D(_GridGesture):
    """Erases the connected component of the voxel that is clicked in the 3D view."""

    is_draggable = False
    view: VoxelView

    def on_release(self) -> bool:
        if hit := self.view.cast_ray(self.grid, self.path[0]):
            voxel_index = int(np.ravel_multi_index(tuple(hit[0]), self.grid.shape))
            self.controller.paint_voxels(select_component(self.grid, voxel_index), erase=True)
        return True


class Sculpt(_GridGesture):
    """Adds or removes voxels in 3D. Rays hit the grid as it was at the press, so a stroke changes only its surface."""

    view: VoxelView

    def on_press(self, xy: np.ndarray) -> None:
        self.path = [xy]
        self._initial_grid = self.grid.copy()
        self.on_drag(xy)

    def on_drag(self, xy: np.ndarray) -> None:
        ray_positions = np.linspace(self.path[0], xy, int(np.abs(xy - self.path[0]).max() / _RAY_SPACING_PX) + 2)
        hits = (self.view.cast_ray(self._initial_grid, position) for position in ray_positions)
        centres = {tuple(hit[0 if self.is_erasing else 1]) for hit in hits if hit}
        self.path = [xy]
        size = VOXEL_BRUSH_SIZE.get_value(self.editing)
        if balls := [select_ball(len(self._initial_grid), np.array(centre), size) for centre in centres]:
            self.controller.paint_voxels(np.unique(np.concatenate(balls)), erase=self.is_erasing, commit=False)

    def on_release(self) -> bool:
        self.editing.commit_edit()
        return True


class CutLasso(_GridGesture, Lasso):
    """Erases all voxels that project inside a freehand contour."""

    def paint_pixels(self, indices: np.ndarray, *, commit: bool = True) -> None:
        self.controller.paint_voxels(indices, erase=True)


class CutPolygon(Polygon, CutLasso):
    """Erases all voxels that project inside a polygon."""


_VIEW_TYPES = ImageView, SliceView, VoxelView
_CUT_HINT = "In 3D, it removes the voxels inside."


def _create_variant(tool: Tool, hint: str, options: tuple[Option[Any], ...], *gestures: type[Gesture]) -> Tool:
    """Return a variant of `tool`. `gestures` are for the mosaic, a slice and the 3D view, in that order."""
    gestures_by_view = dict(zip(_VIEW_TYPES, gestures, strict=False))
    return replace(
        tool,
        hint=hint,
        options=options,
        gestures=gestures_by_view,
        brush_views=_VIEW_TYPES[:2] if tool.brush_views else (),
    )


_BRUSH_ARGUMENTS = (BRUSH_SIZE, VOXEL_BRUSH_SIZE, MIRROR), Brush, SliceBrush, Sculpt
TOOLS = (
    _create_variant(
        scan_tools.SELECT,
        "Click an image to include or exclude it; double-click to open it. Drag to pan or orbit.",
        (),
        ToggleImage,
    ),
    _create_variant(scan_tools.BRUSH, "Paint a mask or a slice, or add voxels in 3D. Shift erases.", *_BRUSH_ARGUMENTS),
    _create_variant(scan_tools.ERASER, "Erase from a mask, a slice or the voxels.", *_BRUSH_ARGUMENTS),
    _create_variant(
        scan_tools.LASSO, f"Draw around a region; Shift erases. {_CUT_HINT}", (MIRROR,), Lasso, SliceLasso, CutLasso
    ),
    _create_variant(
        scan_tools.POLYGON, f"Click vertices; Enter closes. {_CUT_HINT}", (MIRROR,), Polygon, SlicePolygon, CutPolygon
    ),
    _create_variant(
        scan_tools.BOX, "Drag a box on an image or a slice. Shift erases.", (MIRROR,), Rectangle, SliceRectangle
    ),
    _create_variant(
        scan_tools.FILL, "Click an area of a mask or a slice. Shift erases.", (MIRROR,), FillMask, FillSlice
    ),
    _create_variant(
        scan_tools.WAND,
        "Click a colour in an image to grow a region over it. Shift erases.",
        (COLOUR_TOLERANCE,),
        ColourWand,
    ),
    _create_variant(
        scan_tools.COMPONENT,
        "Click a connected component of the voxels or of a mask to remove it.",
        (),
        RemoveMaskComponent,
        RemoveComponentInSlice,
        RemoveComponentIn3D,
    ),
)
