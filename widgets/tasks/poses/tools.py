"""The tools of the poses task."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainter

from scanmend.app.core.camera import transform_points
from scanmend.app.editing.gizmo import Gizmo, Handle
from scanmend.app.editing.screen_projection import ImageProjection, ScreenProjection, project_point
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_shape import load_shape
from scanmend.app.tasks.poses.placement import estimate_depth
from scanmend.widgets.tasks.poses.edit_controller import PoseEditController
from scanmend.widgets.tools import scan_tools
from scanmend.widgets.tools.tool import Gesture, Option, Tool, bind_to_scan_views
from scanmend.widgets.views.base import draw_text_label
from scanmend.widgets.views.projection import get_projection

NUDGE_MM = Option("nudge_mm", "Nudge", 0.5, " mm", minimum=0.01, maximum=100, decimals=2)
NUDGE_DEGREES = Option("nudge_degrees", "Nudge angle", 1.0, "°", minimum=0.1, maximum=90, decimals=1)
_MAX_CLICK_DISTANCE_PX = 3
_MIN_SEGMENT_LENGTH_PX = 10
"""With Place, a shorter drag is a click."""
_MAX_VERTEX_DISTANCE_PX = 12
"""A press that misses the selected mesh by less than this picks its nearest vertex."""
_LABEL_OFFSET = QPointF(16, 16)


class _PoseGesture(Gesture):
    """A gesture whose `positions` are in widget pixels, in which both views are treated alike."""

    @property
    def controller(self) -> PoseEditController:
        assert isinstance(self.editing.controller, PoseEditController)
        return self.editing.controller

    @property
    def projection(self) -> ScreenProjection:
        return get_projection(self.view, self.scan.camera)

    @property
    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """The widget positions of the press and of the last drag."""
        start, end = (np.array(self.view.map_to_position(self.path[index]).toTuple()) for index in (0, -1))
        return start, end

    @property
    def drag_length(self) -> float:
        """The distance between `positions`."""
        return float(np.linalg.norm(np.subtract(*self.positions)))

    def pick_pose(self, position: np.ndarray) -> tuple[Pose, np.ndarray] | None:
        """Return the nearest pose at the widget `position`, parts before containers, and the 3D point on it."""
        controller, ray = self.controller, self.projection.cast_ray(position)
        hits = [
            (pose, distance)
            for pose in controller.poses.values()
            if (distance := load_shape(controller.get_mesh(pose)).intersect_ray(pose.pose, ray)) < np.inf
        ]
        if not hits:
            return None
        pose, distance = min(hits, key=lambda hit: (controller.get_mesh(hit[0]).is_container, hit[1]))
        return pose, ray.origin + distance * ray.direction

    def pick_scan_point(self, xy: np.ndarray, reference_point: np.ndarray) -> np.ndarray:
        """Return the 3D point of the scan at the view coordinates `xy`.

        Where the 3D view shows no point, it is at the view depth of `reference_point`.
        """
        projection = self.projection
        ray = projection.cast_ray(np.array(self.view.map_to_position(xy).toTuple()))
        if self.view.is_2d:
            reference_point = np.array([0, 0, estimate_depth(self.scan, xy)])
        elif (pixel := self.view.pick_pixel(xy)) is not None:
            reference_point = self.scan.get_points_at(np.array([pixel]))[0]
        return ray.intersect_plane(reference_point, projection.axes[:, 2])


class SelectPose(_PoseGesture):
    """Selects the clicked pose. With a modifier, it adds the pose to the selection."""

    is_draggable = False

    def on_release(self) -> bool:
        hit = self.pick_pose(self.positions[0])
        retained_ids = self.editing.selection if self.has_modifier else []
        self.editing.set_selection(dict.fromkeys([*retained_ids, *([hit[0].id] if hit else [])]))
        return True


class PlacePose(_PoseGesture):
    """Fits a mesh at a click, or lays it along a drag."""

    def on_release(self) -> bool:
        start_xy, end_xy = (self._map_to_image(self.path[index]) for index in (0, -1))
        if self.drag_length >= _MIN_SEGMENT_LENGTH_PX and (start_xy != end_xy).any():
            self.controller.place_along_segment(start_xy, end_xy)
        else:
            self.controller.place_at_pixel(int(start_xy[1]) * self.scan.shape[1] + int(start_xy[0]))
        return True

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        start, end = (QPointF(*position) for position in self.positions)
        painter.drawLine(start, end)
        painter.drawEllipse(start, 5, 5)

    def _map_to_image(self, xy: np.ndarray) -> np.ndarray:
        """Return the position within the scan's image for the view coordinates `xy`."""
        if not self.view.is_2d:
            point = self.pick_scan_point(xy, self.view.viewpoint.target)
            xy = project_point(ImageProjection(self.scan.camera), point)
        return xy.clip(0, np.array(self.scan.shape[::-1]) - 0.5)


class MovePose(_PoseGesture):
    """Drags a handle of the gizmo, or the body of a pose: parallel to the view, or with a modifier in rotation."""

    transform = np.eye(4)
    """The change so far, in the camera frame."""
    handle: Handle | None = None
    _gizmo: Gizmo | None = None

    def on_press(self, xy: np.ndarray) -> None:
        self.path = [xy]
        position = self.positions[0]
        self._gizmo = create_gizmo(self.controller, self.projection)
        self.handle = self._gizmo.pick_handle(position) if self._gizmo else None
        if self.handle is None and (hit := self.pick_pose(position)):
            # A container surrounds its parts, so that a near miss of a selected part must not drag it.
            is_near_miss = self._gizmo and self.controller.get_mesh(hit[0]).is_container
            if hit[0].id not in self.editing.selection and not is_near_miss:
                self.editing.set_selection([hit[0].id])
                self._gizmo = create_gizmo(self.controller, self.projection)

    def on_drag(self, xy: np.ndarray) -> None:
        self.path[1:] = [xy]
        if self._gizmo is None or (self.drag_length <= _MAX_CLICK_DISTANCE_PX and self.transform is MovePose.transform):
            return
        if self.has_modifier and self.handle in (None, Handle("plane")):
            self.transform = self._gizmo.compute_tumble(*self.positions)
        else:
            self.transform = self._gizmo.compute_transform(self.handle or Handle("plane"), *self.positions)
        self.view.canvas.overlay_changed.emit("handles")

    def on_release(self) -> bool:
        if self.transform is not MovePose.transform:
            self.controller.transform_selected_poses(self.transform)
        elif hit := self.pick_pose(self.positions[0]):
            self.editing.set_selection([hit[0].id])
        return True

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        if self._gizmo and pointer and self.transform is not MovePose.transform:
            centre = self._gizmo.box.centre
            distance_mm = 1000 * np.linalg.norm(transform_points(self.transform, centre) - centre)
            angle = np.degrees(np.arccos(np.clip((np.trace(self.transform) - 2) / 2, -1, 1)))
            text = f"{angle:.1f}°" if angle > distance_mm else f"{distance_mm:.1f} mm"
            draw_text_label(painter, pointer + _LABEL_OFFSET, text)


class PairPoints(_PoseGesture):
    """Pairs a point on a mesh with a point in the scan: by one drag, or by two clicks in any views."""

    _is_first_half = False

    def on_press(self, xy: np.ndarray) -> None:
        self.path = [xy]
        controller = self.controller
        pending = controller.pending_mesh_point
        if pending and any(np.array_equal(pose.pose, pending[0].pose) for pose in controller.selected_poses):
            return
        self._is_first_half, controller.pending_mesh_point = True, None
        if hit := self._pick_selected_mesh(self.positions[0]) or self.pick_pose(self.positions[0]):
            pose, point = hit
            controller.pending_mesh_point = pose, transform_points(np.linalg.inv(pose.pose), point)
            self.editing.set_selection([pose.id])

    def on_release(self) -> bool:
        controller = self.controller
        if controller.pending_mesh_point and (self.drag_length > _MAX_CLICK_DISTANCE_PX or not self._is_first_half):
            (pose, mesh_point), controller.pending_mesh_point = controller.pending_mesh_point, None
            target_point = self.pick_scan_point(self.path[-1], transform_points(pose.pose, mesh_point))
            controller.add_point_pair(pose, mesh_point, target_point)
        self.view.canvas.overlay_changed.emit("handles")
        return True

    def paint_preview(self, painter: QPainter, pointer: QPointF | None) -> None:
        if self.controller.pending_mesh_point:
            painter.drawLine(*(QPointF(*position) for position in self.positions))

    def _pick_selected_mesh(self, position: np.ndarray) -> tuple[Pose, np.ndarray] | None:
        """Like `pick_pose`, for the selected pose even if others cover it, and with a margin around it."""
        for pose in self.controller.selected_poses[-1:]:
            shape, ray = load_shape(self.controller.get_mesh(pose)), self.projection.cast_ray(position)
            if (distance := shape.intersect_ray(pose.pose, ray)) < np.inf:
                return pose, ray.origin + distance * ray.direction
            vertices = transform_points(pose.pose, shape.vertices)
            distances = np.linalg.norm(self.projection.project_points(vertices)[0] - position, axis=1)
            if distances.min() < _MAX_VERTEX_DISTANCE_PX and not self.pick_pose(position):
                return pose, vertices[distances.argmin()]
        return None


def create_gizmo(controller: PoseEditController, projection: ScreenProjection) -> Gizmo | None:
    """Create the gizmo of the selected pose, or return None without a selection."""
    poses = controller.selected_poses
    return Gizmo(controller.compute_box(poses[-1]), projection) if poses else None


MOVE = Tool(
    "move",
    "Move",
    "cursor-move",
    "M",
    "Drag a part, an arrow or a ring. Shift+arrow keys move it, and Ctrl+arrow keys rotate it.",
    bind_to_scan_views(MovePose),
    (NUDGE_MM, NUDGE_DEGREES),
)
PAIRS = Tool(
    "pairs",
    "Pairs",
    "vector-line",
    "P",
    "Drag a point of a mesh to the same point in the scan, or click one and then the other. Three pairs fix a pose.",
    bind_to_scan_views(PairPoints),
)
TOOLS = (
    replace(scan_tools.SELECT, hint="Click a part to select it; Shift adds.", gestures=bind_to_scan_views(SelectPose)),
    Tool(
        "place",
        "Place",
        "cube-send",
        "I",
        "Click a part to fit a mesh to it, or drag from its thick end to its thin end.",
        bind_to_scan_views(PlacePose),
    ),
    MOVE,
    PAIRS,
    replace(
        scan_tools.LASSO, hint="Draw around a part to fit a mesh to it. Shift deletes the poses inside.", options=()
    ),
)
