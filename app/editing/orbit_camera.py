"""The camera of a 3D view."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from scanmend.app.core.camera import Camera, compute_look_at_pose
from scanmend.app.core.point_source import PointSource, sample_valid_indices
from scanmend.app.core.scan import Scan
from scanmend.app.editing.up_direction import estimate_up_direction, get_sensor_poses

_SENSOR_HALF_EXTENT = 0.52
"""Half of the initial view as a fraction of the image size, which leaves a 2% margin."""
_SIDE_VIEW_PITCH = -1.42
"""Radians from the top view. It is 9 degrees above horizontal, so that the floor is visible."""
_SIDE_VIEW_DISTANCE_FACTOR = 1.5
_MAX_LEVEL_VIEW_COSINE = 0.6
"""Below this cosine between the initial view direction and `up`, the side view also turns a quarter turn."""
_INITIAL_ELEVATION = 0.45
"""The tangent of the angle above the horizon from which a cloud without a sensor is first seen."""
_BOUNDS_SAMPLE_COUNT = 20_000
_BOUNDS_PERCENTILES = (1, 99)
_MAX_HORIZON_COSINE = 0.9
"""Above this cosine between the view direction and `up`, the horizon is undefined."""
_MIN_DISTANCE_RATIO = 1e-5
_MAX_DISTANCE_RATIO = 30
"""The limits of `distance`, as multiples of `scene_radius`."""


@dataclass(frozen=True, eq=False)
class OrbitCamera:
    """A camera that looks at the 3D point `target` from `distance`, in the frame and unit of the displayed data."""

    target: np.ndarray
    distance: float
    half_fov_tangents: tuple[float, float]
    """Tangents of the horizontal and vertical half angles that must fit the view."""
    axes: np.ndarray
    """3 x 3. Its columns are the camera's right, down and forward directions."""
    scene_radius: float
    """An upper bound on the distance of any point from the initial `target`."""
    up: np.ndarray
    """The unit axis of horizontal rotation, which keeps the horizon level."""
    is_orthographic: bool = False

    @classmethod
    def from_sensor(cls, scan: Scan) -> Self:
        """Create the view from the sensor of `scan`, in metres in the scan's camera frame."""
        height, width = scan.shape
        camera, distance = scan.camera, scan.median_depth
        return cls(
            target=camera.unproject_pixels(np.array(width / 2), np.array(height / 2), np.array(distance)).astype(float),
            distance=distance,
            half_fov_tangents=(_SENSOR_HALF_EXTENT * width / camera.fx, _SENSOR_HALF_EXTENT * height / camera.fy),
            axes=np.eye(3),
            scene_radius=3 * float(scan.depth.max()) + distance,
            up=estimate_up_direction(scan),
        )

    @classmethod
    def from_source(cls, source: PointSource) -> Self:
        """Create the initial view of `source`: from its sensor if it has one, and containing all but its outliers."""
        if isinstance(source, Scan):
            return cls.from_sensor(source)
        points, up = source.get_points_at(sample_valid_indices(source)), estimate_up_direction(source)
        sensor_poses = get_sensor_poses(source, points)
        axes = sensor_poses[0, :3, :3] if len(sensor_poses) else _compute_elevated_axes(up)
        return replace(cls.from_points(points if len(points) else np.zeros((1, 3)), axes), up=up)

    @classmethod
    def from_side(cls, source: PointSource, up: np.ndarray | None = None) -> OrbitCamera:
        """Create a view of `source` from just above the horizon, at right angles to the initial view.

        The unit vector `up` overrides the estimated up direction.
        """
        initial_view = cls.from_source(source)
        initial_view = initial_view if up is None else initial_view.set_up_direction(up)
        is_level = abs(initial_view.axes[:, 2] @ initial_view.up) < _MAX_LEVEL_VIEW_COSINE
        top_view = initial_view.rotate_to_top_view()
        return top_view.rotate_view(is_level * np.pi / 2, _SIDE_VIEW_PITCH).zoom_view(_SIDE_VIEW_DISTANCE_FACTOR)

    @classmethod
    def from_points(cls, points: np.ndarray, axes: np.ndarray) -> Self:
        """Create a view with the 3 x 3 `axes` that contains the N x 3 `points`, except outliers."""
        sampled_points = points[:: len(points) // _BOUNDS_SAMPLE_COUNT | 1]
        lower, upper = np.percentile(sampled_points, _BOUNDS_PERCENTILES, axis=0)
        diagonal = float(np.linalg.norm(upper - lower)) or 1.0
        return cls(
            target=(lower + upper) / 2,
            distance=1.7 * diagonal,
            half_fov_tangents=(0.3, 0.3),
            axes=axes,
            scene_radius=20 * diagonal,
            up=-axes[:, 1],
        )

    @classmethod
    def from_direction(cls, direction: np.ndarray, up: np.ndarray) -> Self:
        """Create a view of the unit cube around the origin, with the camera along the 3D vector `direction`."""
        axes = compute_look_at_pose(direction, np.zeros(3), -up)[:3, :3]
        return cls(target=np.zeros(3), distance=3.2, half_fov_tangents=(0.27, 0.27), axes=axes, scene_radius=4, up=up)

    @property
    def eye(self) -> np.ndarray:
        """The camera's position."""
        return self.target - self.distance * self.axes[:, 2]

    def compute_intrinsics(self, width: int, height: int) -> Camera:
        """Return the intrinsics for a view of `width` x `height` pixels, with the origin at its top left corner."""
        focal_length = max(min(width / 2 / self.half_fov_tangents[0], height / 2 / self.half_fov_tangents[1]), 1)
        return Camera(focal_length, focal_length, width / 2, height / 2)

    def project_points(self, points: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """Project the N x 3 `points` into a view of `width` x `height` pixels.

        Returns N x 2 (x, y) positions in pixels, and N depths, which are 0 or less behind the camera.
        """
        world_to_view = np.column_stack([self.axes.T, -self.axes.T @ self.eye])
        x, y, depths = (cv2.transform(points[None], world_to_view)[0] if len(points) else points).T
        camera = self.compute_intrinsics(width, height)
        divisor = np.float32(self.distance) if self.is_orthographic else np.maximum(depths, 1e-9)
        scale = np.float32(camera.fx) / divisor
        return np.stack([x * scale + camera.cx, y * scale + camera.cy]).T, depths

    def rotate_view(self, yaw: float, pitch: float) -> OrbitCamera:
        """Return the perspective view rotated about `target`, with a level horizon.

        `yaw` and `pitch` are in radians, and positive for a drag of the scene to the right and downwards.
        """
        right = np.cross(self.up, np.cross(self.axes[:, 0], self.up))
        forward = self.axes[:, 2]
        if abs(forward @ self.up) < _MAX_HORIZON_COSINE:
            right = np.cross(forward, self.up) * np.sign(np.cross(forward, self.up) @ self.axes[:, 0])
        level_axes = compute_look_at_pose(np.zeros(3), forward, np.cross(forward, right))[:3, :3]
        yaw_rotation, pitch_rotation = cv2.Rodrigues(-yaw * self.up)[0], cv2.Rodrigues(np.array([-pitch, 0, 0.0]))[0]
        return replace(self, axes=yaw_rotation @ level_axes @ pitch_rotation, is_orthographic=False)

    def set_up_direction(self, up: np.ndarray) -> OrbitCamera:
        """Return the view that orbits about the unit vector `up`, rolled so that `up` points up on the screen."""
        forward = self.axes[:, 2]
        if abs(forward @ up) > _MAX_HORIZON_COSINE:
            return replace(self, up=up)
        return replace(self, up=up, axes=compute_look_at_pose(np.zeros(3), forward, -up)[:3, :3])

    def rotate_to_top_view(self) -> OrbitCamera:
        """Return the view along `-up` whose right axis is nearest to the current one."""
        pose = compute_look_at_pose(np.zeros(3), -self.up, np.cross(-self.up, self.axes[:, 0]))
        return replace(self, axes=pose[:3, :3])

    def look_from_direction(self, direction: np.ndarray) -> OrbitCamera:
        """Return the orthographic view from along the coordinate axis `direction`, with `up` upwards if it can be."""
        is_vertical = abs(direction @ self.up) > _MAX_HORIZON_COSINE
        preferred_down = np.cross(-direction, self.axes[:, 0]) - 1e-3 * self.axes[:, 2] if is_vertical else -self.up
        preferred_down = preferred_down - direction * (preferred_down @ direction)
        down = np.sign(preferred_down) * np.eye(3)[np.abs(preferred_down).argmax()]
        axes = np.column_stack([np.cross(down, -direction), down, -direction])
        return replace(self, axes=axes, is_orthographic=True)

    def align_to_axis(self, view_name: str) -> OrbitCamera:
        """Return the orthographic view, level with the floor, for the `view_name` "top", "front" or "side"."""
        right = np.array([1.0, 0, 0]) - self.up[0] * self.up
        right /= np.linalg.norm(right)
        back = np.cross(self.up, right)
        axes = {"top": (right, -back, -self.up), "front": (right, -self.up, back), "side": (back, -self.up, -right)}
        return replace(self, axes=np.column_stack(axes[view_name]), is_orthographic=True)

    def pan_view(self, offset_x: float, offset_y: float) -> OrbitCamera:
        """Return the view with the scene shifted right by `offset_x` and down by `offset_y`, times `distance`."""
        return replace(self, target=self.target - self.axes[:, :2] @ (offset_x, offset_y) * self.distance)

    def zoom_view(self, factor: float, anchor: tuple[float, float] = (0, 0)) -> OrbitCamera:
        """Return the view with `distance` times `factor`. The normalised image point `anchor` (x, y) stays fixed."""
        min_factor = self.scene_radius * _MIN_DISTANCE_RATIO / self.distance
        max_factor = _MAX_DISTANCE_RATIO * self.scene_radius / self.distance
        factor = float(np.clip(factor, min_factor, max_factor))
        panned_view = self.pan_view(anchor[0] * (factor - 1), anchor[1] * (factor - 1))
        return replace(panned_view, distance=self.distance * factor)


def _compute_elevated_axes(up: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 axes of a camera that looks slightly down, with the x axis pointing right if it is not `up`."""
    backward = np.cross(np.eye(3)[0 if abs(up[0]) < _MAX_HORIZON_COSINE else 1], up)
    return compute_look_at_pose(backward / np.linalg.norm(backward) + _INITIAL_ELEVATION * up, np.zeros(3), -up)[:3, :3]
