"""The overlay of the active pose tool: the gizmo, the poses that are being dragged, and the point pairs."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QCursor, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.camera import Camera, transform_points
from scanmend.app.editing.gizmo import Gizmo
from scanmend.app.editing.screen_projection import project_point
from scanmend.app.tasks.poses.layer import Pose
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.style.theme import WARNING
from scanmend.widgets.tasks.poses.edit_controller import PoseEditController
from scanmend.widgets.tasks.poses.mesh_overlay import MeshInstance, MeshOverlay
from scanmend.widgets.tasks.poses.tools import MOVE, PAIRS, MovePose
from scanmend.widgets.views.base import create_pen
from scanmend.widgets.views.canvas import Overlay
from scanmend.widgets.views.gizmo_painting import paint_gizmo
from scanmend.widgets.views.projection import get_projection

_PREVIEW_COLOUR = (255, 255, 255)
_PREVIEW_OPACITY = 0.25
_MARKER_RADIUS_PX = 4.0


class HandlesOverlay(Overlay):
    """Paints from the current gesture and selection, so that both views follow a drag."""

    def __init__(self, context: AppContext, controller: PoseEditController) -> None:
        self._context = context
        self._controller = controller

    def paint(self, painter: QPainter, view: QWidget) -> None:
        scan, tool = self._context.workspace.scan, self._context.editing.tool
        if scan and tool in (MOVE.name, PAIRS.name) and (poses := self._controller.selected_poses):
            if tool == MOVE.name:
                self._paint_gizmo(painter, view, scan.camera, poses)
            else:
                self._paint_point_pairs(painter, view, scan.camera, poses[-1])

    def _paint_gizmo(self, painter: QPainter, view: QWidget, camera: Camera, poses: list[Pose]) -> None:
        controller, gesture = self._controller, self._context.pointer.gesture
        drag = gesture if isinstance(gesture, MovePose) else None
        if drag:
            poses = [replace(pose, pose=drag.transform @ pose.pose) for pose in poses]
            instances = (MeshInstance.from_pose(controller.get_mesh(pose), pose, _PREVIEW_COLOUR) for pose in poses)
            MeshOverlay(tuple(instances), camera, _PREVIEW_OPACITY).paint(painter, view)
        gizmo = Gizmo(controller.compute_box(poses[-1]), get_projection(view, camera))
        pointer = np.array(view.mapFromGlobal(QCursor.pos()).toTuple())
        paint_gizmo(painter, gizmo, drag.handle if drag else gizmo.pick_handle(pointer))

    def _paint_point_pairs(self, painter: QPainter, view: QWidget, camera: Camera, pose: Pose) -> None:
        pairs = self._controller.get_point_pairs(pose)
        if (pending := self._controller.pending_mesh_point) and np.array_equal(pending[0].pose, pose.pose):
            pairs = [*pairs, (pending[1], transform_points(pose.pose, pending[1]))]
        projection = get_projection(view, camera)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for pen in (create_pen("black", 4), create_pen(WARNING, 2)):
            painter.setPen(pen)
            for mesh_point, target_point in pairs:
                points = transform_points(pose.pose, mesh_point), target_point
                source, target = (QPointF(*project_point(projection, point)) for point in points)
                painter.drawLine(source, target)
                painter.drawEllipse(target, _MARKER_RADIUS_PX, _MARKER_RADIUS_PX)
