"""The interface through which a 3D view draws and picks points, whether or not they lie on a grid."""

from typing import Protocol, runtime_checkable

import numpy as np

_SAMPLE_SIZE = 20_000


class PointSource(Protocol):
    """Immutable points in metres, in one frame. A flat index into an array of `shape` identifies a point."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of every per-point array, such as a layer: (H, W) for a scan, and (N,) for a cloud."""

    @property
    def valid(self) -> np.ndarray:
        """The boolean mask, of `shape`, of the points that exist."""

    @property
    def points(self) -> np.ndarray:
        """The C-contiguous float32 points, of `shape` x 3. A source other than a `Scan` stores them."""

    @property
    def point_spacing(self) -> float:
        """The typical distance between neighbouring points, in metres."""

    def get_points_at(self, indices: np.ndarray) -> np.ndarray:
        """Return the N x 3 points at the flat `indices`."""


@runtime_checkable
class PosedPointSource(Protocol):
    """A `PointSource` that several sensor positions contributed to. They determine its up direction."""

    @property
    def sensor_poses(self) -> np.ndarray:
        """K x 4 x 4 transforms from each sensor's camera frame to the frame of the points. Views start at the first."""


def sample_valid_indices(source: PointSource, sample_size: int = _SAMPLE_SIZE) -> np.ndarray:
    """Return the flat indices of the valid points among about `sample_size` evenly strided points of `source`."""
    stride = source.valid.size // sample_size | 1
    return np.flatnonzero(source.valid.ravel()[::stride]) * stride
