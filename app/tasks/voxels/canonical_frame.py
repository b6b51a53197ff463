"""The frame in which the voxel networks operate: Y up, with the object near the origin at about unit size."""

from dataclasses import dataclass

import numpy as np

from scanmend.inference.voxels.views import GridBounds

_IMAGE_UP_WEIGHT = 0.7
_ELEVATION_VARIANCE_WEIGHT = 2
"""Weights in the score of a candidate up axis, relative to the cameras' mean elevation along it."""


@dataclass(frozen=True)
class CanonicalTransform:
    """A similarity transform from the canonical frame to the world frame of an image set."""

    rotation: np.ndarray
    """3 x 3, by multiples of 90 degrees, so that grids need no resampling."""
    origin: np.ndarray
    scale: float

    @classmethod
    def from_cameras(cls, projections: np.ndarray, bounds: GridBounds) -> CanonicalTransform:
        """Create the transform that maps the unit cube to `bounds`, for the N x 3 x 4 world `projections`.

        Up is the world axis along which the cameras are high, at a constant elevation, and upright.
        """
        backward = -projections[:, 2, :3]
        down = np.cross(backward, np.cross(projections[:, 1, :3], backward))
        down /= np.linalg.norm(down, axis=1, keepdims=True)
        axes = np.vstack([np.eye(3), -np.eye(3)])
        alignments = ((backward - _IMAGE_UP_WEIGHT * down) @ axes.T).mean(axis=0)
        up = axes[(alignments - _ELEVATION_VARIANCE_WEIGHT * (backward @ axes.T).var(axis=0)).argmax()]
        right = np.abs(np.roll(up, -1))
        return cls(np.column_stack([right, up, np.cross(right, up)]), bounds.centre, bounds.side)

    def transform_projections(self, projections: np.ndarray) -> np.ndarray:
        """Convert N x 3 x 4 `projections` of world points to projections of canonical points."""
        canonical_to_world = np.vstack([np.column_stack([self.rotation * self.scale, self.origin]), (0, 0, 0, 1)])
        return projections @ canonical_to_world / self.scale

    def transform_grid(self, grid: np.ndarray, bounds: GridBounds) -> tuple[np.ndarray, GridBounds]:
        """Convert a canonical `grid` and its `bounds` to the world frame."""
        centre = self.rotation @ bounds.centre * self.scale + self.origin
        return rotate_grid(grid, self.rotation), GridBounds(centre, bounds.side * self.scale)


IDENTITY_TRANSFORM = CanonicalTransform(np.eye(3), np.zeros(3), 1.0)


def rotate_grid(grid: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Rotate the cubic `grid` about its centre by the 3 x 3 signed permutation matrix `rotation`."""
    reversed_axes = tuple(np.flatnonzero(rotation.sum(axis=1) < 0).tolist())
    return np.ascontiguousarray(np.flip(grid.transpose(np.abs(rotation).argmax(axis=1)), reversed_axes))
