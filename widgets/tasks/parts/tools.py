"""The tools of the parts task: variants of the scan tools, plus Split."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.parts import compute_bounding_box, is_part
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.editing import selection
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.editing.regions import RegionSelector
from scanmend.app.editing.splitting import split_along_path
from scanmend.app.tasks.parts.editor import PartEditor
from scanmend.widgets.tasks.parts.cloud_click import CLOUD_CLICK
from scanmend.widgets.tasks.parts.edit_controller import PART_CLASS, PROTECT_PARTS
from scanmend.widgets.tools import scan_tools
from scanmend.widgets.tools.gestures import HANDLE_RADIUS_PX, Click, Rectangle
from scanmend.widgets.tools.options import MARK_UNKNOWN
from scanmend.widgets.tools.scan_gestures import AcceptPrediction, FloodFill, GrowRegion
from scanmend.widgets.tools.tool import Gesture, Tool, bind_to_scan_views
from scanmend.widgets.views.cloud_view import CloudView
from scanmend.widgets.views.image_view import ImageView

_MAX_CHORD_COUNT = 3


def find_part_at_pixel(editor: PartEditor, pixel: int) -> int | None:
    """Return the id of the part at the flat index `pixel`, or None.

    A pixel with no depth uses the nearest valid point. Outside all masks, the smallest box that contains it is used.
    """
    if isinstance(editor.scan, PointCloud):
        return int(editor.values[pixel]) if is_part(editor.values[pixel]) else None
    if is_part(value := editor.values.flat[selection.find_nearest_valid_pixel(editor.scan, pixel)]):
        return int(value)
    row, column = divmod(pixel, editor.scan.shape[1])
    containing_boxes = [
        (width * height, part_id)
        for part_id, (x, y, width, height) in editor.metadata.boxes.items()
        if x <= column < x + width and y <= row < y + height
    ]
    return min(containing_boxes)[1] if containing_boxes else None


class SelectPart(Click):
    """Selects the clicked part. With a modifier, it toggles the part in the selection."""

    def on_click(self, pixel: int) -> None:
        part_id = find_part_at_pixel(self.editing.get_editor(PartEditor), pixel)
        selected_ids = self.editing.selection if self.has_modifier else []
        self.editing.set_selection(
            [other_id for other_id in selected_ids if other_id != part_id]
            + ([part_id] if part_id and part_id not in selected_ids else [])
        )


class PartBox(Rectangle):
    """Creates a box-only part, or drags the box edges of a selected part."""

    _part_id = 0

    def on_press(self, xy: np.ndarray) -> None:
        super().on_press(xy)
        press_position = np.array(self.view.map_to_position(xy).toTuple())
        for part_id in self.editing.selection:
            if (edges := self._get_box_edges(part_id)) is None:
                continue
            screen_edges = np.ravel([self.view.map_to_position(corner).toTuple() for corner in edges.reshape(2, 2)])
            is_near_edge = np.abs(screen_edges - np.tile(press_position, 2)) < HANDLE_RADIUS_PX
            is_near_edge[:2] &= ~is_near_edge[2:]
            if (
                is_near_edge.any()
                and (press_position > screen_edges[:2] - HANDLE_RADIUS_PX).all()
                and (press_position < screen_edges[2:] + HANDLE_RADIUS_PX).all()
            ):
                self._part_id = part_id
                self.edges = edges
                self.dragged_edges = is_near_edge

    def on_box_drawn(self, box: Box) -> None:
        editing = self.editing
        if self.has_modifier or MARK_UNKNOWN.get_value(editing):
            super().on_box_drawn(box)
            return
        part_id = self._part_id or editing.get_editor(PartEditor).find_unused_id()
        editing.apply_edit(PartEditor, lambda editor: editor.set_box(part_id, box, PART_CLASS.get_value(editing)))
        editing.set_selection([part_id])

    def _get_box_edges(self, part_id: int) -> np.ndarray | None:
        editor = self.editing.get_editor(PartEditor)
        pixels = editor.find_pixels([part_id])
        box = compute_bounding_box(pixels, self.scan.shape[1]) if len(pixels) else editor.metadata.boxes.get(part_id)
        return None if box is None else np.array([*box[:2], *np.add(box[:2], box[2:])], float)


class FillWithHoles(FloodFill):
    """A flood fill that includes pixels with no depth."""

    includes_holes = True


class GrowPart(GrowRegion):
    """Grows a region up to depth edges and concave creases."""

    def compute_region(self, regions: RegionSelector, seed: int) -> np.ndarray:
        return self.editing.get_editor(PartEditor).limit_leaked_region(regions.select_convex_segment(seed), seed)


class SplitPart(Gesture):
    """Splits a part along the dragged path. With a modifier, it merges the parts that the path crosses."""

    def on_release(self) -> bool:
        if len(self.path) > 1:
            self.editing.apply_edit(PartEditor, self._merge_parts if self.has_modifier else self.split_part)
            if self.has_modifier:
                self.editing.set_selection([])
        return True

    def split_part(self, editor: PartEditor) -> None:
        """Split the part under the path."""
        editor.split_part(np.array(self.path))

    def _merge_parts(self, editor: PartEditor) -> None:
        editor.merge_crossed_parts(self.get_crossed_pixels(2))

    def get_crossed_pixels(self, diameter: float) -> np.ndarray:
        """Return the flat indices under a stroke of `diameter` along the path."""
        path = np.array(self.path)
        if not self.view.is_2d:  # a stroke costs a pass over the cloud, so a few chords stand for the path
            path = path[np.unique(np.linspace(0, len(path) - 1, _MAX_CHORD_COUNT + 1).astype(int))]
        return np.concatenate(
            [self.view.get_stroke_pixels(*ends, diameter, include_occluded=False) for ends in pairwise(path)]
        )


class SplitPartIn3D(SplitPart):
    """Splits a part along the dragged path, through all of its depth."""

    view: CloudView

    def split_part(self, editor: PartEditor) -> None:
        view, orbit, path = self.view, self.view.orbit, np.array(self.path)
        assert orbit
        shape = view.height(), view.width()

        def select_side(indices: np.ndarray) -> np.ndarray:
            indices = indices[editor.scan.valid.ravel()[indices]]
            positions = orbit.project_points(editor.scan.get_points_at(indices), view.width(), view.height())[0]
            view_pixels = np.ravel_multi_index(tuple(positions.T[::-1].clip(0, max(shape)).astype(int)), shape, "clip")
            return indices[np.isin(view_pixels, split_along_path(shape, view_pixels, path), kind="table")]

        editor.split_crossed_part(self.get_crossed_pixels(HANDLE_RADIUS_PX), select_side)


class AcceptPart(AcceptPrediction):
    """Accepts the entire clicked instance of the prediction, even if it has several connected components."""

    def accept_pixels(self, editor: LayerEditor, indices: np.ndarray) -> None:
        assert isinstance(editor, PartEditor)
        editor.accept_prediction(indices)

    def get_clicked_component(self, predicted_values: np.ndarray, pixel: int) -> np.ndarray:
        return np.flatnonzero(predicted_values == predicted_values.flat[pixel])


def _add_protect_option(tool: Tool) -> Tool:
    return replace(tool, options=(*tool.options, PROTECT_PARTS))


TOOLS = (
    replace(
        scan_tools.SELECT,
        hint="Click a part to select it; Shift adds. Drag to pan or orbit.",
        gestures=bind_to_scan_views(SelectPart),
    ),
    *map(_add_protect_option, (scan_tools.BRUSH, scan_tools.ERASER, scan_tools.LASSO, scan_tools.POLYGON)),
    replace(
        scan_tools.BOX,
        hint="Drag a box in the image, or an edge of the selected part's. In 3D, it paints the points inside.",
        gestures={**scan_tools.BOX.gestures, ImageView: PartBox},
    ),
    replace(scan_tools.FILL, gestures=bind_to_scan_views(FillWithHoles)),
    *map(_add_protect_option, (scan_tools.WAND, scan_tools.PLANE)),
    replace(
        _add_protect_option(scan_tools.COMPONENT),
        hint="Click to select a part, up to its depth edges and concave creases. Shift erases.",
        gestures=bind_to_scan_views(GrowPart),
    ),
    Tool(
        "split",
        "Split",
        "content-cut",
        "X",
        "Draw across a part to split it in two. With Shift, draw from one part to another to merge them.",
        {ImageView: SplitPart, CloudView: SplitPartIn3D},
        needs_grid=False,
    ),
    CLOUD_CLICK,
    replace(scan_tools.ACCEPT, gestures=bind_to_scan_views(AcceptPart)),
)
