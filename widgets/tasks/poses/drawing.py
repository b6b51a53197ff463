"""Drawing of the poses layer: meshes in the colour of their fit, visible masks, and the deviation from CAD."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from scanmend.app.core.colours import Colour
from scanmend.app.core.parts import Part
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores
from scanmend.app.editing.screen_projection import ImageProjection
from scanmend.app.tasks.poses.deviation import measure_parts, merge_distances
from scanmend.app.tasks.poses.layer import LAYER, Pose, compute_amodal_box, get_poses, sort_by_picking_order
from scanmend.app.tasks.poses.mesh_library import open_project_library
from scanmend.app.tasks.poses.mesh_shape import load_shape
from scanmend.app.tasks.poses.rendering import render_pose
from scanmend.app.tasks.registry import get_task
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.display import Setting, Style
from scanmend.widgets.session.tolerance import TOLERANCE_MM
from scanmend.widgets.tasks.poses.edit_controller import PoseEditController
from scanmend.widgets.tasks.poses.mesh_overlay import MeshInstance, MeshOverlay
from scanmend.widgets.views.canvas import ScanCanvas
from scanmend.widgets.views.heat_map import HeatMap
from scanmend.widgets.views.instances import InstanceDrawing, InstanceSummary
from scanmend.widgets.views.layer_drawing import LayerSnapshot

if TYPE_CHECKING:
    from scanmend.app.tasks.poses.fitting import FitAssessment

SHOW_DEVIATION = Setting("deviation", False)
MESH_STYLE = Setting("mesh_style", "translucent")
MESH_STYLES = ("translucent", "outline", "solid")
_GRADE_COLOURS = {"good": (40, 220, 140), "uncertain": (250, 215, 60), "bad": (255, 60, 70)}
_UNASSESSED_COLOUR = (190, 195, 205)
_FILL_OPACITY_RATIO = 0.6
"""The opacity of a translucent mesh, relative to `Style.opacity`."""


@dataclass(frozen=True, eq=False)
class PoseSummary(InstanceSummary):
    """An instance summary with the meshes in their instance colours, and the optional deviation heat map."""

    meshes: tuple[MeshInstance, ...]
    deviation: HeatMap | None


class PoseDrawing(InstanceDrawing):
    """Draws poses. The editable ones come straight from `controller`, so that an edit shows in the next frame."""

    def __init__(self, context: AppContext, controller: PoseEditController) -> None:
        super().__init__(context.editing, context.scan_presenter.primary_canvas)
        self.poses: dict[int, Pose] = {}
        """The editable poses by id, in picking order."""
        self.assessments: dict[int, FitAssessment] = {}
        """By id. A pose has none until the worker has assessed it."""
        self._context = context
        self._controller = controller
        self._table_summary = InstanceSummary([], {}, {}, {})
        self._table_state: object = None
        self._is_primary_editable = False
        for signal in (context.editing.edit_applied, controller.fit_service.changed):
            signal.connect(self.update_poses)

    @property
    def current_summary(self) -> InstanceSummary:
        """The editable poses, in the colours of their fit."""
        return self._table_summary

    def compute_scores(self, scan: ScanOrCloud, ground_truth: LayerSnapshot, prediction: LayerSnapshot) -> Scores:
        assert prediction.prediction is not None
        return get_task(LAYER).metrics.compute_scores(
            scan, ground_truth.pixels, ground_truth.metadata, prediction.prediction
        )

    def get_colour_table(self, canvas: ScanCanvas, style: Style) -> np.ndarray:
        return super().get_colour_table(canvas, style if _shows_masks(style) else replace(style, overlay=False))

    def summarise_instances(
        self, scan: ScanOrCloud, snapshot: LayerSnapshot, colours: dict[int, Colour], style: Style
    ) -> InstanceSummary:
        assert isinstance(scan, Scan)  # a cloud has no poses layer
        summary = super().summarise_instances(scan, snapshot, colours, style)
        project = self._context.workspace.project
        assert project is not None
        library = open_project_library(project, scan.path)
        poses = {pose.id: pose for pose in get_poses(snapshot.metadata)}
        meshes = []
        for pose in poses.values():
            mesh = library.get_mesh(pose.object)
            load_shape(mesh)
            render_pose(scan, mesh, pose.pose)  # fills the cache, so that an edit renders only the pose that it changes
            meshes.append(MeshInstance.from_pose(mesh, pose, summary.colours.get(pose.id, _UNASSESSED_COLOUR)))
        heat_map = None
        if style.get_setting(SHOW_DEVIATION):
            deviations = measure_parts(scan, library, snapshot.pixels, snapshot.metadata)
            heat_map = HeatMap.from_distances(
                1000 * merge_distances(scan.shape, deviations, fill_missing=True),
                style.get_setting(TOLERANCE_MM),
            )
        parts = [
            replace(part, name=library[part.name].display_name, box3d=compute_amodal_box(poses[part.id], library))
            for part in summary.parts
            if part.id in poses
        ]
        return PoseSummary(parts, summary.colours, summary.contours, summary.attributes, tuple(meshes), heat_map)

    def update_overlays(self, canvas: ScanCanvas, summary: InstanceSummary | None, style: Style) -> None:
        pose_summary = summary if isinstance(summary, PoseSummary) and style.overlay else None
        canvas.set_overlay("deviation", pose_summary.deviation if pose_summary else None)
        super().update_overlays(canvas, summary if _shows_masks(style) or style.boxes else None, style)
        is_primary = canvas is self._primary_canvas
        if is_primary:
            has_labels = self._context.has_labels(LAYER) and not self._context.display.is_comparing_models
            self._is_primary_editable = has_labels or not style.is_comparing
            self.update_poses()
        if style.is_comparing or not is_primary:
            scan = canvas.scan
            overlay = MeshOverlay(pose_summary.meshes, scan.camera, is_solid=True) if pose_summary and scan else None
            canvas.set_overlay("meshes", overlay)

    def update_poses(self) -> None:
        """Update the table and the meshes on the primary canvas from the controller's poses."""
        controller, scan, style = self._controller, self._context.workspace.scan, self._context.display.style
        library = controller.library
        if not library or scan is None or scan is not self._primary_canvas.scan or self._editing.task != LAYER:
            self._update_table(None, {}, {})
            self._primary_canvas.set_overlay("meshes", None)
            return
        poses = controller.poses if self._is_primary_editable else {}
        self._update_table(scan, poses, controller.fit_service.get_assessments(library, poses))
        if style.is_comparing:
            return
        colours, selection = self._table_summary.colours, self._editing.selection
        instances = [
            MeshInstance.from_pose(library[pose.object], pose, colours[pose.id], is_selected=pose.id in selection)
            for pose in poses.values()
        ] + [
            MeshInstance.from_pose(library[pose.object], pose, _UNASSESSED_COLOUR)
            for pose in controller.fit_service.provisional_poses
        ]
        is_filled = style.get_setting(MESH_STYLE) == "translucent" and not style.get_setting(SHOW_DEVIATION)
        fill_opacity = _FILL_OPACITY_RATIO * style.opacity if is_filled else 0
        overlay = MeshOverlay(tuple(instances), scan.camera, fill_opacity, is_solid=_shows_masks(style))
        self._primary_canvas.set_overlay("meshes", overlay if instances and style.overlay else None)

    def _update_table(self, scan: Scan | None, poses: dict[int, Pose], assessments: dict[int, FitAssessment]) -> None:
        library = self._controller.library
        state = library, [(pose.id, pose.pose.tobytes()) for pose in poses.values()], assessments
        if state == self._table_state:
            return
        self._table_state, self.assessments = state, assessments
        self.poses = {pose.id: pose for pose in sort_by_picking_order([*poses.values()], library)} if library else {}
        colours = dict.fromkeys(poses, _UNASSESSED_COLOUR) | {
            instance_id: _GRADE_COLOURS[assessment.grade] for instance_id, assessment in assessments.items()
        }
        parts = [self._create_part(scan, pose) for pose in self.poses.values()] if scan else []
        self._table_summary = InstanceSummary(parts, colours, {}, {})
        self.summary_changed.emit()

    def _create_part(self, scan: Scan, pose: Pose) -> Part:
        box = self._controller.compute_box(pose)
        corners = ImageProjection(scan.camera).project_points(box.corners)[0].clip(0, scan.shape[::-1]).astype(int)
        image_box = (*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist())
        return Part(pose.id, self._controller.get_mesh(pose).display_name, pose.effective_score, 0, image_box, box)


def _shows_masks(style: Style) -> bool:
    return style.is_comparing or style.get_setting(MESH_STYLE) == "solid"
