"""The Click tool in a point cloud, which has no image to segment."""

from functools import partial

import numpy as np

from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.tasks.parts import cloud_segmenter
from scanmend.app.tasks.parts.editor import PartEditor
from scanmend.widgets.tools.gestures import HANDLE_RADIUS_PX, ScreenBox
from scanmend.widgets.tools.tool import MAX_GAP, Tool
from scanmend.widgets.views.cloud_view import CloudView


class _ClickPart(ScreenBox):
    """Creates a part from a click or a box. With a modifier, it adds a segment to the selected part, or removes one."""

    def on_confirm(self) -> None:
        editing, view, regions = self.editing, self.view, self.create_region_selector()
        editor = editing.get_editor(PartEditor)
        candidate_ids = editor.prediction.candidate_ids if isinstance(editor.prediction, InstancePrediction) else None
        corners = np.array([self.path[0], self.path[-1]])
        seed = view.pick_pixel(corners.mean(axis=0))
        is_correction = self.has_modifier and bool(editing.selection)
        if np.abs(corners[1] - corners[0]).sum() > HANDLE_RADIUS_PX:
            box_indices = view.get_polygon_pixels(self.get_vertices(), include_occluded=True)
            segment = partial(cloud_segmenter.segment_in_box, regions, candidate_ids, box_indices, seed)
        elif seed is None:
            return
        else:
            segment = partial(cloud_segmenter.segment_at_point, regions, None if is_correction else candidate_ids, seed)
        clicked_id = 0 if seed is None else int(editor.values[seed])
        is_removal = is_correction and clicked_id == editing.selection[-1]
        if not is_correction:
            editing.set_selection([clicked_id] if clicked_id in editor.metadata.classes else [])
        part_id = editing.selection[-1] if editing.selection else 0

        def compute_region() -> np.ndarray:
            region = view.clip_pixels(segment())
            return region[np.isin(editor.values[region], (0, part_id))]

        editing.paint_region_async(compute_region, erase=is_removal)


CLOUD_CLICK = Tool(
    "click",
    "Click",
    "creation",
    "Z",
    "Click a part, or drag a box around it. Shift+click adds a surface to the selected part, or removes one.",
    {CloudView: _ClickPart},
    (MAX_GAP,),
    needs_grid=False,
    needs_cloud=True,
)
