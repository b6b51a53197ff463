"""Gestures that select points by the surface geometry of a scan or a cloud."""

from functools import partial

import numpy as np

from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.editing.mask_editor import MaskEditor
from scanmend.app.editing.regions import RegionSelector
from scanmend.widgets.tools.gestures import Brush, Click, Lasso
from scanmend.widgets.tools.options import ANGLE_TOLERANCE_DEGREES, BEHIND_PLANE, DISTANCE_TOLERANCE_MM, STOP_AT_EDGES
from scanmend.widgets.views.canvas import ScanCanvas


class SurfaceBrush(Brush):
    """A brush that optionally stops at depth edges."""

    _seed_pixel: int | None = None

    def get_stroke_pixels(self, xy: np.ndarray) -> np.ndarray:
        indices = super().get_stroke_pixels(xy)
        if not STOP_AT_EDGES.get_value(self.editing):
            return indices
        hovered_pixel, regions, canvas = self.view.pick_pixel(xy), self.create_region_selector(), self.view.canvas
        assert isinstance(canvas, ScanCanvas) and canvas.point_source
        if self._seed_pixel is None or not canvas.point_source.valid.flat[self._seed_pixel]:
            self._seed_pixel = hovered_pixel
        if self._seed_pixel is None:
            return indices[:0]
        indices = regions.select_component(self._seed_pixel, indices)
        if len(indices) and hovered_pixel is not None:
            # The stroke stays on the surface where it began, even when the pointer crosses a depth edge.
            self._seed_pixel = regions.find_nearest(indices, hovered_pixel)
        return indices


class AcceptPrediction(Lasso):
    """Copies the prediction to the labels, inside a lasso or for a clicked connected component."""

    def on_confirm(self) -> None:
        self.editing.apply_edit(LayerEditor, self._accept_selected_pixels)

    def accept_pixels(self, editor: LayerEditor, indices: np.ndarray) -> None:
        """Copy the prediction at the flat `indices` to the labels of `editor`."""
        assert isinstance(editor, MaskEditor)
        editor.accept_prediction(indices)

    def get_clicked_component(self, predicted_values: np.ndarray, pixel: int) -> np.ndarray:
        """Return the flat indices of the connected component of `predicted_values` that contains `pixel`."""
        return self.create_region_selector().select_same_label(
            predicted_values, pixel, stop_at_edges=False, include_holes=False
        )

    def _accept_selected_pixels(self, editor: LayerEditor) -> None:
        if len(indices := self.view.clip_pixels(self._get_selected_pixels())):
            self.accept_pixels(editor, indices)

    def _get_selected_pixels(self) -> np.ndarray:
        if len(self.path) > 2:
            return self.get_enclosed_pixels()
        prediction = self.editing.editor.prediction
        pixel = self.view.pick_pixel(self.path[0])
        if prediction and pixel is not None and prediction.values.flat[pixel]:
            return self.get_clicked_component(prediction.values, pixel)
        return np.zeros(0, np.int64)


class FloodFill(Click):
    """Paints the connected points that have the same label as the clicked point."""

    includes_holes = False
    """Whether pixels with no depth are included."""

    def on_click(self, pixel: int) -> None:
        compute_region = partial(
            self.create_region_selector().select_same_label,
            self.editing.editor.values,
            pixel,
            stop_at_edges=STOP_AT_EDGES.get_value(self.editing),
            include_holes=self.includes_holes,
        )
        self.editing.paint_region_async(lambda: self.view.clip_pixels(compute_region()), erase=self.is_erasing)


class GrowRegion(Click):
    """Grows a region from the clicked pixel. It runs on a worker thread, because a large scan takes seconds."""

    is_connected = True
    """Whether the region is a single connected component."""

    def compute_region(self, regions: RegionSelector, seed: int) -> np.ndarray:
        """Return the flat indices of the region that grows from the flat index `seed`."""
        raise NotImplementedError

    @property
    def is_trimmable(self) -> bool:
        """Whether the task may trim the region with `EditController.trim_grown_region`."""
        return True

    def on_click(self, pixel: int) -> None:
        regions, controller, is_trimmable = self.create_region_selector(), self.editing.controller, self.is_trimmable

        def compute_region() -> np.ndarray:
            region = self.compute_region(regions, pixel)
            return (
                controller.trim_grown_region(region, pixel, is_connected=self.is_connected) if is_trimmable else region
            )

        self.editing.paint_region_async(lambda: self.view.clip_pixels(compute_region()), erase=self.is_erasing)


class GrowSurface(GrowRegion):
    """Grows a region over a smooth surface, within the distance and angle tolerances."""

    def compute_region(self, regions: RegionSelector, seed: int) -> np.ndarray:
        return regions.select_smooth_surface(
            seed, DISTANCE_TOLERANCE_MM.get_value(self.editing), ANGLE_TOLERANCE_DEGREES.get_value(self.editing)
        )


class SelectPlane(GrowRegion):
    """Selects all points on the clicked plane, and optionally those behind it."""

    is_connected = False

    @property
    def is_trimmable(self) -> bool:
        """False when erasing, so that the floor is removed from every part whose mask overlaps it."""
        return not self.is_erasing

    def compute_region(self, regions: RegionSelector, seed: int) -> np.ndarray:
        return regions.select_plane(
            seed, DISTANCE_TOLERANCE_MM.get_value(self.editing), behind=BEHIND_PLANE.get_value(self.editing)
        )


class SelectComponent(GrowRegion):
    """Selects the connected component under the pointer, bounded by depth edges or gaps."""

    def compute_region(self, regions: RegionSelector, seed: int) -> np.ndarray:
        return regions.select_component(seed)
