"""The subsets of a point source that a 3D view sends to OpenGL."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scanmend.app.core.point_source import PointSource

_SAMPLE_SIZES = 500_000, 3_000_000


@dataclass(frozen=True, eq=False)
class PointSubset:
    """Valid points of a source. It is a `PointSource` itself, so it can be projected."""

    indices: np.ndarray
    """N flat indices into the source."""
    points: np.ndarray
    """N x 3 float32, in the source's frame."""
    point_spacing: float

    @classmethod
    def from_indices(cls, source: PointSource, indices: np.ndarray) -> Self:
        """Gather the points of `source` at the flat `indices`."""
        return cls(indices, np.ascontiguousarray(source.get_points_at(indices), np.float32), source.point_spacing)

    @classmethod
    def from_sample(cls, source: PointSource, max_count: int) -> Self:
        """Gather the valid points of `source`, or a uniform sample of at most `max_count` of them."""
        stride = -(-source.valid.size // max_count)
        if stride <= 1:
            return cls.from_indices(source, np.flatnonzero(source.valid))
        # One random point from each run, because a fixed stride would alias with the rows of a scan.
        indices = np.arange(0, source.valid.size - stride + 1, stride)
        indices += np.random.default_rng(0).integers(stride, size=len(indices))
        sample = cls.from_indices(source, indices[source.valid.ravel()[indices]])
        return cls(sample.indices, sample.points, source.point_spacing * stride**0.5)

    @property
    def shape(self) -> tuple[int]:
        """The point count."""
        return (len(self.indices),)

    @property
    def valid(self) -> np.ndarray:
        """N true values."""
        return np.ones(self.shape, bool)

    def get_points_at(self, indices: np.ndarray) -> np.ndarray:
        """Return the points at `indices`, which are positions in this subset."""
        return self.points.take(indices, axis=0)

    def select_points(self, indices: np.ndarray) -> PointSubset:
        """Return the subset at `indices`, which are positions in this subset."""
        return PointSubset(self.indices[indices], self.get_points_at(indices), self.point_spacing)


class SamplePyramid:
    """Uniform samples of `source` at a few sizes, from which coarse frames are projected. They are gathered lazily.

    Projecting a sample is faster. It also shows outliers in proportion, whereas the frontmost of all the points in a
    coarse pixel is an outlier far too often.
    """

    def __init__(self, source: PointSource) -> None:
        self._source = source
        self._samples: dict[int, PointSubset] = {}

    def get_sample(self, max_spacing: float) -> PointSubset | None:
        """Return the smallest sample whose point spacing is at most `max_spacing` metres, or else the largest.

        Return None if the source itself is not much larger than that sample.
        """
        point_count, spacing = self._source.valid.size, self._source.point_spacing
        size = next(
            (size for size in _SAMPLE_SIZES if spacing * (point_count / size) ** 0.5 <= max_spacing), _SAMPLE_SIZES[-1]
        )
        if point_count <= 2 * size:
            return None
        if size not in self._samples:
            self._samples[size] = PointSubset.from_sample(self._source, size)
        return self._samples[size]
