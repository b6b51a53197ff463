"""Make training batches for the lifting network, with simulated mask and camera errors."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.inference.training.examples import Sampler
from scanmend.inference.voxels.views import (
    CROP_SIZE,
    CameraSource,
    ShapeExample,
    compute_silhouette_distance,
    crop_object,
    estimate_initial_bounds,
)

_CAMERA_SOURCES = (CameraSource.CENTRED, CameraSource.CALIBRATED, CameraSource.ESTIMATED)


@dataclass(frozen=True, kw_only=True)
class AugmentationConfig:
    """Parameters of the simulated camera and mask errors. Triples follow the order centred, calibrated, estimated."""

    view_counts: tuple[int, ...] = (1, 1, 1, 2, 3, 3, 5, 5, 8, 16)
    """A batch's view count is sampled uniformly from these. Few views are hardest, so they are most frequent."""
    max_mean_view_count: int = 6
    """With more views than this, a batch has proportionally fewer objects."""
    canonical_source_probabilities: tuple[float, float, float] = (0.88, 0.05, 0.07)
    """Probability of presenting an example with centred cameras as each camera source."""
    other_source_probabilities: tuple[float, float, float] = (0, 0.25, 0.75)
    max_error_scales: tuple[float, float, float] = (0.4, 0.25, 1.0)
    centred_error_probability: float = 0.1
    rotation_error_degrees: tuple[float, float, float] = (2, 4.5, 2)
    """Standard deviations about X, Y and Z at an error scale of 1. The azimuth, about Y, is hardest to estimate."""
    log_scale_error: float = 0.02
    position_error: float = 0.012
    """Standard deviation at an error scale of 1, as a fraction of the grid's edge length."""
    outlier_fraction: float = 0.06
    """Fraction of estimated cameras whose azimuth is wrong by 90° or 180°."""
    mask_error_probabilities: tuple[float, float, float] = (0.05, 0.25, 0.25)
    mask_error_view_fraction: float = 0.4
    random_framing_probability: float = 0.3
    max_framing_deviation: float = 0.3
    log_framing_size_range: tuple[float, float] = (-0.1, 0.8)


_DEFAULT_CONFIG = AugmentationConfig()


class ViewBatch(NamedTuple):
    """B objects with V views each."""

    images: np.ndarray
    """B x V x 4 x 64 x 64, as in a `Crop`."""
    framing: np.ndarray
    """B x V x 3, as in a `Crop`."""
    projections: np.ndarray
    """B x V x 3 x 4, from the world to crop coordinates, with errors typical of the camera source."""
    source_flags: np.ndarray
    """B x 2, from `encode_camera_source`."""
    initial_bounds: np.ndarray
    """B x 4: the centre and edge length of the initial bounds, in world units."""
    exact_projections: np.ndarray
    """B x V x 3 x 4 projections without errors."""
    is_canonical: np.ndarray
    """B flags: whether the exact cameras are upright and face the origin, as the pose network assumes."""
    occupancy: np.ndarray
    """B x 32 x 32 x 32 ground truth."""
    edge_lengths: np.ndarray
    """B edge lengths of the ground-truth grids, in world units."""


def encode_camera_source(camera_source: CameraSource) -> np.ndarray:
    """Encode `camera_source` as two flags: whether the cameras are centred, and whether they are estimated."""
    return np.array([camera_source is CameraSource.CENTRED, camera_source is CameraSource.ESTIMATED], np.float32)


def make_batch(
    draw: Sampler[ShapeExample],
    rng: np.random.Generator,
    batch_size: int,
    *,
    config: AugmentationConfig = _DEFAULT_CONFIG,
) -> ViewBatch:
    """Sample up to `batch_size` objects with `draw`, all with the same random view count."""
    view_count = int(rng.choice(config.view_counts))
    object_count = max(min(batch_size, config.max_mean_view_count * batch_size // view_count), 1)
    rows = [_make_row(draw(rng), view_count, rng, config) for _ in range(object_count)]
    return ViewBatch(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))


def _make_row(
    example: ShapeExample, view_count: int, rng: np.random.Generator, config: AugmentationConfig
) -> tuple[object, ...]:
    """Return one object's value for each field of a `ViewBatch`, with `view_count` views."""
    views = example.views.select_views(np.resize(rng.permutation(len(example.views.images)), view_count))
    images, pixel_to_crop, framing = map(np.stack, zip(*map(crop_object, views.images), strict=True))
    exact_projections = pixel_to_crop @ views.projections
    is_canonical = views.camera_source is CameraSource.CENTRED
    source_index = rng.choice(
        3, p=config.canonical_source_probabilities if is_canonical else config.other_source_probabilities
    )
    camera_source = _CAMERA_SOURCES[source_index]
    has_error = rng.random() < config.centred_error_probability or camera_source is not CameraSource.CENTRED
    error_scale = config.max_error_scales[source_index] * has_error * rng.random()
    if rng.random() < config.mask_error_probabilities[source_index]:
        _corrupt_masks(images, config.mask_error_view_fraction, rng)
    if rng.random() < config.random_framing_probability:  # real photos can be off-centre or cropped
        framing = rng.normal(0, rng.uniform(0, config.max_framing_deviation), framing.shape)
        framing[:, 2] += rng.uniform(*config.log_framing_size_range)
    projections = _perturb_projections(
        exact_projections,
        error_scale,
        example.edge_length,
        rng,
        config,
        has_outliers=camera_source is CameraSource.ESTIMATED,
    )
    initial_bounds = np.append(*estimate_initial_bounds(projections, camera_source))
    return (
        images,
        framing,
        projections,
        encode_camera_source(camera_source),
        initial_bounds,
        exact_projections,
        is_canonical,
        example.occupancy,
        example.edge_length,
    )


def _perturb_projections(
    exact_projections: np.ndarray,
    error_scale: float,
    edge_length: float,
    rng: np.random.Generator,
    config: AugmentationConfig,
    *,
    has_outliers: bool,
) -> np.ndarray:
    """Add random errors to V x 3 x 4 projections. An `error_scale` of 1 matches the worst estimated cameras."""
    view_count = len(exact_projections)
    rotations = rng.normal(0, error_scale, (view_count, 3)) * np.radians(config.rotation_error_degrees)
    if has_outliers:
        is_outlier = rng.random(view_count) < config.outlier_fraction * error_scale
        rotations[:, 1] += is_outlier * rng.choice([np.pi, np.pi, np.pi / 2, -np.pi / 2], view_count)
    rotations[0, 1] = 0
    transforms = np.tile(np.eye(4), (view_count, 1, 1))
    scales = np.exp(rng.normal(0, config.log_scale_error * error_scale, (view_count, 1, 1)))
    transforms[:, :3, :3] = Rotation.from_rotvec(rotations).as_matrix() * scales
    transforms[:, :3, 3] = rng.normal(0, config.position_error * error_scale * edge_length, (view_count, 3))
    return exact_projections @ transforms


def _corrupt_masks(images: np.ndarray, view_fraction: float, rng: np.random.Generator) -> None:
    """Add or remove a random ellipse in some of the V x 4 x 64 x 64 `images` in place, as a shadow would."""
    for image in (image for image in images if rng.random() < view_fraction):
        blob = np.zeros((CROP_SIZE, CROP_SIZE), np.float32)
        centre = rng.integers(8, CROP_SIZE - 8, 2).tolist()
        axes = rng.integers(1, 7, 2).tolist()
        cv2.ellipse(blob, centre, axes, rng.uniform(0, 180), 0, 360, 1, -1)
        image[0] *= 1 - blob
        image[1] = np.maximum(image[1], blob) if rng.random() < 0.5 else image[1] * (1 - blob)
        image[3] = compute_silhouette_distance(image)
