"""The valid points of a scene's views as one point cloud."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.scan import Scan, check_point_count

_DEFAULT_GREY_LEVEL = 160


@dataclass(frozen=True, eq=False)
class MergedCloud(PointCloud):
    """The points of `views`, view by view in raster order. The local frame has the world's axes."""

    views: Sequence[Scan] = field(kw_only=True)
    offsets: np.ndarray = field(kw_only=True)
    """The index of each view's first point, followed by the point count."""
    pixel_indices: np.ndarray = field(kw_only=True)
    """N int32: each point's flat pixel index in its view."""

    @classmethod
    def from_views(cls, views: Sequence[Scan]) -> Self:
        """Merge the posed `views`. The origin is the first camera, so that float32 suffices for map coordinates."""
        offsets = np.cumsum([0, *(np.count_nonzero(view.valid) for view in views)])
        check_point_count(point_count := int(offsets[-1]))
        source_transform = np.eye(4)
        assert views[0].pose is not None
        source_transform[:3, 3] = views[0].pose[:3, 3]
        has_colours = any(view.picture is not None for view in views)
        cloud = cls(
            np.empty((point_count, 3), np.float32),
            np.ones(point_count, bool),
            np.full((point_count, 3), _DEFAULT_GREY_LEVEL, np.uint8) if has_colours else None,
            source_transform=source_transform,
            views=views,
            offsets=offsets,
            pixel_indices=np.empty(point_count, np.int32),
        )
        for view_index, (view, pose) in enumerate(zip(views, cloud.sensor_poses, strict=True)):
            span = cloud.get_span(view_index)
            cloud.pixel_indices[span] = pixels = np.flatnonzero(view.valid)
            cloud.points[span] = transform_points(pose, view.get_points_at(pixels))
            if cloud.colours is not None and view.picture is not None:
                cloud.colours[span] = view.picture.reshape(view.valid.size, -1)[pixels]
        return cloud

    @cached_property
    def sensor_poses(self) -> np.ndarray:
        """K x 4 x 4 transforms from each view's camera frame to the local frame."""
        return np.linalg.inv(self.source_transform) @ np.array([view.pose for view in self.views])

    @cached_property
    def point_spacing(self) -> float:
        """The spacing within one view, in metres, since parts of the surface are in no other."""
        return float(np.median([view.point_spacing for view in self.views]))

    def get_span(self, view_index: int) -> slice:
        """Return the range of the points of the view `view_index`."""
        return slice(int(self.offsets[view_index]), int(self.offsets[view_index + 1]))

    def find_view(self, point_index: int) -> int:
        """Return the index of the view that contains the point `point_index`."""
        return int(np.searchsorted(self.offsets, point_index, "right")) - 1

    def group_by_view(self, indices: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each view that contains some of the point `indices`, with their positions in `indices`."""
        order = np.argsort(indices, kind="stable")
        for view_index, positions in enumerate(np.split(order, np.searchsorted(indices[order], self.offsets[1:-1]))):
            if len(positions):
                yield view_index, positions

    def gather_values(self, view_index: int, image: np.ndarray) -> np.ndarray:
        """Return the values in the H x W `image` at the points of the view `view_index`."""
        return image.take(self.pixel_indices[self.get_span(view_index)])

    def scatter_values(self, view_index: int, values: np.ndarray) -> np.ndarray:
        """Return the H x W image of the view `view_index` from the cloud's N `values`, with 0 where it has no point."""
        image, span = np.zeros(self.views[view_index].shape, values.dtype), self.get_span(view_index)
        image.ravel()[self.pixel_indices[span]] = values[span]
        return image
