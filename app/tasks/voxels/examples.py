"""Conversion of a labelled image set to a training example for the voxel networks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_types import VOXELS
from scanmend.app.core.voxel_grid import UNIT_CUBE, get_grid_bounds, resample_grid
from scanmend.app.tasks.training_config import ExampleContext
from scanmend.app.tasks.voxels.canonical_frame import IDENTITY_TRANSFORM, CanonicalTransform, rotate_grid
from scanmend.app.tasks.voxels.predictor import resolve_cameras
from scanmend.inference.voxels.views import GRID_RESOLUTION, CameraSource, ShapeExample, Views

_MIN_DOWNSAMPLED_OCCUPANCY = 0.01
"""The networks predict every voxel that the object intersects, however slightly."""


class _LazyImages(Sequence[np.ndarray]):
    """The RGBA images of `image_set` at `indices`, each read on access, since a training step samples only a few."""

    def __init__(self, image_set: ImageSet, indices: list[int]) -> None:
        self._image_set, self._indices = image_set, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._image_set.get_image(self._indices[index])


def create_shape_example(image_set: ImageSet, labels: Labels, context: ExampleContext) -> ShapeExample:
    """Create an example, in the canonical frame, from `image_set` and the voxel layer of `labels`."""
    occupancy, bounds = labels.values[VOXELS.name] > 0, get_grid_bounds(labels.metadata[VOXELS.name])
    cameras, camera_source = resolve_cameras(image_set, None) if image_set.has_cameras else ({}, CameraSource.ESTIMATED)
    if bounds is None or not cameras:  # the ground truth is assumed to fill the bounds that the default model predicts
        prediction: Any = context.load_default_model().predict(image_set)
        bounds, cameras = prediction.cube, prediction.cameras
    projections = np.stack([*cameras.values()])
    transform = IDENTITY_TRANSFORM
    if camera_source is not CameraSource.CENTRED:
        transform = CanonicalTransform.from_cameras(projections, bounds)
    resampled = resample_grid(rotate_grid(occupancy, transform.rotation.T), UNIT_CUBE, UNIT_CUBE, GRID_RESOLUTION)
    threshold = _MIN_DOWNSAMPLED_OCCUPANCY if len(occupancy) > GRID_RESOLUTION else 0.5
    views = Views(_LazyImages(image_set, [*cameras]), transform.transform_projections(projections), camera_source)
    return ShapeExample(views, resampled > threshold, bounds.side / transform.scale)
