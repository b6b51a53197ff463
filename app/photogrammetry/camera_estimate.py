"""The cameras that were estimated for an image set, with the result of their verification."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import numpy as np

from scanmend.app.core.photo_camera import PhotoCamera


class EstimationMethod(StrEnum):
    """The evidence to which the cameras were fitted."""

    FEATURES = auto()
    SILHOUETTES = auto()


class Rejection(StrEnum):
    """The reason why a camera, or a set of cameras, is not verified."""

    NO_SILHOUETTES = auto()
    INCONSISTENT = auto()
    AMBIGUOUS = auto()
    IMPRECISE = auto()


@dataclass(frozen=True, eq=False)
class CameraEstimate:
    """The result of `estimate_cameras`. Its keys are image indices."""

    method: EstimationMethod
    cameras: Mapping[int, PhotoCamera] = field(default_factory=dict)
    """In a world with Y up, around the object. There can be cameras despite `rejection`, if they are the best guess."""
    rejection: Rejection | None = None
    photo_rejections: Mapping[int, Rejection] = field(default_factory=dict)
    """The unverified photos of a verified set. Such a photo has a camera only if many features support it."""
    placed_indices: tuple[int, ...] = ()
    """The photos that were placed by their silhouettes, among cameras from features."""

    def to_json(self) -> dict[str, Any]:
        """Return the content for the cache."""
        return {
            "method": self.method,
            "cameras": {
                str(index): [camera.intrinsics.tolist(), camera.pose.tolist(), camera.size, camera.distortion.tolist()]
                for index, camera in self.cameras.items()
            },
            "rejection": self.rejection,
            "photo_rejections": {str(index): rejection for index, rejection in self.photo_rejections.items()},
            "placed_indices": self.placed_indices,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> CameraEstimate:
        """Invert `to_json`."""
        return cls(
            EstimationMethod(content["method"]),
            {
                int(index): PhotoCamera(np.array(intrinsics), np.array(pose), tuple(size), np.array(distortion))
                for index, (intrinsics, pose, size, distortion) in content["cameras"].items()
            },
            content["rejection"] and Rejection(content["rejection"]),
            {int(index): Rejection(rejection) for index, rejection in content["photo_rejections"].items()},
            tuple(content["placed_indices"]),
        )
