"""The mapping between 3D points in a scan's camera frame and positions in a 2D or a 3D view."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from scanmend.app.core.camera import Camera
from scanmend.app.editing.orbit_camera import OrbitCamera

_MIN_DEPTH = 1e-6
_MIN_INCIDENCE_COSINE = 1e-3


class Ray(NamedTuple):
    """A 3D ray. `direction` is a unit vector."""

    origin: np.ndarray
    direction: np.ndarray

    def intersect_plane(self, point: np.ndarray, normal: np.ndarray) -> np.ndarray:
        """Return the intersection with the plane through `point`. It is finite even for a parallel ray."""
        cosine = self.direction @ normal
        divisor = np.copysign(max(abs(cosine), _MIN_INCIDENCE_COSINE), cosine)
        return self.origin + self.direction * ((point - self.origin) @ normal) / divisor


class ScreenProjection(Protocol):
    """A view's camera. Positions are (x, y) in the widget's pixels."""

    @property
    def axes(self) -> np.ndarray:
        """3 x 3. Its columns are the view's right, down and forward directions."""

    def project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the N x 2 positions of N x 3 `points`, and their N depths, which are 0 or less behind the camera."""

    def cast_ray(self, position: np.ndarray) -> Ray:
        """Return the ray of the points that project to `position`."""


@dataclass(frozen=True)
class ImageProjection:
    """A 2D view of an image from `camera`, magnified by `scale`, with its top left corner at `offset`."""

    camera: Camera
    scale: float = 1
    offset: tuple[float, float] = (0, 0)

    @property
    def axes(self) -> np.ndarray:
        return np.eye(3)

    def project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels = self.camera.project_points(points.clip((-np.inf, -np.inf, _MIN_DEPTH)))
        return (pixels + 0.5) * self.scale + self.offset, points[:, 2]

    def cast_ray(self, position: np.ndarray) -> Ray:
        column, row = ((position - self.offset) / self.scale - 0.5)[:, None]
        direction = self.camera.unproject_pixels(column, row, np.ones(1))[0].astype(float)
        return Ray(np.zeros(3), direction / np.linalg.norm(direction))


@dataclass(frozen=True)
class OrbitProjection:
    """A 3D view of `width` x `height` pixels through `orbit`."""

    orbit: OrbitCamera
    width: int
    height: int

    @property
    def axes(self) -> np.ndarray:
        return self.orbit.axes

    def project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.orbit.project_points(points, self.width, self.height)

    def cast_ray(self, position: np.ndarray) -> Ray:
        orbit, camera = self.orbit, self.orbit.compute_intrinsics(self.width, self.height)
        lateral = orbit.axes[:, :2] @ (position - (camera.cx, camera.cy)) / camera.fx
        if orbit.is_orthographic:
            return Ray(orbit.eye + lateral * orbit.distance, orbit.axes[:, 2])
        direction = lateral + orbit.axes[:, 2]
        return Ray(orbit.eye, direction / np.linalg.norm(direction))


def project_point(projection: ScreenProjection, point: np.ndarray) -> np.ndarray:
    """Return the (x, y) position of the 3D `point`."""
    return projection.project_points(point[None])[0][0]


def compute_pixel_size(projection: ScreenProjection, point: np.ndarray) -> float:
    """Return the metres that one widget pixel spans at the depth of the 3D `point`."""
    ray = projection.cast_ray(project_point(projection, point) + np.array([1, 0]))
    return float(np.linalg.norm(ray.intersect_plane(point, projection.axes[:, 2]) - point))
