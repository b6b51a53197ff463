"""The views of a scan or a point cloud. All scan tasks share them, so the viewpoint persists when the layer changes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import QTimer

from scanmend.app.core.edit import Edit
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.prediction import Prediction
from scanmend.app.editing.error_regions import find_cloud_error_regions, find_error_regions
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.visualization.overlays import (
    ERROR_PALETTE,
    blend_overlay,
    build_overlay_table,
    draw_probability,
)
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.documents import Document, PointDocument
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.views.canvas import ScanCanvas
from scanmend.widgets.views.cloud_view import CloudView
from scanmend.widgets.views.groups import Pane, ViewGroup
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.layer_drawing import LayerDrawing, LayerSnapshot, OverlayMetrics
from scanmend.widgets.views.presenter import ErrorSearch, Presenter

type _ModelNames = tuple[str, str | None]
"""The current model, and any model that it is compared with."""

_METRICS_DELAY_MS = 50
"""The delay before scores and contours are computed, so that the change is drawn first."""
_MIN_ZOOM_SIZE_IN_SPACINGS = 60
_NAVIGATION_HINT = "Right-drag orbits · middle-drag pans · wheel zooms"


def _are_identical(new: tuple[object, ...], old: tuple[object, ...] | None) -> bool:
    return old is not None and all(
        new_element is old_element for new_element, old_element in zip(new, old, strict=True)
    )


class ScanPresenter(Presenter):
    """Owns three canvases, each with a 2D and a 3D view. The prediction and error canvases serve compare mode."""

    def __init__(self, workspace: Workspace, predictor: Predictor, display: Display, editing: EditSession) -> None:
        super().__init__(workspace, predictor, display)
        self.primary_canvas = ScanCanvas(self)
        self.prediction_canvas = ScanCanvas(self)
        self.error_canvas = ScanCanvas(self)
        self.canvases = self.primary_canvas, self.prediction_canvas, self.error_canvas
        self.image_views = ViewGroup(map(ImageView, self.canvases))
        self.cloud_views = ViewGroup(map(CloudView, self.canvases))
        self.view_groups = [self.image_views, self.cloud_views]
        self.drawings: dict[str, LayerDrawing] = {}
        """By task name."""
        self._drawing = LayerDrawing()
        self._metrics = OverlayMetrics()
        self._metrics_scan: object = None
        self._drawn_inputs: dict[ScanCanvas, tuple[object, ...]] = {}
        self._blend_cache: WeakKeyDictionary[Document, tuple[tuple[object, ...], np.ndarray]] = WeakKeyDictionary()
        self._probability_cache: tuple[object, np.ndarray] | None = None
        self._scored_model_names: _ModelNames | None = None
        self._metrics_timer = QTimer(self, singleShot=True, interval=_METRICS_DELAY_MS)
        self._metrics_timer.timeout.connect(self._request_metrics)
        workspace.document_loaded.connect(self._prefetch_blend)
        editing.selection_changed.connect(self._update_overlays)
        self.primary_canvas.pixels_changed.connect(self._cache_blend)

    @property
    def is_idle(self) -> bool:
        return not self._metrics_timer.isActive()

    def get_panes(self) -> list[Pane]:
        primary_caption = self.display.captions[0]
        view_layout = self.display.style.view_layout
        if isinstance(self.primary_canvas.image, PointCloud):
            view_layout = "compare_3d" if self.display.style.is_comparing else "cloud"
        match view_layout:
            case "image":
                return [Pane(self.image_views[0], primary_caption)]
            case "cloud":
                return [Pane(self.cloud_views[0], primary_caption)]
            case "compare_2d":
                return self.create_comparison_panes(self.image_views, self._drawing.error_kinds)
            case "compare_3d":
                return self.create_comparison_panes(self.cloud_views, self._drawing.error_kinds)
        return [Pane(self.image_views[0], primary_caption), Pane(self.cloud_views[0], _NAVIGATION_HINT)]

    def draw_document(self, document: PointDocument) -> None:
        drawing = self.drawings[self.predictor.task]
        if drawing is not self._drawing or document.sample is not self._metrics_scan:
            self._metrics = OverlayMetrics()
            self.display.scores = {}
            self._update_overlays()
            self._drawing = drawing
        if self._model_names != self._scored_model_names:
            self.display.scores = {}
        self._update_canvases(document)
        self._update_overlays()
        self._metrics_timer.start()

    def clear_views(self, message: str) -> None:
        self._drawn_inputs.clear()
        self._metrics = OverlayMetrics()
        self._update_overlays()
        for canvas in self.canvases:
            canvas.clear_image(message)

    def draw_edit(self, document: PointDocument, edit: Edit) -> bool:
        if self.primary_canvas.values is not None and self.primary_canvas.values is document.labels.get(edit.layer):
            self.primary_canvas.update_pixels(edit.indices)
            self._cache_blend(None)
            return True
        self._drawn_inputs.pop(self.primary_canvas, None)
        self._blend_cache.pop(document, None)
        return False

    def on_edit_committed(self, document: PointDocument) -> None:
        self._metrics_timer.start()

    def show_side_view(self) -> None:
        if source := self.primary_canvas.point_source:
            self.cloud_views.set_viewpoint(OrbitCamera.from_side(source, self.cloud_views[0].up_override))

    def create_error_search(self) -> ErrorSearch:
        document, drawing, error_map = self.workspace.document, self._drawing, self._metrics.error_map
        predicted_values = self._get_prediction_values(self.predictor.get_prediction())
        if not isinstance(document, PointDocument):
            return list
        sample, values = document.sample, self.primary_canvas.values
        if values is not None:
            document.mark_unlabelled(self.predictor.task, values := values.copy())

        def find_error_boxes() -> Sequence[tuple[float, ...]]:
            errors = error_map
            if values is not None and predicted_values is not None:
                errors = drawing.compute_error_map(sample, values, predicted_values)
            if errors is None:
                return []
            return (
                find_cloud_error_regions(sample, errors)
                if isinstance(sample, PointCloud)
                else find_error_regions(errors)
            )

        return find_error_boxes

    def zoom_to_box(self, box: Any) -> None:
        """Zoom to (x, y, width, height) in a scan's pixels, or to a cloud's minimum corner and size in metres."""
        if isinstance(self.primary_canvas.image, PointCloud):
            if orbit := self.cloud_views[0].orbit:
                size = max(*box[3:], _MIN_ZOOM_SIZE_IN_SPACINGS * self.primary_canvas.image.point_spacing)
                target = np.add(box[:3], np.divide(box[3:], 2))
                distance = size / min(orbit.half_fov_tangents)
                self.cloud_views.set_viewpoint(replace(orbit, target=target, distance=distance))
            return
        for image_view, cloud_view in zip(self.image_views, self.cloud_views, strict=True):
            image_view.zoom_to_box(box)
            cloud_view.zoom_to_box(box)

    @property
    def _model_names(self) -> _ModelNames:
        return self.predictor.model_name, self.predictor.comparison_model_name

    def _is_showing_labels(self, document: Document) -> bool:
        return self.predictor.task in document.labels.metadata and not self.display.is_comparing_models

    def _get_primary_prediction(self) -> Prediction | None:
        """Return the prediction that the primary canvas displays when it does not display labels."""
        if self.display.is_comparing_models:
            return self.predictor.get_prediction(self.predictor.comparison_model_name)
        return None if self.display.style.is_comparing else self.predictor.get_prediction()

    def _get_prediction_values(self, prediction: Prediction | None) -> np.ndarray | None:
        return None if prediction is None else self._drawing.get_prediction_values(prediction)

    def _snapshot_prediction(self, prediction: Prediction | None) -> LayerSnapshot | None:
        if prediction is None:
            return None
        return LayerSnapshot(self._get_prediction_values(prediction), prediction.metadata, prediction)

    def _update_canvases(self, document: PointDocument) -> None:
        style = self.display.style
        drawing = self._drawing
        if self._is_showing_labels(document):
            primary_values = drawing.get_label_values(document.labels, self.predictor.task)
        else:
            primary_values = self._get_prediction_values(self._get_primary_prediction())
        hidden_value = drawing.get_hidden_value(style)
        self._update_canvas(
            self.primary_canvas,
            document,
            primary_values,
            drawing.get_colour_table(self.primary_canvas, style),
            hidden_value,
        )
        if style.is_comparing:
            predicted_values = self._get_prediction_values(self.predictor.get_prediction())
            self._update_canvas(
                self.prediction_canvas,
                document,
                predicted_values,
                drawing.get_colour_table(self.prediction_canvas, style),
                hidden_value,
            )
            colour_table = build_overlay_table(ERROR_PALETTE, style.opacity * style.overlay)
            self._update_canvas(self.error_canvas, document, self._metrics.error_map, colour_table, None)

    def _update_canvas(
        self,
        canvas: ScanCanvas,
        document: PointDocument,
        values: np.ndarray | None,
        colour_table: np.ndarray | None,
        hidden_value: int | None,
    ) -> None:
        base_image = self._get_base_image(document)
        blend_inputs = base_image, values, colour_table
        if (
            _are_identical((document, *blend_inputs), self._drawn_inputs.get(canvas))
            and hidden_value == canvas.hidden_value
        ):
            return
        self._drawn_inputs[canvas] = document, *blend_inputs
        cached_inputs, blended = self._blend_cache.get(document, (None, None))
        is_cached = canvas is self.primary_canvas and _are_identical(blend_inputs, cached_inputs)
        canvas.hidden_value = hidden_value
        canvas.set_image(document.sample, base_image, values, colour_table, blended=blended if is_cached else None)

    def _cache_blend(self, indices: np.ndarray | None) -> None:
        """Cache the primary canvas once it is fully blended. Edits update its pixels in place, so they stay valid."""
        canvas = self.primary_canvas
        document, *blend_inputs = self._drawn_inputs.get(canvas, (None,))
        if indices is None and isinstance(document, Document):
            if canvas.is_idle:
                self._blend_cache[document] = tuple(blend_inputs), canvas.pixels
            else:
                self._blend_cache.pop(document, None)

    def _request_metrics(self) -> None:
        document = self.workspace.document
        if not isinstance(document, PointDocument):
            return
        style = self.display.style
        drawing = self._drawing
        is_showing_labels = self._is_showing_labels(document)
        primary = (
            drawing.snapshot_labels(document.labels, self.predictor.task)
            if is_showing_labels
            else self._snapshot_prediction(self._get_primary_prediction())
        )
        prediction = (
            self._snapshot_prediction(self.predictor.get_prediction())
            if is_showing_labels or style.is_comparing
            else None
        )
        if is_showing_labels and primary and primary.values is not None:
            has_ground_truth = document.mark_unlabelled(self.predictor.task, primary.values)
        else:
            has_ground_truth = True

        def compute_metrics() -> OverlayMetrics:
            metrics = drawing.compute_metrics(document.sample, primary, prediction, style)
            if not has_ground_truth:
                return replace(metrics, scores={})
            if (
                style.is_comparing
                and primary
                and prediction
                and primary.values is not None
                and prediction.values is not None
            ):
                return replace(
                    metrics, error_map=drawing.compute_error_map(document.sample, primary.values, prediction.values)
                )
            return metrics

        self.display.worker.submit_request(
            "metrics", compute_metrics, partial(self._on_metrics_computed, document, drawing, self._model_names)
        )

    def _on_metrics_computed(
        self, document: PointDocument, drawing: LayerDrawing, model_names: _ModelNames, metrics: OverlayMetrics
    ) -> None:
        if document is self.workspace.document and drawing is self._drawing and model_names == self._model_names:
            self._scored_model_names = model_names
            self._metrics = metrics
            self._metrics_scan = document.sample
            self.display.scores = metrics.scores
            self._update_overlays()
            self._update_canvases(document)
            self.display.changed.emit()

    def _update_overlays(self) -> None:
        style = self.display.style
        self._drawing.update_overlays(self.primary_canvas, self._metrics.primary_overlay_data, style)
        self._drawing.update_overlays(
            self.prediction_canvas, self._metrics.prediction_overlay_data if style.is_comparing else None, style
        )

    def _prefetch_blend(self, document: Document) -> None:
        """Blend a prefetched `document` on the worker, so that stepping to it requires no computation."""
        if not isinstance(document, PointDocument) or document in self._blend_cache:
            return
        values = self._drawing.get_label_values(document.labels, self.predictor.task)
        colour_table = self._drawing.get_colour_table(self.primary_canvas, self.display.style)
        if values is not None and colour_table is not None:
            blend_inputs = document.base_image, values, colour_table
            self.display.worker.submit_request(
                "blend",
                partial(blend_overlay, *blend_inputs),
                lambda blended: self._blend_cache.setdefault(document, (blend_inputs, blended)),
            )

    def _get_base_image(self, document: PointDocument) -> np.ndarray:
        """Return the H x W x 4 base image. If its display mode is outdated, also request a new one."""
        result = self.predictor.get_result()
        prediction = result and result.prediction
        if self.display.style.display_mode == "probability" and prediction:
            if self._probability_cache and self._probability_cache[0] is prediction:
                return self._probability_cache[1]

            def on_probability_drawn(image: np.ndarray) -> None:
                if document is self.workspace.document:
                    self._probability_cache = prediction, image
                    self._update_canvases(document)

            self.display.worker.submit_request(
                "probability", lambda: draw_probability(document.sample, prediction.probability), on_probability_drawn
            )
        if document.display_mode != (display_mode := self.workspace.display_mode):

            def on_base_image_drawn(base_image: np.ndarray) -> None:
                document.display_mode, document.base_image = display_mode, base_image
                if document is self.workspace.document:
                    self._update_canvases(document)

            self.display.worker.submit_request(
                "base_image",
                lambda: (
                    document.base_image
                    if document.display_mode == display_mode
                    else document.draw_base_image(display_mode)
                ),
                on_base_image_drawn,
            )
        return document.base_image
