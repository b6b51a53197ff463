"""The camera and the resolution of one frame of a 3D view."""

from typing import NamedTuple

from scanmend.app.editing.orbit_camera import OrbitCamera

_FOCUS_TO_NEAR_PLANE_RATIO = 100


class FrameCamera(NamedTuple):
    """A view from `orbit` of `width` x `height` device pixels."""

    orbit: OrbitCamera
    width: int
    height: int
    downscale: int = 1
    """The width of a rendered pixel, in device pixels. It exceeds 1 in a coarse frame."""

    @property
    def render_size(self) -> tuple[int, int]:
        """The width and height in rendered pixels."""
        return -(-self.width // self.downscale), -(-self.height // self.downscale)

    @property
    def focal_length(self) -> float:
        """The focal length in rendered pixels."""
        return self.orbit.compute_intrinsics(*self.render_size).fx

    @property
    def clipping_range(self) -> tuple[float, float]:
        """The distances of the near and far planes, in world units."""
        distance = self.orbit.distance
        return distance / _FOCUS_TO_NEAR_PLANE_RATIO, distance + 2 * self.orbit.scene_radius
