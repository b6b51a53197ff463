"""The geometry of a transform gizmo: its handles on screen, and the transform that dragging one produces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from scanmend.app.core.parts import Box3D
from scanmend.app.editing.rigid_transforms import make_axis_rotation, make_translation
from scanmend.app.editing.screen_projection import ScreenProjection, compute_pixel_size, project_point

RING_RADIUS_PX = 52
_GRAB_DISTANCE_PX = 7
_ARROW_RADII = np.linspace(1.15, 1.7, 8)
"""The points of an arrow, in ring radii. Arrows start outside the rings, so that an edge-on ring covers none."""
_DEPTH_HANDLE_OFFSET_PX = np.array([-1, 1]) * RING_RADIUS_PX
_MIN_RING_SCREEN_RADIUS = 0.55
"""In ring radii. The points of a ring that project nearer to the centre are omitted, as that area drags the body."""
_RING_ANGLES = np.linspace(0, 2 * np.pi, 73)
_MAX_AXIS_VIEW_COSINE = 0.93
"""An axis that is nearer to the view direction has no arrow, since a pixel would move it too far."""
_MIN_RING_VIEW_COSINE = 0.4
"""A ring that is nearer to edge-on is dragged along its tangent, not around its centre."""
_MIN_BOX_EDGE_METRES = 1e-3


class Handle(NamedTuple):
    """One handle of a `Gizmo`."""

    kind: Literal["plane", "depth", "arrow", "ring", "face"]
    """`plane` translates parallel to the view, `depth` along the line of sight, and `face` resizes the box."""
    axis: int = 0
    """The index of the box's axis, for an arrow, a ring or a face."""
    sign: int = 1
    """The direction along the axis, for an arrow or a face."""


@dataclass(frozen=True, eq=False)
class Gizmo:
    """Handles of constant screen size at the centre of `box` and along its axes, as `projection` shows them."""

    box: Box3D
    projection: ScreenProjection
    is_resizable: bool = False

    @cached_property
    def handles(self) -> dict[Handle, np.ndarray]:
        """The N x 2 screen positions along each handle, in order of picking priority. NaN marks a gap in a ring."""
        box, projection = self.box, self.projection
        if projection.project_points(box.centre[None])[1][0] <= 0:
            return {}
        handles = {
            Handle("plane"): self._screen_centre[None],
            Handle("depth"): self._screen_centre[None] + _DEPTH_HANDLE_OFFSET_PX,
        }
        for index, axis in enumerate(box.axes.T):
            if abs(cosine := axis @ self._view_direction) > _MAX_AXIS_VIEW_COSINE:
                continue
            arrow_points = box.centre + np.outer(_ARROW_RADII, axis) * self._radius / np.sqrt(1 - cosine**2)
            handles[Handle("arrow", index)] = projection.project_points(arrow_points)[0]
            for sign in (-1, 1) if self.is_resizable else ():
                face_centre = self._get_face_centre(Handle("face", index, sign))
                handles = {Handle("face", index, sign): projection.project_points(face_centre[None])[0]} | handles
        for index, axis in enumerate(box.axes.T):
            first_axis = box.axes[:, index - 1]
            offsets = np.outer(np.cos(_RING_ANGLES), first_axis) + np.outer(
                np.sin(_RING_ANGLES), np.cross(axis, first_axis)
            )
            positions = projection.project_points(box.centre + self._radius * offsets)[0]
            screen_radii = np.linalg.norm(positions - self._screen_centre, axis=1)
            positions[screen_radii < _MIN_RING_SCREEN_RADIUS * RING_RADIUS_PX] = np.nan
            handles[Handle("ring", index)] = positions
        return handles

    def pick_handle(self, position: np.ndarray) -> Handle | None:
        """Return the handle at the screen `position`, or None. Where rings cross, the nearest wins."""
        distances = {
            handle: np.nanmin(np.linalg.norm(positions - position, axis=1), initial=np.inf)
            for handle, positions in self.handles.items()
        }
        candidates = [handle for handle, distance in distances.items() if distance <= _GRAB_DISTANCE_PX]
        return min(candidates, key=lambda handle: distances[handle] * (handle.kind == "ring"), default=None)

    def compute_transform(self, handle: Handle, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the 4 x 4 transform for a drag of `handle`, which is no face, between two screen positions."""
        centre, axis = self.box.centre, self.box.axes[:, handle.axis]
        match handle.kind:
            case "plane":
                return make_translation(np.subtract(*self._intersect_plane(self.projection.axes[:, 2], end, start)))
            case "depth":
                return make_translation(self._view_direction * (start - end)[1] * self._radius / RING_RADIUS_PX)
            case "ring":
                return make_axis_rotation(centre, axis * self._compute_angle(axis, start, end))
        return make_translation(axis * self._compute_distance(centre, axis, end - start))

    def compute_tumble(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the rotation for a drag of the body: out of the view plane near its centre, else within it."""
        radius_px = self.box.size.max() / 2 * RING_RADIUS_PX / self._radius
        if np.linalg.norm(start - self._screen_centre) < radius_px / 2:
            dx, dy = (end - start) / radius_px
            return make_axis_rotation(self.box.centre, self.projection.axes @ (dy, -dx, 0))
        axis = self.projection.axes[:, 2]
        return make_axis_rotation(self.box.centre, axis * self._compute_angle(axis, start, end))

    def compute_box(self, handle: Handle, start: np.ndarray, end: np.ndarray) -> Box3D:
        """Return `box` after a drag of any `handle`. Dragging a face leaves the opposite face in position."""
        box = self.box
        if handle.kind != "face":
            transform = self.compute_transform(handle, start, end)
            return Box3D(transform[:3] @ (*box.centre, 1), box.size, transform[:3, :3] @ box.axes)
        normal = handle.sign * box.axes[:, handle.axis]
        distance = self._compute_distance(self._get_face_centre(handle), normal, end - start)
        growth = max(distance, _MIN_BOX_EDGE_METRES - box.size[handle.axis])
        return Box3D(box.centre + normal * growth / 2, box.size + np.eye(3)[handle.axis] * growth, box.axes)

    @cached_property
    def _screen_centre(self) -> np.ndarray:
        return project_point(self.projection, self.box.centre)

    @cached_property
    def _view_direction(self) -> np.ndarray:
        return self.projection.cast_ray(self._screen_centre).direction

    @cached_property
    def _radius(self) -> float:
        """The radius of the rings in metres."""
        return RING_RADIUS_PX * compute_pixel_size(self.projection, self.box.centre)

    def _get_face_centre(self, handle: Handle) -> np.ndarray:
        return self.box.centre + handle.sign * self.box.axes[:, handle.axis] * self.box.size[handle.axis] / 2

    def _intersect_plane(self, normal: np.ndarray, *positions: np.ndarray) -> list[np.ndarray]:
        return [self.projection.cast_ray(position).intersect_plane(self.box.centre, normal) for position in positions]

    def _compute_distance(self, point: np.ndarray, direction: np.ndarray, screen_offset: np.ndarray) -> float:
        """Return the metres along `direction` by which `point` follows `screen_offset`."""
        origin, tip = self.projection.project_points(np.array([point, point + direction * self._radius]))[0]
        screen_axis = tip - origin
        return float(self._radius * (screen_offset @ screen_axis) / max(screen_axis @ screen_axis, 1))

    def _compute_angle(self, axis: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
        """Return the radians about `axis` for a drag between two screen positions."""
        if abs(axis @ self._view_direction) < _MIN_RING_VIEW_COSINE:
            tangent = np.cross(self._view_direction, axis)  # the motion of the point that faces the viewer
            return self._compute_distance(self.box.centre, tangent, end - start) / self._radius
        start_offset, end_offset = np.array(self._intersect_plane(axis, start, end)) - self.box.centre
        return float(np.arctan2(np.cross(start_offset, end_offset) @ axis, start_offset @ end_offset))
