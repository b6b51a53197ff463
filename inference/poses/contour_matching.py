"""Propose poses by matching oriented contour templates, each scaled for the local depth.

The response maps follow LINE-MOD (Hinterstoisser et al., 2012).
"""

from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.chunks import map_chunks
from scanmend.inference.poses.foreground import ForegroundMaps, compute_outward_gradient
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.silhouettes import MATCH_CONTOUR_COUNT
from scanmend.inference.poses.template import Template

_DIAMETER_CELLS = 34
"""Matching runs on a grid of cells, of which this many span the mesh."""
_CELL_RANGE = (8, 64)
"""Depths at which the mesh spans fewer or more cells are not searched."""
_TILE_SIZE = 32
_MARGIN = 2 * _CELL_RANGE[1]
_LOG_DEPTH_STEP = 0.08
_MIN_CELLS_PER_JOB = 6
_ORIENTATION_COUNT = 16
_MAX_RESPONSE = 63
"""Four responses sum to less than 256, so the kernel adds them as bytes."""
_VECTOR_SIZE = 64
"""The kernel's loops are padded to a multiple of this, since a scalar remainder would take as long as all the rest."""
_MIN_FOREGROUND = 0.3
_MIN_VIEW_COUNT = 3
_PIXELS_PER_VIEW = 6
"""A mesh that spans n times this many pixels has no more than n squared distinguishable views."""
_MAX_ROTATION_COUNT = 60


class Matches(NamedTuple):
    """P x 4 x 4 mesh-to-camera `poses`, and their P `scores` relative to the best, which is first."""

    poses: np.ndarray
    scores: np.ndarray


_NO_MATCHES = Matches(np.empty((0, 4, 4)), np.empty(0))


def match_contours(
    template: Template, scene: ObservedScene, maps: ForegroundMaps, region: np.ndarray, max_count: int, budget: float
) -> Matches:
    """Return up to `max_count` matches that cover a pixel of the H x W mask `region`.

    `budget` limits the number of template positions that are evaluated. Fewer views are matched if it is exceeded.
    """
    fx, fy, cx, cy = scene.intrinsics
    is_active = region & (maps.filled_depth > template.diameter / 2)
    left, top, width, height = cv2.boundingRect(is_active.view(np.uint8))
    if not width:
        return _NO_MATCHES
    diameter_pixels = fx * template.diameter / float(np.median(maps.filled_depth[is_active][::7]))
    cell_size, padding = max(diameter_pixels / _DIAMETER_CELLS, 1), int(diameter_pixels)
    window = np.s_[max(top - padding, 0) : top + height + padding, max(left - padding, 0) : left + width + padding]

    def downsample(image: np.ndarray, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
        return cv2.resize(image[window], None, fx=1 / cell_size, fy=1 / cell_size, interpolation=interpolation)

    if min(is_active[window].shape) < 2 * cell_size:
        return _NO_MATCHES
    probability = downsample(maps.probability)
    responses = _compute_responses(
        downsample(scene.edges) * max(cell_size / 2.5, 1), downsample(maps.salience), probability
    )
    depth = cv2.medianBlur(downsample(maps.filled_depth, cv2.INTER_NEAREST_EXACT), 3)
    diameter_cells = fx * template.diameter / cell_size / np.maximum(depth, 1e-9)
    is_searched = (downsample(is_active.view(np.uint8), cv2.INTER_NEAREST_EXACT) > 0) & (probability > _MIN_FOREGROUND)
    rows, columns = np.nonzero(is_searched & (diameter_cells > _CELL_RANGE[0]) & (diameter_cells < _CELL_RANGE[1]))
    rays = np.column_stack(
        [
            ((columns + 0.5) * cell_size - 0.5 + window[1].start - cx) / fx,
            ((rows + 0.5) * cell_size - 0.5 + window[0].start - cy) / fy,
            np.ones(len(rows)),
        ]
    )

    # A job is the cells of one tile at one level of depth, which share the projection of each template.
    levels = (np.log(diameter_cells[rows, columns]) / _LOG_DEPTH_STEP).astype(np.int64)
    keys = (rows // _TILE_SIZE << 40) + (columns // _TILE_SIZE << 20) + levels
    order = np.argsort(keys, kind="stable")
    jobs = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    if not (jobs := [job for job in jobs if len(job) >= _MIN_CELLS_PER_JOB]):
        return _NO_MATCHES
    rotation_count = int(np.clip(2 * diameter_pixels / cell_size, 24, _MAX_ROTATION_COUNT))
    position_count = sum((np.ptp(rows[job]) + 4) * (np.ptp(columns[job]) + _DIAMETER_CELLS + 8) for job in jobs)
    resolved_view_count = (diameter_pixels / _PIXELS_PER_VIEW) ** 2
    view_count = int(max(min(budget / (position_count * rotation_count), resolved_view_count), _MIN_VIEW_COUNT))
    rotations = make_roll_rotations(rotation_count)
    offsets, channels = _rotate_templates(template.match_points[:view_count], rotations)
    radius = np.sqrt(np.square(offsets).sum(axis=-1).max())
    best = np.zeros(depth.shape, np.uint32)

    job_rays = rays[[job[len(job) // 2] for job in jobs]]
    projections = np.concatenate([np.tile(np.eye(2), (len(jobs), 1, 1)), -job_rays[:, :2, None]], axis=2)
    scales = np.exp((levels[[job[0] for job in jobs]] + 0.5) * _LOG_DEPTH_STEP)[:, None, None] * [[1], [fy / fx]]
    jacobians = scales * (projections @ _align_with_rays(job_rays)[:, :, :2])
    margins = np.minimum((radius * np.abs(jacobians).sum(axis=2).max(axis=1)).astype(int) + 2, _MARGIN).tolist()

    def match_jobs(job_indices: np.ndarray) -> None:
        for index in job_indices:
            job, jacobian, margin = jobs[index], np.ascontiguousarray(jacobians[index]), margins[index]
            job_rows, job_columns = rows[job] - rows[job[0]], columns[job] - columns[job].min()
            patch_top, patch_left = rows[job[0]] + _MARGIN - margin, columns[job].min() + _MARGIN - margin
            patch = responses[
                :,
                patch_top : patch_top + job_rows[-1] + 2 * margin + 2,
                patch_left : patch_left + job_columns.max() + 2 * margin + 1,
            ]
            padded = np.zeros(patch.size + _VECTOR_SIZE, np.uint8)
            padded[: patch.size].reshape(patch.shape)[:] = patch
            sums = np.zeros(-(-(job_rows[-1] + 1) * patch.shape[2] // _VECTOR_SIZE) * _VECTOR_SIZE, np.uint32)
            _match_patch(padded, patch.shape[1], patch.shape[2], margin, offsets, channels, jacobian, sums)
            best[rows[job], columns[job]] = sums[job_rows * patch.shape[2] + job_columns]

    map_chunks(match_jobs, np.arange(len(jobs)), min_chunk_size=20)

    scores = (best >> 16).astype(np.uint16)
    is_peak = (scores == cv2.dilate(scores, np.ones((3, 3), np.uint8))) & (scores > 0)
    peaks = np.flatnonzero(is_peak[rows, columns])
    peaks = peaks[np.argsort(scores[rows[peaks], columns[peaks]], kind="stable")[::-1][:max_count]]
    view_indices, rotation_indices = np.divmod(best[rows[peaks], columns[peaks]] & 0xFFFF, rotation_count)
    view_to_camera = np.tile(np.eye(4), (len(peaks), 1, 1))
    view_to_camera[:, :3, :3] = _align_with_rays(rays[peaks]) @ rotations[rotation_indices]
    view_to_camera[:, :3, 3] = rays[peaks] * depth[rows[peaks], columns[peaks], None]
    return Matches(
        view_to_camera @ get_match_frames(template)[view_indices], scores[rows[peaks], columns[peaks]] / scores.max()
    )


def get_match_frames(template: Template) -> np.ndarray:
    """Return `template.match_frames` as transforms of the mesh frame, in metres."""
    frames = template.match_frames.copy()
    frames[:, :3, 3] = frames[:, :3, 3] * template.diameter - frames[:, :3, :3] @ template.centre
    return frames


def _compute_responses(edges: np.ndarray, salience: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return padded uint8 maps: the support for a contour with each outward normal, and lastly for an interior."""
    height, width = probability.shape
    edge_cosine, edge_sine = cv2.split(edges / np.maximum(cv2.magnitude(*cv2.split(edges)), 1)[..., None])
    gradient_x, gradient_y = cv2.split(compute_outward_gradient(salience))
    responses = np.zeros((_ORIENTATION_COUNT + 1, height + 2 * _MARGIN + 1, width + 2 * _MARGIN), np.uint8)
    unpadded = responses[:, _MARGIN : _MARGIN + height, _MARGIN : _MARGIN + width]
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for channel in range(_ORIENTATION_COUNT):
        angle = 2 * np.pi * channel / _ORIENTATION_COUNT
        edge = cv2.max(cv2.addWeighted(edge_cosine, np.cos(2 * angle), edge_sine, np.sin(2 * angle), 0), 0)
        step = cv2.max(cv2.addWeighted(gradient_x, np.cos(angle), gradient_y, np.sin(angle), 0), 0)
        response = cv2.convertScaleAbs(edge * edge + step * step * step, alpha=_MAX_RESPONSE / 2)
        unpadded[channel] = cv2.addWeighted(response, 0.35, cv2.dilate(response, cross), 0.65, 0)
    unpadded[-1] = cv2.convertScaleAbs(probability, alpha=_MAX_RESPONSE)
    return responses


def make_roll_rotations(count: int) -> np.ndarray:
    """Return `count` x 3 x 3 evenly spaced rotations about z."""
    return np.array([cv2.Rodrigues(np.array([0, 0, 2 * np.pi * index / count]))[0] for index in range(count)])


def _rotate_templates(match_points: np.ndarray, rotations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return T x N x 2 offsets in diameters and T x N response channels, for each view with each of `rotations`."""
    offsets = match_points[:, None, :, :2] @ rotations[:, :2, :2].mT
    turns = match_points[:, None, :, 2] / (2 * np.pi) + np.arange(len(rotations))[:, None] / len(rotations)
    channels = np.rint(turns * _ORIENTATION_COUNT).astype(np.int64) % _ORIENTATION_COUNT
    channels[..., MATCH_CONTOUR_COUNT:] = _ORIENTATION_COUNT
    return offsets.reshape(-1, *offsets.shape[2:]), channels.reshape(-1, channels.shape[2])


def _align_with_rays(rays: np.ndarray) -> np.ndarray:
    """Return the N x 3 x 3 smallest rotations that take the z axis to N x 3 `rays`."""
    x, y, z = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).T
    scale = 1 / (1 + z)
    columns = [[1 - x * x * scale, -x * y * scale, -x], [-x * y * scale, 1 - y * y * scale, -y], [x, y, z]]
    return np.array(columns).T


@compiled
def _match_patch(
    patch: np.ndarray,
    height: int,
    width: int,
    margin: int,
    offsets: np.ndarray,
    channels: np.ndarray,
    jacobian: np.ndarray,
    best: np.ndarray,
) -> None:
    """Store in `best` each position's largest sum of responses, shifted left by 16 bits, plus its template's index.

    `patch` is the flattened `height` x `width` response maps, and `best` starts `margin` cells inside their corner.
    Rows wrap around, so that each sum is one contiguous loop, which the compiler vectorises.
    """
    sums = np.empty(len(best), np.uint16)
    starts = np.empty(offsets.shape[1], np.uint64)
    for template in range(len(offsets)):
        for point in range(len(starts)):
            u, v = offsets[template, point, 0], offsets[template, point, 1]
            x = min(max(int(jacobian[0, 0] * u + jacobian[0, 1] * v + margin + 0.5), 0), 2 * margin)
            y = min(max(int(jacobian[1, 0] * u + jacobian[1, 1] * v + margin + 0.5), 0), 2 * margin)
            starts[point] = (channels[template, point] * height + y) * width + x
        for index in range(len(sums)):
            sums[index] = 0
        for point in range(0, len(starts), 8):
            a, b, c, d = starts[point], starts[point + 1], starts[point + 2], starts[point + 3]
            e, f, g, h = starts[point + 4], starts[point + 5], starts[point + 6], starts[point + 7]
            for at in range(np.uint64(len(sums))):
                first = np.uint8(patch[a + at] + patch[b + at] + patch[c + at] + patch[d + at])
                sums[at] += first + np.uint8(patch[e + at] + patch[f + at] + patch[g + at] + patch[h + at])
        for index in range(len(sums)):
            best[index] = max(best[index], np.uint32(np.uint32(sums[index]) << 16 | template))
