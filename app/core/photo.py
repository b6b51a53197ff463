"""One image of an image set, upright and at a working size. Its pixels are decoded on first use."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from scanmend.app.core.background_segmentation import segment_foreground
from scanmend.app.core.photo_camera import PhotoCamera

_AXIS_SIGNS = {2: (-1, 1), 3: (-1, -1), 4: (1, -1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}
"""The direction of x and y for each EXIF orientation. Orientations from 5 swap the axes first."""
_ASPECT_RATIO_TOLERANCE = 0.02
_MIN_TRANSPARENT_FRACTION = 0.01
"""An alpha channel is a mask only if a larger fraction of it is transparent."""


def get_photo_names(paths: Sequence[Path]) -> list[str]:
    """Return the unique name of each photo: its path relative to the common directory of `paths`."""
    directories = {path.parent for path in paths}
    if len(directories) < 2:
        return [path.name for path in paths]
    common_directory = os.path.commonpath(list(directories))
    return [path.relative_to(common_directory).as_posix() for path in paths]


@dataclass(frozen=True, eq=False)
class Photo(ABC):
    """An image with its mask and optional camera. A subclass reads the files."""

    name: str
    """The name from `get_photo_names`."""
    path: Path
    full_size: tuple[int, int]
    """The width and height of the upright image."""
    size: tuple[int, int]
    """The working width and height."""
    orientation: int
    """The EXIF orientation, from 1 to 8."""
    camera: PhotoCamera | None = None
    """The camera, with intrinsics for the working size."""

    @abstractmethod
    def read_pixels(self, size: tuple[int, int]) -> np.ndarray:
        """Decode the upright H x W x 4 uint8 RGBA at `size` (width, height), with the file's alpha."""

    @abstractmethod
    def read_mask_file(self) -> np.ndarray | None:
        """Return the H x W uint8 sidecar mask at the working size, or None if there is none."""

    @abstractmethod
    def read_lens(self) -> tuple[str, float | None]:
        """Return an EXIF identifier of the lens and zoom, and the focal length over the image diagonal if known."""

    def replace_camera(self, *, camera: PhotoCamera) -> Self:
        """Return a copy with `camera`, which shares the cached pixels and masks."""
        copy = replace(self, camera=camera)
        vars(copy).update(vars(self) | vars(copy))
        return copy

    @property
    def is_transposed(self) -> bool:
        """Whether the EXIF orientation swaps the width and height."""
        return self.orientation > 4

    @property
    def stored_size(self) -> tuple[int, int]:
        """The width and height in the file, before the EXIF orientation is applied."""
        return self.full_size[::-1] if self.is_transposed else self.full_size

    def compute_upright_transform(self, size: tuple[float, float]) -> np.ndarray:
        """Return the 3 x 3 transform from stored pixels to those of the upright image of `size` (width, height)."""
        signs = np.array(_AXIS_SIGNS.get(self.orientation, (1, 1)))
        axes = np.eye(2)[::-1] if self.is_transposed else np.eye(2)
        return np.vstack([np.column_stack([signs[:, None] * axes, (signs < 0) * np.subtract(size, 1)]), (0, 0, 1)])

    def apply_orientation(self, stored: np.ndarray) -> np.ndarray:
        """Apply the EXIF orientation to the H x W array `stored`."""
        step_x, step_y = _AXIS_SIGNS.get(self.orientation, (1, 1))
        return (stored.T if self.is_transposed else stored)[::step_y, ::step_x]

    def matches_aspect_ratio(self, size: tuple[float, ...]) -> bool:
        """Return whether `size` (width, height) has the aspect ratio of the upright photo."""
        return (
            abs(size[0] * self.full_size[1] - size[1] * self.full_size[0])
            <= _ASPECT_RATIO_TOLERANCE * size[0] * self.full_size[1]
        )

    @cached_property
    def pixels(self) -> np.ndarray:
        """The H x W x 4 RGBA at the working size."""
        return self.read_pixels(self.size)

    @cached_property
    def source_mask(self) -> np.ndarray | None:
        """The H x W mask from a sidecar file or else from the alpha channel, or None if there is neither."""
        if (mask := self.read_mask_file()) is not None:
            return mask
        alpha = cv2.extractChannel(self.pixels, 3)
        return alpha if np.count_nonzero(alpha < 128) > _MIN_TRANSPARENT_FRACTION * alpha.size else None

    @cached_property
    def mask(self) -> np.ndarray:
        """The H x W mask with 255 on the object: `source_mask`, or else the result of background segmentation."""
        return segment_foreground(self.pixels[..., :3]) if self.source_mask is None else self.source_mask

    def undistort_image(self, image: np.ndarray) -> np.ndarray:
        """Remove the lens distortion from `image`, which has the working size."""
        if self.camera is None or not self.camera.distortion.any():
            return image
        coordinates = self.camera.compute_undistortion_map(self.camera.intrinsics, self.size)
        return cv2.remap(
            image, coordinates[..., 0], coordinates[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
