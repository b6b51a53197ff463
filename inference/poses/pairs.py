"""Point-pair feature voting (Drost et al., 2010).

The feature of two oriented points is a distance and three angles, which are invariant under rigid transforms. Each
scene pair looks up the mesh pairs with the same quantised feature, and each match votes for a mesh point and a rotation
about its normal. A peak in the accumulator gives a pose.
"""

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.inlining import kernel_helper

_ANGLE_BINS = 12
_BIN_COSINES = np.cos((np.arange(_ANGLE_BINS) + 0.5) * np.pi / _ANGLE_BINS)
_ROTATION_BINS = 32
_MAX_PAIRS_PER_KEY = 96
"""Coplanar pairs have equal features and are uninformative, so each key stores a random sample of its pairs."""
_MIN_NORMAL_COSINE = -0.9
"""Opposite faces are never visible together, so their pairs are not stored."""
_PEAK_BLOCK_SIZE = 512
PEAK_COUNT = 2
"""Number of poses that each reference point yields."""


@kernel_helper
def _make_normal_frame(normal: np.ndarray) -> np.ndarray:
    """Return a 3 x 3 rotation whose rows are the unit `normal` and two tangent axes."""
    x, y, z = normal[0], normal[1], normal[2]
    sign = 1.0 if z >= 0 else -1.0
    a = -1 / (sign + z)
    return np.array(((x, y, z), (1 + sign * x * x * a, sign * x * y * a, -sign * x), (x * y * a, sign + y * y * a, -y)))


@kernel_helper
def _quantise_angle(cosine: float) -> int:
    """Return the bin of the angle with this `cosine`. Bins are centred on 0° and 90°, which are common in CAD parts."""
    angle_bin = 0
    for boundary in _BIN_COSINES:
        angle_bin += cosine < boundary
    return angle_bin


@kernel_helper
def _compute_pair_feature(
    frame: np.ndarray, points: np.ndarray, normals: np.ndarray, first: int, second: int, distance_step: float
) -> tuple[int, int]:
    """Return the hash key of a point pair, and the angle of `second` about the normal of `first`, from 0 to 255."""
    x = points[second, 0] - points[first, 0]
    y = points[second, 1] - points[first, 1]
    z = points[second, 2] - points[first, 2]
    length = np.sqrt(x * x + y * y + z * z) + 1e-12
    u, v, w = normals[second, 0], normals[second, 1], normals[second, 2]
    key = int(length / distance_step)
    key = key * (_ANGLE_BINS + 1) + _quantise_angle((frame[0, 0] * x + frame[0, 1] * y + frame[0, 2] * z) / length)
    key = key * (_ANGLE_BINS + 1) + _quantise_angle((u * x + v * y + w * z) / length)
    key = key * (_ANGLE_BINS + 1) + _quantise_angle(frame[0, 0] * u + frame[0, 1] * v + frame[0, 2] * w)
    local_y = frame[1, 0] * x + frame[1, 1] * y + frame[1, 2] * z
    local_z = frame[2, 0] * x + frame[2, 1] * y + frame[2, 2] * z
    return key, int(np.arctan2(local_z, local_y) * (128 / np.pi) + 256.5) & 255


@compiled
def _compute_all_pair_features(points: np.ndarray, normals: np.ndarray, distance_step: float) -> np.ndarray:
    """Return the N x N x 2 keys and angles of all ordered pairs of N x 3 `points`."""
    features = np.empty((len(points), len(points), 2), np.int32)
    for first in range(len(points)):
        frame = _make_normal_frame(normals[first])
        for second in range(len(points)):
            features[first, second] = _compute_pair_feature(frame, points, normals, first, second, distance_step)
    return features


def build_pair_table(
    points: np.ndarray, normals: np.ndarray, distance_step: float, diameter: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Build the feature table of N x 3 mesh `points` with unit `normals`. `distance_step` and `diameter` are in metres.

    Returns the start offset of each key, and for each stored pair the index of its first point and its angle.
    """
    is_covisible = (normals @ normals.T > _MIN_NORMAL_COSINE) & ~np.eye(len(points), dtype=bool)
    first_indices = np.nonzero(is_covisible)[0]
    keys, angles = _compute_all_pair_features(points, normals, distance_step)[is_covisible].T
    order = np.lexsort((np.random.default_rng(0).random(len(keys)), keys))
    order = order[np.arange(len(keys)) - np.searchsorted(keys[order], keys[order]) < _MAX_PAIRS_PER_KEY]
    starts = np.searchsorted(keys[order], np.arange((int(diameter / distance_step) + 2) * (_ANGLE_BINS + 1) ** 3 + 1))
    return starts.astype(np.int32), first_indices[order].astype(np.int32), angles[order].astype(np.int32)


@kernel_helper
def _find_peak(accumulator: np.ndarray) -> int:
    """Return the index of the first maximum of the int16 `accumulator`. Unlike `argmax`, the loops are vectorised."""
    max_count, peak = np.int16(0), 0
    for start in range(0, len(accumulator), _PEAK_BLOCK_SIZE):
        block_max = np.int16(0)
        for index in range(np.uint64(start), np.uint64(min(start + _PEAK_BLOCK_SIZE, len(accumulator)))):
            block_max = max(block_max, accumulator[index])
        if block_max > max_count:
            max_count, peak = block_max, start
    while accumulator[peak] != max_count:
        peak += 1
    return peak


@kernel_helper
def vote_for_poses(
    points: np.ndarray,
    normals: np.ndarray,
    reference: int,
    partners: np.ndarray,
    table: tuple[np.ndarray, np.ndarray, np.ndarray],
    mesh_points: np.ndarray,
    mesh_normals: np.ndarray,
    distance_step: float,
) -> np.ndarray:
    """Return `PEAK_COUNT` x 4 x 4 mesh-to-camera poses from the pairs of one scene point with its partners.

    `reference` and `partners` index the N x 3 camera-frame `points` and `normals`; each partner must lie within one
    mesh diameter of the reference. `table` is the result of `build_pair_table` for `mesh_points` and `mesh_normals`.
    """
    starts, first_indices, angles = table
    scene_frame = _make_normal_frame(normals[reference])
    accumulator = np.zeros(len(mesh_points) * _ROTATION_BINS, np.int16)
    for partner in partners:
        key, angle = _compute_pair_feature(scene_frame, points, normals, reference, partner, distance_step)
        # Unsigned indices need no test for negative values.
        for entry in range(np.uint64(starts[key]), np.uint64(starts[key + 1])):
            rotation_bin = ((angle - angles[entry]) & 255) * _ROTATION_BINS >> 8
            accumulator[np.uint64(first_indices[entry] * _ROTATION_BINS + rotation_bin)] += 1
    poses = np.zeros((PEAK_COUNT, 4, 4))
    for pose in poses:
        mesh_index, rotation_bin = divmod(_find_peak(accumulator), _ROTATION_BINS)
        accumulator[mesh_index * _ROTATION_BINS : (mesh_index + 1) * _ROTATION_BINS] = 0
        cosine = np.cos((rotation_bin + 0.5) * 2 * np.pi / _ROTATION_BINS)
        sine = np.sin((rotation_bin + 0.5) * 2 * np.pi / _ROTATION_BINS)
        mesh_frame = _make_normal_frame(mesh_normals[mesh_index])
        for row in range(3):
            pose[row, 3] = points[reference, row]
            for column in range(3):
                local_y = cosine * mesh_frame[1, column] - sine * mesh_frame[2, column]
                local_z = sine * mesh_frame[1, column] + cosine * mesh_frame[2, column]
                pose[row, column] = (
                    scene_frame[0, row] * mesh_frame[0, column]
                    + scene_frame[1, row] * local_y
                    + scene_frame[2, row] * local_z
                )
                pose[row, 3] -= pose[row, column] * mesh_points[mesh_index, column]
        pose[3, 3] = 1
    return poses
