"""The appearance of the points in a 3D view."""

import math
from dataclasses import dataclass

from scanmend.widgets.views.frame_camera import FrameCamera

_MIN_POINT_SIZE_PX = 1.5
_MAX_POINT_SIZE_PX = 14
_POINT_OVERLAP_FACTOR = 1.25
"""The size of a point relative to the point spacing, so that surfaces have no gaps."""


@dataclass(frozen=True)
class PointStyle:
    """The appearance of the points."""

    size: int = 0
    """The width in screen pixels, or 0 for the width that leaves no gaps."""
    has_eye_dome_lighting: bool = True

    def compute_point_size(self, frame: FrameCamera, point_spacing: float, device_pixel_ratio: float) -> int:
        """Return the width of a point in the rendered pixels of `frame`. `point_spacing` is in metres."""
        pixel_ratio = device_pixel_ratio / frame.downscale
        if self.size:
            return max(round(self.size * pixel_ratio), 1)
        size = _POINT_OVERLAP_FACTOR * point_spacing * frame.focal_length / frame.orbit.distance
        return math.ceil(min(max(size, _MIN_POINT_SIZE_PX * pixel_ratio), _MAX_POINT_SIZE_PX * pixel_ratio))
