"""The presenter of image sets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scanmend.app.core.edit import Edit
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import FOREGROUND, VOXELS
from scanmend.app.core.voxel_grid import get_grid_bounds
from scanmend.app.tasks.voxels.metrics import score_voxels
from scanmend.app.tasks.voxels.prediction import VoxelPrediction
from scanmend.app.tasks.voxels.rendering import compute_frustum, draw_mosaic, render_silhouettes
from scanmend.app.visualization.overlays import ERROR_PALETTE, build_overlay_table, compute_error_map
from scanmend.widgets.session.display import Display, Style
from scanmend.widgets.session.documents import ImageSetDocument
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.tasks.voxels.edit_controller import MASK_LAYER
from scanmend.widgets.tasks.voxels.grid_canvas import GridCanvas, GridContext, SliceView
from scanmend.widgets.tasks.voxels.photo_viewer import PhotoViewer
from scanmend.widgets.tasks.voxels.settings import SLICE_AXIS, SLICE_POSITION, SMOOTH_SURFACE
from scanmend.widgets.tasks.voxels.tile_check_boxes import TileCheckBoxes
from scanmend.widgets.tasks.voxels.view import VoxelView
from scanmend.widgets.views.base import View
from scanmend.widgets.views.canvas import Canvas
from scanmend.widgets.views.groups import Pane, ViewGroup
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.layer_drawing import LayerDrawing
from scanmend.widgets.views.presenter import Presenter

_LAYER = VOXELS.name
_MIN_ZOOM_DISTANCE = 1.2
_ZOOM_DISTANCE_PER_EXTENT = 2.5
"""Zooming to a box puts the camera at the minimum distance plus this multiple of its extent, in grid edges."""


class _GridSnapshot(NamedTuple):
    values: np.ndarray
    metadata: LayerMetadata


class ImageSetPresenter(Presenter):
    """Owns the image mosaic's view, and a slice view and a 3D view each for the labels, prediction and errors."""

    def __init__(self, workspace: Workspace, predictor: Predictor, display: Display) -> None:
        super().__init__(workspace, predictor, display)
        self.mosaic_view = ImageView(Canvas(self))
        self.photo_viewer = PhotoViewer(workspace, display, self.mosaic_view)
        self.grid_canvases = GridCanvas(self), GridCanvas(self), GridCanvas(self)
        self.slice_views = ViewGroup(map(SliceView, self.grid_canvases))
        self.voxel_views = ViewGroup(map(VoxelView, self.grid_canvases))
        self.view_groups = [ViewGroup([self.mosaic_view]), self.slice_views, self.voxel_views]
        self._errors: np.ndarray | None = None
        self._has_prediction_pane = False
        """Whether the prediction has a separate 3D pane. It does not change during a stroke."""
        self._silhouette_inputs: tuple[object, object] = None, None
        self._grid_context = GridContext()
        self._grid_context_item: object = None
        for signal in (workspace.item_changed, predictor.changed):
            signal.connect(self._update_prediction_pane)

    @property
    def dropped_indices(self) -> tuple[int, ...]:
        """The photos of the current image set for which the prediction has no camera."""
        image_set, prediction = self.workspace.image_set, self._get_prediction()
        if not (image_set and prediction and prediction.cameras):
            return ()
        return tuple(index for index in range(len(image_set.photos)) if index not in prediction.cameras)

    def get_panes(self) -> list[Pane]:
        style = self.display.style
        primary_caption, prediction_caption = self.display.captions
        mosaic_pane = Pane(self.mosaic_view, self._get_mosaic_caption())
        voxel_panes = [
            Pane(self.voxel_views[0], primary_caption),
            *([Pane(self.voxel_views[1], prediction_caption)] if self._has_prediction_pane else []),
        ]
        match style.view_layout:
            case "image":
                return [mosaic_pane]
            case "cloud":
                return voxel_panes
            case "slices":
                axis_name = "XYZ"[style.get_setting(SLICE_AXIS)]
                return [
                    Pane(
                        self.slice_views[0],
                        f"Slice {axis_name} {self.grid_canvases[0].slice_index} · {primary_caption}",
                    ),
                    voxel_panes[0],
                ]
            case "compare_2d":
                return self.create_comparison_panes(self.slice_views, LayerDrawing.error_kinds)
            case "compare_3d":
                return self.create_comparison_panes(self.voxel_views, LayerDrawing.error_kinds)
        return [mosaic_pane, *voxel_panes]

    def clear_views(self, message: str) -> None:
        self.mosaic_view.canvas.clear_image(message)
        for canvas in self.grid_canvases:
            canvas.message = message
            canvas.show_grid(None, VOXELS.palette, GridContext(), (0, 0), smooth=False)

    def draw_document(self, document: ImageSetDocument) -> None:
        self._draw_mosaic(document)
        self._draw_grids(document)
        self._request_silhouettes(document)

    def draw_edit(self, document: ImageSetDocument, edit: Edit) -> bool:
        if edit.layer == _LAYER:
            self._draw_grids(document)
        elif self.mosaic_view.canvas.values is document.labels.get(edit.layer):
            self.mosaic_view.canvas.update_pixels(edit.indices)
        else:
            self._draw_mosaic(document)
        return True

    def show_side_view(self) -> None:
        self.voxel_views.set_viewpoint(
            self.voxel_views[0].get_default_orbit(self._grid_context).rotate_view(np.pi / 2, 0)
        )

    def get_error_map(self) -> np.ndarray | None:
        return self._errors

    def zoom_to_box(self, box: tuple[int, ...]) -> None:
        if self._errors is not None and (orbit := self.voxel_views[0].orbit):
            resolution = len(self._errors)
            centre = (np.array(box[:3]) + np.array(box[3:]) / 2) / resolution
            self.display.update_style(level=float(centre[self.display.style.get_setting(SLICE_AXIS)]))
            distance = _MIN_ZOOM_DISTANCE + _ZOOM_DISTANCE_PER_EXTENT * max(box[3:]) / resolution
            self.voxel_views.set_viewpoint(replace(orbit, target=centre - 0.5, distance=distance))

    def pick_element(self, view: View, xy: np.ndarray) -> tuple[str, int] | None:
        canvas = view.canvas
        if isinstance(view, VoxelView) and (grid := view.canvas.grid) is not None:
            hit = view.cast_ray(grid, xy)
            return (_LAYER, int(np.ravel_multi_index(tuple(hit[0]), grid.shape))) if hit else None
        if (pixel := view.pick_pixel(xy)) is None:
            return None
        return (
            (_LAYER, int(canvas.voxel_indices.flat[pixel])) if isinstance(canvas, GridCanvas) else (MASK_LAYER, pixel)
        )

    def locate_element(self, view: View, layer: str, index: int) -> np.ndarray | None:
        canvas = view.canvas
        if not isinstance(canvas, GridCanvas):
            return super().locate_element(view, layer, index) if layer == MASK_LAYER else None
        if layer != _LAYER or canvas.grid is None or index >= canvas.grid.size:
            return None
        if isinstance(view, VoxelView):
            x, y, z = map(int, np.unravel_index(index, canvas.grid.shape))
            return view.map_to_coordinates(view.map_voxel_to_position((x, y, z))) if view.orbit else None
        pixels = np.flatnonzero(canvas.voxel_indices == index)
        return view.locate_pixel(int(pixels[0])) if len(pixels) else None

    def _get_mosaic_caption(self) -> str:
        if self.photo_viewer.box:
            return "One photo · Page Up and Page Down for the others, F5 for all"
        prediction = self._get_prediction()
        if prediction and prediction.camera_warnings:
            return "Images · CAMERAS NOT VERIFIED · mask in blue, result in yellow"
        return "Images · mask in blue, result in yellow"

    def _update_prediction_pane(self) -> None:
        if (document := self.workspace.document) and not document.labels.has_open_step:
            self._has_prediction_pane = _LAYER in document.labels.metadata

    def _draw_mosaic(self, document: ImageSetDocument) -> None:
        style = self.display.style
        masks = document.labels.get(MASK_LAYER)
        table = build_overlay_table(FOREGROUND.palette, style.opacity * style.overlay)
        self.mosaic_view.canvas.set_image(
            document.mosaic, document.base_image, document.masks.values if masks is None else masks, table
        )
        tiles = enumerate(document.image_set.tiles.items())
        check_boxes = TileCheckBoxes(
            tuple((name, box, index in document.image_set.active_indices) for index, (name, box) in tiles),
            self.dropped_indices,
        )
        self.mosaic_view.canvas.set_overlay("check_boxes", check_boxes)

    def _draw_grids(self, document: ImageSetDocument) -> None:
        style = self.display.style
        prediction = self._get_prediction()
        primary = self._get_primary_grid(document, style)
        resampled = prediction.resample_to_layer(primary.metadata) if prediction and primary else prediction
        # While a prediction is pending, the labels keep their previous up direction.
        if prediction or self._grid_context_item != document.item:
            self._grid_context = _create_grid_context(document, prediction, primary)
            self._grid_context_item = document.item
        self.display.scores = {}
        self._errors = None
        if primary and resampled and (style.is_comparing or _LAYER in document.labels.metadata):
            self.display.scores = score_voxels(primary.values, resampled.probability, resampled.threshold)
            self._errors = compute_error_map(primary.values, resampled.values)
        displayed_prediction = resampled if style.is_comparing else prediction
        grids = (
            primary.values if primary else None,
            displayed_prediction.values if displayed_prediction else None,
            self._errors,
        )
        for view in self.voxel_views:
            view.is_showing_boxes = style.boxes and style.overlay
        self.voxel_views[0].is_showing_slice = style.view_layout == "slices"
        slicing = style.get_setting(SLICE_AXIS), style.get_setting(SLICE_POSITION)
        for canvas, grid, palette in zip(
            self.grid_canvases, grids, (VOXELS.palette, VOXELS.palette, ERROR_PALETTE), strict=True
        ):
            canvas.message = self.predictor.error_message
            canvas.show_grid(grid, palette, self._grid_context, slicing, smooth=style.get_setting(SMOOTH_SURFACE))

    def _request_silhouettes(self, document: ImageSetDocument) -> None:
        """Draw the prediction's silhouettes over the images, off the GUI thread."""
        prediction = self._get_prediction()
        image_set = document.image_set
        if self._silhouette_inputs[0] is prediction and self._silhouette_inputs[1] is image_set:
            return
        self._silhouette_inputs = prediction, image_set
        used_indices = tuple(set(image_set.active_indices) - set(self.dropped_indices))

        def draw_silhouettes() -> np.ndarray:
            masks = (
                render_silhouettes(image_set, prediction.values, prediction.cube, dict(prediction.cameras))
                if prediction
                else {}
            )
            return draw_mosaic(replace(image_set, active_indices=used_indices), document.mosaic, masks)

        def on_silhouettes_drawn(base_image: np.ndarray) -> None:
            document.base_image = base_image
            if document is self.workspace.document:
                self._draw_mosaic(document)

        self.display.worker.submit_request("silhouettes", draw_silhouettes, on_silhouettes_drawn)

    def _get_prediction(self, name: str | None = None) -> VoxelPrediction | None:
        prediction = self.predictor.get_prediction(name)
        return prediction if isinstance(prediction, VoxelPrediction) else None

    def _get_primary_grid(self, document: ImageSetDocument, style: Style) -> _GridSnapshot | None:
        """Return the comparison model's prediction, else the labels, else (outside compare mode) the prediction."""
        comparison_model_name, labels = style.is_comparing and self.predictor.comparison_model_name, document.labels
        if VOXELS.name in labels.metadata and not comparison_model_name:
            return _GridSnapshot(labels.values[VOXELS.name], labels.metadata[VOXELS.name])
        prediction = (
            self._get_prediction(comparison_model_name)
            if comparison_model_name
            else None
            if style.is_comparing
            else self._get_prediction()
        )
        return _GridSnapshot(prediction.values, prediction.metadata) if prediction else None


def _create_grid_context(
    document: ImageSetDocument, prediction: VoxelPrediction | None, primary: _GridSnapshot | None
) -> GridContext:
    image_set = document.image_set
    if prediction is None:
        return GridContext((document.item, None))
    grid_bounds = (
        get_grid_bounds(primary.metadata) if primary and prediction.has_world_frame else None
    ) or prediction.cube
    cameras = [
        compute_frustum(camera, image_set.photos[index].size, grid_bounds)
        for index, camera in prediction.cameras.items()
    ]
    used = tuple(index in image_set.active_indices for index in prediction.cameras)
    return GridContext((document.item, tuple(prediction.up)), prediction.up, np.reshape(cameras, (-1, 5, 3)), used)
